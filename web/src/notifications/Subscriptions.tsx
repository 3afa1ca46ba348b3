import { path, request, url } from "../api/client";
import { useAction, usePages } from "../api/hooks";
import type { Message, Subscription } from "../api/types";
import { counted, dateTime, number } from "../ui/format";
import { Confirm } from "../ui/forms";
import { Badge, Empty, Failure, Loaded, type Loading, Panel } from "../ui/layout";
import { useUrl } from "../ui/store";
import { Detail, Table } from "../ui/tables";
import { DELIVERIES } from "./Subscribe";

const KINDS = { ...DELIVERIES, connector: "Connector", jms: "JMS queue" };

export const titleOf = ({ name, statement, template, channel, epl }: Subscription) =>
  name ?? statement ?? template ?? channel ?? epl ?? "";

const originOf = ({ statement, template, channel, filters, epl }: Subscription) =>
  filters.length ? `${channel} where ${filters.join(" or ")}` : (statement ?? template ?? channel ?? epl);

function Failures({ route, count }: { route: string; count: number }) {
  const letters = usePages<Message>(`${route}/dead`, { limit: 20 }, { everyMs: 3000 });
  const retry = useAction(() => request("POST", `${route}/retry`));
  return (
    <>
      <div className="row">
        <Badge tone="bad">{counted(count, "message")} not delivered</Badge>
        <button className="actions" disabled={retry.isPending} onClick={() => retry.mutate()}>
          Retry all
        </button>
      </div>
      <Failure error={retry.error} />
      <Loaded from={letters}>
        {(all) =>
          all.map(({ id, time, error, attempts, row }) => (
            <details key={id}>
              <summary>
                {dateTime(time)}: {error} <small>{counted(attempts ?? 0, "attempt")}</small>
              </summary>
              <Detail value={row} />
            </details>
          ))
        }
      </Loaded>
    </>
  );
}

function Chosen({ subscription, onClose }: { subscription: Subscription; onClose: () => void }) {
  const { id, statement, epl, channel, filters, delivery, oldest, dead } = subscription;
  const route = path`/subscriptions/${id}`;
  const facts = {
    Id: id,
    Statement: statement,
    Query: epl,
    Channel: channel,
    Filters: filters.join("\n"),
    To: delivery.url ?? delivery.to,
    Connector: delivery.name,
    "Waiting since": oldest && dateTime(oldest),
    "Fetch from": delivery.kind === "queue" && url(`${route}/messages`),
  };
  const remove = (
    <Confirm verb="Unsubscribe" what={`from ${titleOf(subscription)}`} act={() => request("DELETE", route)}>
      The messages that still wait in its queue are lost.
    </Confirm>
  );
  return (
    <Panel
      title={titleOf(subscription)}
      className="side"
      actions={delivery.kind !== "connector" && remove}
      onClose={onClose}
    >
      <div className="stack padded">
        <Detail value={Object.fromEntries(Object.entries(facts).filter(([, fact]) => fact))} />
        {dead > 0 && <Failures route={route} count={dead} />}
      </div>
    </Panel>
  );
}

export function Subscriptions({ from }: { from: Loading<Subscription[]> }) {
  const [{ id }, setUrl] = useUrl();
  const chosen = from.data?.find((one) => one.id === id);
  const state = ({ attached, dead }: Subscription) =>
    dead ? (
      <Badge tone="bad">failing</Badge>
    ) : attached ? (
      <Badge tone="good">active</Badge>
    ) : (
      <Badge tone="warn">statement not deployed</Badge>
    );
  return (
    <>
      <Panel label="Subscriptions">
        <Loaded from={from}>
          {(rows) => (
            <Table
              rows={rows}
              keyOf={({ id }) => id}
              empty={
                <Empty title="No subscriptions">
                  Subscribe to a statement to get its rows in your inbox, in a queue, at a webhook or by e-mail.
                </Empty>
              }
              onPick={({ id }) => setUrl({ id })}
              classOf={(one) => (one === chosen ? "picked" : undefined)}
              columns={[
                ["Name", titleOf],
                ["Rows of", originOf, "rest mono muted"],
                ["User", ({ user }) => user],
                ["Delivery", ({ delivery }) => KINDS[delivery.kind]],
                ["State", state],
                ["Waiting", ({ pending }) => number(pending), "number"],
                ["Failed", ({ dead }) => number(dead), "number"],
              ]}
            />
          )}
        </Loaded>
      </Panel>
      {chosen && <Chosen key={id} subscription={chosen} onClose={() => setUrl({ id: undefined })} />}
    </>
  );
}
