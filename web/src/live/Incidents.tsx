import { useEffect, useRef } from "react";
import { Problem, request } from "../api/client";
import { cache, useAction, useEpl, useMe, useNowMs } from "../api/hooks";
import type { Published } from "../api/types";
import { literal } from "../epl/words";
import { brief, byName, counted, duration, timeOfDay, words } from "../ui/format";
import { Dialog, Input, Opener, Select } from "../ui/forms";
import { Badge, Empty, Failure, Panel, Switch } from "../ui/layout";
import { useUrl } from "../ui/store";
import { Detail } from "../ui/tables";
import { type Incident, severityOf, useIncidents } from "./packs";

const STATES = ["open", "acknowledged", "snoozed"];
const SHOWN = 100;

const byUrgency = (a: Incident, b: Incident) =>
  STATES.indexOf(a.state) - STATES.indexOf(b.state) ||
  b.severity - a.severity ||
  Date.parse(b.opened) - Date.parse(a.opened) ||
  byName(a.key, b.key);

function Actions({ incident: { key, state } }: { incident: Incident }) {
  const me = useMe();
  const act = async (action: string, more: object = {}) => {
    const body = { key, action, actor: me.name, ...more };
    const { refused } = await request<Published>("POST", "/events", { params: { type: "IncidentAction" }, body });
    if (refused[0]) throw new Problem(422, { detail: refused[0].reason });
    void cache.invalidateQueries({ predicate: ({ queryKey }) => String(queryKey).includes("from Incident") });
  };
  const quick = useAction(act);
  if (!me.has("publisher")) return <small>To act on incidents you need the role publisher.</small>;
  return (
    <>
      <div className="row">
        <button className={state === "acknowledged" ? "" : "primary"} onClick={() => quick.mutate("acknowledge")}>
          Acknowledge
        </button>
        <Opener label="Assign">
          {(close) => (
            <Dialog
              title="Assign the incident"
              verb="Assign"
              act={({ owner }) => act("assign", { owner })}
              onClose={close}
            >
              <Input label="Owner" name="owner" hint="A person or a team." required />
            </Dialog>
          )}
        </Opener>
        <Opener label="Snooze">
          {(close) => (
            <Dialog
              title="Snooze the incident"
              verb="Snooze"
              act={({ minutes }) => act("snooze", { minutes: Number(minutes) })}
              onClose={close}
            >
              <Select
                label="For"
                name="minutes"
                defaultValue="15"
                options={{ 5: "5 minutes", 15: "15 minutes", 60: "1 hour", 240: "4 hours" }}
              />
            </Dialog>
          )}
        </Opener>
        <button
          disabled={quick.isPending}
          title="It opens again if the problem goes on"
          onClick={() => quick.mutate("clear")}
        >
          Clear
        </button>
      </div>
      <Failure error={quick.error} />
    </>
  );
}

function Evidence({ incident: { key, opened, reports } }: { incident: Incident }) {
  const { data } = useEpl<{ evidence: unknown[] | null }>(`select evidence from Incident where key = ${literal(key)}`, {
    everyMs: 3000,
  });
  const events = data?.[0]?.evidence ?? [];
  return (
    <div>
      <h3>Evidence</h3>
      <small>
        {counted(reports, "report")} since {timeOfDay(opened)}
      </small>
      {events.toReversed().map((event, at) => (
        <details key={at} open={at === 0}>
          <summary>
            {at === 0 ? "Latest event" : at === events.length - 1 ? "First event" : `${counted(at, "event")} earlier`}
          </summary>
          <Detail value={event} show={brief} />
        </details>
      ))}
    </div>
  );
}

function Item({
  incident,
  isPicked,
  nowMs,
  onToggle,
}: {
  incident: Incident;
  isPicked: boolean;
  nowMs?: number;
  onToggle: () => void;
}) {
  const { kind, scope, summary, state, owner, level, opened, snoozed_until } = incident;
  const [severity, tone] = severityOf(incident);
  const item = useRef<HTMLLIElement>(null);
  useEffect(() => void (isPicked && item.current?.scrollIntoView({ block: "nearest" })), [isPicked, state]);
  return (
    <li ref={item} className={`${tone} ${state}`}>
      <button aria-expanded={isPicked} onClick={onToggle}>
        <span className="heading">
          <strong>{words(kind)}</strong>
          {scope && (
            <span className="muted" title={scope}>
              {scope}
            </span>
          )}
          {state === "open" && <Badge tone={tone}>{level ? `${severity} · escalated` : severity}</Badge>}
          {state === "acknowledged" && <Badge tone={tone}>Taken by {owner}</Badge>}
          {state === "snoozed" && <Badge>Snoozed until {snoozed_until && timeOfDay(snoozed_until)}</Badge>}
          <small>{nowMs && duration(nowMs - Date.parse(opened))}</small>
        </span>
        {summary}
      </button>
      {isPicked && (
        <div className="stack">
          <Actions incident={incident} />
          <Evidence incident={incident} />
        </div>
      )}
    </li>
  );
}

export function Incidents() {
  const [{ incident: picked, state = "all" }, setUrl] = useUrl();
  const [{ rows, isPending, error }, me, nowMs] = [useIncidents(), useMe(), useNowMs()];
  const open = rows.filter(({ state }) => state === "open");
  const wanted = state === "open" ? open : state === "mine" ? rows.filter(({ owner }) => owner === me.name) : rows;
  const shown = wanted.toSorted(byUrgency).filter(({ key }, at) => at < SHOWN || key === picked);
  const options = { all: `All ${rows.length}`, open: `Open ${open.length}`, mine: "Mine" };
  return (
    <Panel
      title="Incidents"
      className="side"
      actions={<Switch label="State" options={options} value={state} onChange={(state) => setUrl({ state })} />}
    >
      {!rows.length && <Failure error={error} />}
      {!shown.length && !isPending && !error && (
        <Empty title="All quiet">What the rules find wrong appears here, the most urgent first.</Empty>
      )}
      <ul className="incidents">
        {shown.map((incident) => (
          <Item
            key={incident.key}
            incident={incident}
            isPicked={incident.key === picked}
            nowMs={nowMs}
            onToggle={() => setUrl({ incident: incident.key === picked ? undefined : incident.key })}
          />
        ))}
      </ul>
      {wanted.length > shown.length && (
        <p className="padded muted">And {wanted.length - shown.length} that are less urgent.</p>
      )}
    </Panel>
  );
}
