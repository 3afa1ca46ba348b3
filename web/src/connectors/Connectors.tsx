import { Plus } from "lucide-react";
import { useAll } from "../api/hooks";
import type { Connector, Direction, Subscription } from "../api/types";
import { dateTime, number, text } from "../ui/format";
import { Opener } from "../ui/forms";
import { Badge, Empty, Loaded, Page, Panel } from "../ui/layout";
import { useUrl } from "../ui/store";
import { type Column, Table } from "../ui/tables";
import { Chosen } from "./Chosen";
import { EditConnector } from "./Edit";
import "./connectors.css";
import { HealthBadge } from "./HealthBadge";
import { kindLabel } from "./kinds";

const EVERY_MS = 2000;
/** It makes way for the chosen connector's panel. */
const LAST: Column<Connector> = ["Last message", ({ health }) => health.last_message && dateTime(health.last_message)];

function flow({ definition: { direction, url, path, type, table, statement, epl } }: Connector) {
  const outside = text(url ?? path);
  return direction === "source" ? `${outside} → ${type ?? table ?? "events"}` : `${statement ?? epl} → ${outside}`;
}

export default function Connectors() {
  const [{ name: picked }, setUrl] = useUrl();
  const connectors = useAll<Connector>("/connectors", { everyMs: EVERY_MS });
  const queues = useAll<Subscription>("/subscriptions", { everyMs: EVERY_MS }).data;
  const chosen = connectors.data?.find(({ name }) => name === picked);
  const queueOf = ({ subscription }: Connector) => queues?.find(({ id }) => id === subscription);
  const state = (connector: Connector) => {
    const [{ refused }, { pending = 0, dead = 0 } = {}] = [connector.health, queueOf(connector)];
    return (
      <>
        <HealthBadge health={connector.health} />
        {refused > 0 && <Badge tone="warn">{number(refused)} refused</Badge>}
        {pending > 0 && <Badge>{number(pending)} waiting</Badge>}
        {dead > 0 && <Badge tone="bad">{number(dead)} not delivered</Badge>}
      </>
    );
  };
  const adder = (direction: Direction) => (
    <Opener
      label={
        <>
          <Plus /> New {direction}
        </>
      }
    >
      {(close) => <EditConnector direction={direction} onDone={(name) => setUrl({ name })} onClose={close} />}
    </Opener>
  );
  return (
    <Page
      title="Connectors"
      actions={
        <>
          {adder("source")}
          {adder("sink")}
        </>
      }
    >
      <Panel label="Connectors">
        <Loaded from={connectors}>
          {(rows) => (
            <Table
              rows={rows}
              keyOf={({ name }) => name}
              empty={
                <Empty title="No connectors">
                  Add a source to take events from a broker, a feed, a database or a folder, or a sink to send a
                  statement's rows to a broker or a database.
                </Empty>
              }
              onPick={({ name }) => setUrl({ name })}
              classOf={(one) => (one === chosen ? "picked" : undefined)}
              columns={[
                ["Name", ({ name }) => name],
                ["Kind", ({ definition: { kind, direction } }) => `${kindLabel(kind)} ${direction}`],
                ["Flow", flow, "rest muted"],
                ["State", state],
                ["Messages", ({ health }) => number(health.messages), "number"],
                ...(chosen ? [] : [LAST]),
              ]}
            />
          )}
        </Loaded>
      </Panel>
      {chosen && (
        <Chosen key={picked} connector={chosen} queue={queueOf(chosen)} onClose={() => setUrl({ name: undefined })} />
      )}
    </Page>
  );
}
