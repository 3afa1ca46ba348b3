import { Link } from "wouter";
import { path, request } from "../api/client";
import { useGet, useTypes } from "../api/hooks";
import type { EventType } from "../api/types";
import { quoted } from "../epl/words";
import { number, text } from "../ui/format";
import { type Fields, Confirm, Dialog, Input, Opener } from "../ui/forms";
import { Badge, Empty, Loaded, Panel } from "../ui/layout";
import { useUrl } from "../ui/store";
import { Attributes, Detail, Table } from "../ui/tables";

const SETTINGS = {
  time: ["Time attribute", "Or @arrival."],
  timezone: ["Time zone", "Of times without an offset, such as Europe/Berlin."],
  late_after: ["Late after", "Such as 30s or 5min."],
  late_stream: ["Late stream", "The type as which late events are set aside."],
} as const;

function Chosen({ type, onClose }: { type: EventType; onClose: () => void }) {
  const { name, kind, attributes, settings, module, advertised_by } = type;
  const route = path`/types/${name}`;
  const users = useGet<{ users: string[] }>(route).data?.users ?? [];
  const set = Object.entries(settings).filter(([, value]) => !["", "[]", "{}"].includes(text(value)));
  const configure = (fields: Fields) =>
    request("PUT", `${route}/settings`, {
      body: {
        ...settings,
        ...Object.fromEntries(Object.entries(fields).map(([name, value]) => [name, value || null])),
      },
    });
  const rows =
    kind === "stream"
      ? `/events?${new URLSearchParams({ type: name })}`
      : `/query?${new URLSearchParams({ epl: `select * from ${quoted(name)}` })}`;
  return (
    <Panel label="Type" title={name} className="side" onClose={onClose}>
      <div className="stack padded">
        <div className="row">
          <Link className="button" href={rows}>
            {kind === "stream" ? "Events" : "Rows"}
          </Link>
          {kind === "stream" && (
            <Opener label="Settings">
              {(close) => (
                <Dialog title={`Settings of ${name}`} verb="Save" act={configure} onClose={close}>
                  {Object.entries(SETTINGS).map(([name, [label, hint]]) => (
                    <Input key={name} label={label} name={name} hint={hint} defaultValue={text(settings[name])} />
                  ))}
                </Dialog>
              )}
            </Opener>
          )}
          {module && (
            <Link className="button" href={path`/rules/module/${module}`}>
              Module
            </Link>
          )}
          {advertised_by && (
            <Confirm verb="Remove" what={name} act={() => request("DELETE", route)}>
              Events of this type can then no longer be published.
            </Confirm>
          )}
        </div>
        <Attributes attributes={attributes} />
        {set.length > 0 && (
          <div>
            <h3>Settings</h3>
            <Detail value={Object.fromEntries(set)} />
          </div>
        )}
        {users.length > 0 && (
          <div>
            <h3>Used by</h3>
            <p className="muted">{users.join(", ")}</p>
          </div>
        )}
      </div>
    </Panel>
  );
}

export function Types() {
  const [{ name }, setUrl] = useUrl();
  const types = useTypes(5000);
  const chosen = types.data?.find((type) => type.name === name);
  const count =
    (which: "accepted" | "refused") =>
    ({ counts }: EventType) =>
      counts?.[which] ? number(counts[which]) : "";
  return (
    <>
      <Panel label="Types">
        <Loaded from={types}>
          {(rows) => (
            <Table
              rows={rows}
              keyOf={({ name }) => name}
              empty={
                <Empty title="No types yet">
                  A type names the attributes of its events. Create one by hand or from an XSD, or{" "}
                  <Link href="/import">import a file</Link> that implies one.
                </Empty>
              }
              onPick={({ name }) => setUrl({ name })}
              classOf={(type) => (type === chosen ? "picked" : undefined)}
              columns={[
                [
                  "Name",
                  ({ name, kind }) => (
                    <>
                      {name} {kind !== "stream" && <Badge>{kind}</Badge>}
                    </>
                  ),
                ],
                ["Attributes", ({ attributes }) => attributes.map(({ name }) => name).join(", "), "rest muted"],
                ["From", ({ module, advertised_by }) => module ?? advertised_by],
                ["Accepted", count("accepted"), "number"],
                ["Refused", count("refused"), "number"],
              ]}
            />
          )}
        </Loaded>
      </Panel>
      {chosen && <Chosen key={name} type={chosen} onClose={() => setUrl({ name: undefined })} />}
    </>
  );
}
