import { useState } from "react";
import { Problem, path, request } from "../api/client";
import { useGet, useMe, usePages } from "../api/hooks";
import type { Module, Version } from "../api/types";
import { dateTime } from "../ui/format";
import { Opener } from "../ui/forms";
import { Badge, Empty, Loaded } from "../ui/layout";
import { Table } from "../ui/tables";
import { DeployDialog } from "./Deploy";
import { Difference } from "./Difference";

function VersionChanges({ route, version }: { route: string; version: number }) {
  return (
    <Loaded from={useGet<{ diff: string }>(`${route}/diff`, { to: version })}>
      {({ diff }) => <Difference label={`Changes in version ${version}`} lines={diff.split("\n").slice(2)} />}
    </Loaded>
  );
}

export function Versions({ name, live }: { name: string; live?: Module }) {
  const [route, isAuthor] = [path`/modules/${name}`, useMe().has("author")];
  const versions = usePages<Version>(`${route}/versions`);
  const [picked, setPicked] = useState<number>();
  const shown = picked ?? versions.data?.[0]?.version;
  if (versions.error instanceof Problem && versions.error.status === 404)
    return <Empty title="No versions yet">Each deploy is kept here, to compare and to roll back to.</Empty>;
  const rollBack = ({ version, epl }: Version) => (
    <Opener label="Roll back" disabled={!isAuthor}>
      {(close) => (
        <DeployDialog
          title={`Roll ${name} back to version ${version}`}
          verb="Roll back"
          from={live?.epl ?? ""}
          to={epl}
          send={(params) => request("POST", `${route}/rollback`, { params, body: { version } })}
          onClose={close}
        />
      )}
    </Opener>
  );
  return (
    <div className="halves">
      <div>
        <Loaded from={versions}>
          {(rows) => (
            <Table
              rows={rows}
              keyOf={({ version }) => version}
              onPick={({ version }) => setPicked(version)}
              classOf={({ version }) => (version === shown ? "picked" : undefined)}
              columns={[
                ["No.", ({ version }) => version],
                ["Deployed", ({ time }) => dateTime(time)],
                [
                  "By",
                  ({ author, comment }) => (
                    <>
                      {author || "the server"} <span className="muted">{comment}</span>
                    </>
                  ),
                  "rest",
                ],
                [
                  "",
                  (one) => (one.version === live?.version ? <Badge tone="good">live</Badge> : rollBack(one)),
                  "buttons",
                ],
              ]}
            />
          )}
        </Loaded>
      </div>
      <div>{shown && <VersionChanges route={route} version={shown} />}</div>
    </div>
  );
}
