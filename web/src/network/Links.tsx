// The table of links and segments, and the chosen one's health and routes.

import { Fragment } from "react";
import { HealthBadge } from "../connectors/HealthBadge";
import { bytes, dateTime, number, sentence } from "../ui/format";
import { Note, Panel } from "../ui/layout";
import { type Column, Detail, Table } from "../ui/tables";
import type { Crossing } from "./crossings";

const TRAFFIC: Column<Crossing>[] = [
  ["Sent", ({ link }) => link && number(link.sent), "number"],
  ["Received", ({ received }) => number(received), "number"],
  ["Waiting", ({ link }) => link && number(link.pending), "number"],
];
/** They make way for the chosen one's panel. */
const FURTHER: Column<Crossing>[] = [
  ["Bytes sent", ({ link, health }) => link && bytes(health.bytes_sent), "number"],
  ["Bytes received", ({ link, health }) => link && bytes(health.bytes_received), "number"],
];

function summary({ health, comes, goes }: Crossing) {
  const routes = [comes.length && `In: ${comes.join(", ")}`, goes.length && `Out: ${goes.join(", ")}`];
  return health.error ? sentence(health.error) : routes.filter(Boolean).join(" · ");
}

type Props = { crossings: Crossing[]; chosen?: Crossing; onPick: (crossing: Crossing) => void };

export const Links = ({ crossings, chosen, onPick }: Props) => (
  <Panel label="Links" className="fit links">
    <Table
      rows={crossings}
      keyOf={({ id }) => id}
      onPick={onPick}
      classOf={(one) => (one === chosen ? "picked" : undefined)}
      columns={[
        ["Link", ({ name, link }) => (link ? name : `${name} (segment)`)],
        ["State", ({ health }) => <HealthBadge health={health} />],
        ["Zone", ({ link }) => link?.zone],
        ["Servers", ({ link }) => link && number(link.servers), "number"],
        ["Flow", summary, "rest muted"],
        ...TRAFFIC,
        ...(chosen ? [] : FURTHER),
      ]}
    />
  </Panel>
);

/** One condition a line. */
const conditions = (all: string[] = []) => all.map((one) => (one === "true" ? "all events" : one)).join("\n") || "none";

function routesOf({ link, comes, goes }: Crossing, channel: string) {
  const whole = (channels: string[]) => conditions(channels.includes(channel) ? ["true"] : []);
  return link
    ? {
        Offered: conditions(link.offered[channel]),
        Incoming: conditions(link.incoming[channel]),
        Outgoing: conditions(link.outgoing[channel]),
      }
    : { Incoming: whole(comes), Outgoing: whole(goes) };
}

export function ChosenLink({ crossing, onClose }: { crossing: Crossing; onClose: () => void }) {
  const { kind, name, health, comes, goes, link } = crossing;
  const channels = [...new Set([...Object.keys(link?.offered ?? {}), ...comes, ...goes])].sort();
  const facts = {
    [`${sentence(health.state)} since`]: dateTime(health.since),
    "Failed tries": number(health.failures),
    ...(link && {
      Address: link.settings.url ?? "it calls this server",
      "Bytes sent": bytes(health.bytes_sent),
      "Bytes received": bytes(health.bytes_received),
    }),
  };
  return (
    <Panel label={sentence(kind)} title={name} className="side" onClose={onClose}>
      <div className="stack padded">
        {health.error && <Note tone="bad">{sentence(health.error)}</Note>}
        <Detail value={facts} />
        {channels.map((channel) => (
          <Fragment key={channel}>
            <h3 className="channel">{channel}</h3>
            <Detail value={routesOf(crossing, channel)} />
          </Fragment>
        ))}
      </div>
    </Panel>
  );
}
