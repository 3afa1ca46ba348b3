import { useEffect, useMemo, useRef, useState } from "react";
import { Link } from "wouter";
import { FEED_NAME } from "../api/feed";
import { useAll, useMe, useStatements, useTypes } from "../api/hooks";
import type { Connector, Subscription } from "../api/types";
import { counted, number } from "../ui/format";
import { Empty, Loaded, Page, Panel, Switch } from "../ui/layout";
import { useUrl } from "../ui/store";
import { arrange, sizeOf } from "./arrange";
import { useCrossings } from "./crossings";
import { type Graph, type Node, graphOf } from "./graph";
import { ChosenLink, Links } from "./Links";
import "./network.css";

const EVERY_MS = 2000;
/** Rates are averages over so many answers. */
const SAMPLES = 4;
const TONES = {
  source: "info",
  stream: "muted",
  table: "freight",
  window: "freight",
  module: "accent",
  statement: "accent",
  subscription: "warn",
  sink: "warn",
  link: "remote",
  segment: "remote",
};
const QUEUES: Node["kind"][] = ["subscription", "sink", "link"];

/** Events a second for each node. `stampMs` is when the counts were read. */
function useRates(nodes: Node[], stampMs: number) {
  const samples = useRef<{ stampMs: number; totals: Map<string, number> }[]>([]);
  const [rates, setRates] = useState(new Map<string, number>());
  useEffect(() => {
    if (samples.current.at(-1)?.stampMs === stampMs) return;
    const totals = new Map(
      nodes.flatMap((node) => [node, ...(node.outputs ?? [])]).map(({ id, total }) => [id, total ?? 0]),
    );
    const first = samples.current[0];
    samples.current = [...samples.current, { stampMs, totals }].slice(-SAMPLES);
    const rate = (id: string, total: number) =>
      (Math.max(0, total - (first?.totals.get(id) ?? total)) * 1000) / (stampMs - (first?.stampMs ?? 0));
    if (first) setRates(new Map([...totals].map(([id, total]) => [id, rate(id, total)])));
  }, [nodes, stampMs]);
  return rates;
}

function Diagram({ graph: { nodes, edges }, stampMs, fits }: { graph: Graph; stampMs: number; fits: boolean }) {
  const shape = JSON.stringify([nodes.map((node) => [node.id, sizeOf(node)]), edges]);
  const { width, height, places, paths } = useMemo(
    () => arrange(...(JSON.parse(shape) as Parameters<typeof arrange>)),
    [shape],
  );
  const rates = useRates(nodes, stampMs);
  const [lit, setLit] = useState<string>();
  const figures = ({ id, kind, total, held, note }: Node) => {
    const rate = rates.get(id);
    return (
      [
        note,
        total !== undefined && (rate === undefined ? "…" : `${number(rate)}/s`),
        held !== undefined && (QUEUES.includes(kind) ? `${number(held)} waiting` : held > 0 && counted(held, "row")),
      ]
        .filter(Boolean)
        .join(" · ") || kind
    );
  };
  return (
    <svg
      className="network"
      viewBox={`0 0 ${width} ${height}`}
      style={fits ? { width: "100%", maxWidth: width } : { width }}
    >
      <marker
        id="arrow"
        viewBox="0 0 6 6"
        refX="6"
        refY="3"
        markerWidth="6"
        markerHeight="6"
        markerUnits="userSpaceOnUse"
        orient="auto"
      >
        <path d="M0,0L6,3L0,6z" />
      </marker>
      {paths.map(({ from, to, d }) => (
        <path
          key={`${from} ${to}`}
          d={d}
          markerEnd="url(#arrow)"
          className={lit === from || lit === to ? "edge lit" : "edge"}
        />
      ))}
      {nodes.map((node) => {
        const { x, y, width, height } = places.get(node.id)!;
        const [light, dim] = [() => setLit(node.id), () => setLit(undefined)];
        return (
          <foreignObject key={node.id} x={x - width / 2} y={y - height / 2} width={width} height={height}>
            <div
              className={`node ${node.outputs ? "" : `${node.kind}-node`} ${node.hasFaults ? "bad" : TONES[node.kind]}`}
              onMouseEnter={light}
              onMouseLeave={dim}
              onFocus={light}
              onBlur={dim}
            >
              <Link href={node.href} title={`${node.label} (${node.kind})`}>
                <b>{node.label}</b>
                <small>
                  {figures(node)}
                  {node.hasFaults && !node.note && " · errors"}
                </small>
              </Link>
              {node.outputs?.map((output) => (
                <Link key={output.id} href={output.href} className="output">
                  <i className={`dot ${TONES[output.kind]}`} /> <span>{output.label}</span>{" "}
                  <small>{figures(output)}</small>
                </Link>
              ))}
            </div>
          </foreignObject>
        );
      })}
    </svg>
  );
}

export default function Network() {
  const [{ module, link, size = "fit" }, setUrl] = useUrl();
  const [types, statements] = [useTypes(EVERY_MS), useStatements(EVERY_MS)];
  const subscriptions = useAll<Subscription>("/subscriptions", { everyMs: EVERY_MS }).data?.filter(
    ({ name }) => name !== FEED_NAME,
  );
  const connectors = useAll<Connector>("/connectors", { everyMs: EVERY_MS, enabled: useMe().has("admin") }).data;
  const crossings = useCrossings(EVERY_MS);
  const chosen = crossings.find(({ id }) => id === link);
  const graph =
    types.data &&
    statements.data &&
    graphOf(types.data, statements.data, subscriptions ?? [], connectors ?? [], crossings, module);
  const title = (
    <>
      <select aria-label="Module" value={module ?? ""} onChange={({ target }) => setUrl({ module: target.value })}>
        <option value="">All modules</option>
        {[...new Set(statements.data?.map(({ module }) => module))].map((name) => (
          <option key={name}>{name}</option>
        ))}
      </select>
      <span className="legend">
        <i className="dot info" /> Source <i className="dot muted" /> Stream <i className="dot freight" /> Table or
        window <i className="dot accent" /> {module ? "Statement" : "Module"} <i className="dot warn" /> Subscription or
        sink
        {crossings.length > 0 && (
          <>
            <i className="dot remote" /> Link
          </>
        )}
      </span>
    </>
  );
  return (
    <Page title="Network">
      <div className="column">
        <Panel
          label="Graph"
          title={title}
          actions={
            <Switch
              label="Size"
              options={{ fit: "Fit", full: "Full size" }}
              value={size}
              onChange={(size) => setUrl({ size })}
            />
          }
        >
          <Loaded from={{ data: graph, error: types.error ?? statements.error }}>
            {(graph) =>
              graph.nodes.length ? (
                <Diagram key={module} graph={graph} stampMs={statements.dataUpdatedAt} fits={size === "fit"} />
              ) : (
                <Empty title="Nothing flows yet">
                  Once there are <Link href="/rules">rules</Link>, this shows the way that events take through them.
                </Empty>
              )
            }
          </Loaded>
        </Panel>
        {crossings.length > 0 && (
          <Links crossings={crossings} chosen={chosen} onPick={({ id }) => setUrl({ link: id })} />
        )}
      </div>
      {chosen && <ChosenLink crossing={chosen} onClose={() => setUrl({ link: undefined })} />}
    </Page>
  );
}
