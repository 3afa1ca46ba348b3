// One connector's health and settings, and what can be done with it.

import { useMutation } from "@tanstack/react-query";
import { Link } from "wouter";
import { path, request } from "../api/client";
import { useAction } from "../api/hooks";
import type { Connector, Subscription } from "../api/types";
import { dateTime, number, sentence } from "../ui/format";
import { Confirm, Opener } from "../ui/forms";
import { Failure, Note, Panel } from "../ui/layout";
import { Detail } from "../ui/tables";
import { EditConnector, Tested, testConnection } from "./Edit";

type Props = { connector: Connector; queue?: Subscription; onClose: () => void };

export function Chosen({ connector, queue, onClose }: Props) {
  const { name, definition, health, from_file } = connector;
  const { direction, paused, ...settings } = definition;
  const route = path`/connectors/${name}`;
  const test = useMutation({ mutationFn: () => testConnection(name) });
  const pause = useAction(() => request("PUT", route, { body: { ...definition, paused: !paused } }));
  const facts = {
    [`${sentence(health.state)} since`]: dateTime(health.since),
    "Failed tries": number(health.failures),
    Messages: number(health.messages),
    "Last message": health.last_message ? dateTime(health.last_message) : "none",
    ...(direction === "source"
      ? { "Events accepted": number(health.accepted), "Records refused": number(health.refused) }
      : queue && { Waiting: number(queue.pending), "Not delivered": number(queue.dead) }),
  };
  return (
    <Panel label="Connector" title={name} className="side" onClose={onClose}>
      <div className="stack padded">
        <div className="row">
          <button disabled={test.isPending} onClick={() => test.mutate()}>
            {test.isPending ? "Testing…" : "Test"}
          </button>
          {!from_file && (
            <>
              <Opener label="Edit">
                {(close) => <EditConnector direction={direction} old={connector} onDone={test.reset} onClose={close} />}
              </Opener>
              <button disabled={pause.isPending} onClick={() => pause.mutate()}>
                {paused ? "Resume" : "Pause"}
              </button>
              <Confirm verb="Remove" what={name} act={() => request("DELETE", route).then(onClose)}>
                {direction === "source"
                  ? "How far it has read is forgotten. Its events stay."
                  : "The messages that still wait in its queue are lost."}
              </Confirm>
            </>
          )}
        </div>
        {from_file && <small>It comes from the settings file, and is changed there.</small>}
        <Tested test={test} />
        <Failure error={pause.error} />
        {health.error && health.error !== test.error?.message && <Note tone="bad">{sentence(health.error)}</Note>}
        {health.warning && <Note tone="warn">{sentence(health.warning)}</Note>}
        <h3>Health</h3>
        <Detail value={facts} />
        {health.refused > 0 && <Link href="/events/refused">See the refused records</Link>}
        {queue && <Link href={`/notifications/subscriptions?id=${queue.id}`}>See its queue and failed deliveries</Link>}
        <h3>Settings</h3>
        <Detail value={settings} />
      </div>
    </Panel>
  );
}
