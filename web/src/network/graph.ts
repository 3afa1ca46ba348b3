// The flow of events as a graph.

import { path } from "../api/client";
import type { Connector, EventType, Statement, Subscription } from "../api/types";
import { kindLabel } from "../connectors/kinds";
import { groupBy } from "../ui/format";
import type { Crossing } from "./crossings";

export type Node = {
  id: string;
  kind: "source" | "stream" | "table" | "window" | "module" | "statement" | "subscription" | "sink" | Crossing["kind"];
  label: string;
  href: string;
  /** The events that have passed, from which rates are taken. */
  total?: number;
  /** The rows that it holds, or the messages that wait. */
  held?: number;
  hasFaults?: boolean;
  /** For a connector, a link or a segment: its kind, and its state unless it is connected. */
  note?: string;
  /** The types that it gives to others, or the directions of a link, which are listed inside it. */
  outputs?: Node[];
};
export type Graph = { nodes: Node[]; edges: [string, string][] };

type Running = Pick<Statement, "module" | "name" | "named"> & NonNullable<Statement["inside"]>;

const sum = (values: number[]) => values.reduce((a, b) => a + b, 0);
const isWork = ({ epl }: Running) => !/^(@\w+(\(.*?\))?\s*)*create\b/is.test(epl);

const isChannel = ({ name, module }: EventType) => module === `channel:${name}`;

/** An edge from each of the first to each of the second, once. */
const joins = (starts: string[], ends: string[]) =>
  [...new Set(starts)].flatMap((start) => [...new Set(ends)].map((end): [string, string] => [start, end]));
const typeIds = (names: string[]) => names.map((name) => `type:${name}`);

const work = (statements: Running[]) => ({
  total: sum(statements.map(({ events_in }) => events_in)),
  held: sum(statements.map(({ state_rows }) => state_rows)),
  hasFaults: statements.some(({ faults }) => faults),
});

/** The type or the table that a source fills, if it names one. */
const targetOf = ({ definition: { direction, type, table } }: Connector) =>
  direction === "source" ? (type ?? table) : undefined;

function connectorNode({ name, definition: { direction, kind }, health }: Connector, queue?: Subscription): Node {
  const isConnected = health.state === "connected";
  return {
    id: `connector:${name}`,
    kind: direction,
    label: name,
    href: `/connectors?${new URLSearchParams({ name })}`,
    note: isConnected ? kindLabel(kind) : `${kindLabel(kind)} · ${health.state}`,
    total: !isConnected ? undefined : direction === "source" ? health.accepted : health.messages,
    held: queue?.pending || undefined,
    hasFaults: health.state === "failing" || Boolean(queue?.dead),
  };
}

function crossingNode({ id, kind, name, health: { state }, received, link }: Crossing, module?: string): Node {
  const href = `/network?${new URLSearchParams({ ...(module && { module }), link: id })}`;
  const direction = (label: string, total: number): Node => ({ id: `${id}/${label}`, kind, label, href, total });
  return {
    id,
    kind,
    label: name,
    href,
    note: state === "connected" ? kind : `${kind} · ${state}`,
    held: link?.pending || undefined,
    hasFaults: state === "failing",
    outputs: [...(link ? [direction("Sent", link.sent)] : []), direction("Received", received)],
  };
}

function typeNode({ name, kind, counts }: EventType, all: Running[]): Node {
  const published = counts?.accepted ?? 0;
  const writers = all.filter(({ writes }) => writes.includes(name));
  // The rows of a statement that writes to several types are not counted apart.
  const isKnown = writers.every(({ writes }) => writes.length === 1);
  const total = isKnown ? published + sum(writers.map(({ rows_out }) => rows_out)) : undefined;
  const declares = ({ epl }: Running) => /\bcreate\s+(?:table|window)\s+`?(\w+)/i.exec(epl)?.[1] === name;
  return {
    id: `type:${name}`,
    kind: published ? "source" : kind,
    label: name,
    href: `/events/types?${new URLSearchParams({ name })}`,
    ...(kind === "stream" ? { total } : { held: all.find(declares)?.state_rows }),
  };
}

/** One module's statements, and the types between them. */
function statementsOf(module: string, types: EventType[], all: Running[]): Graph {
  const own = all.filter((one) => one.module === module && isWork(one));
  const used = types.filter(({ name }) =>
    own.some(({ reads, writes }) => reads.includes(name) || writes.includes(name)),
  );
  const statementNode = (one: Running): Node => ({
    id: `${module}/${one.name}`,
    kind: "statement",
    label: one.named ? one.name : `Line ${one.span.line}`,
    href: `${path`/rules/module/${module}`}?line=${one.span.line}`,
    ...work([one]),
  });
  return {
    nodes: [...own.map(statementNode), ...used.map((type) => typeNode(type, all))],
    edges: own.flatMap(({ name, reads, writes }): Graph["edges"] => [
      ...reads
        .filter((type) => !writes.includes(type))
        .map((type): [string, string] => [`type:${type}`, `${module}/${name}`]),
      ...writes.map((type): [string, string] => [`${module}/${name}`, `type:${type}`]),
    ]),
  };
}

/**
 * The published types, in groups by the module that declares them; each module with what others read of it; and each
 * channel that is in use. `tapped` are the ids of what subscriptions, sinks, links and segments are joined to.
 */
function overview(known: EventType[], all: Running[], connectors: Connector[], tapped: string[]): Graph {
  const types = known.filter((type) => !isChannel(type));
  const isFilled = ({ name, counts }: EventType) =>
    counts?.accepted || connectors.some((one) => targetOf(one) === name);
  const writers = (type: string) =>
    all.filter((one) => isWork(one) && one.writes.includes(type)).map(({ module }) => `module:${module}`);
  const readers = (type: string) =>
    all.filter((one) => isWork(one) && one.reads.includes(type)).map(({ module }) => `module:${module}`);
  const channels = known
    .filter(isChannel)
    .filter(
      (type) =>
        isFilled(type) ||
        tapped.includes(`type:${type.name}`) ||
        readers(type.name).length ||
        writers(type.name).length,
    )
    .map((type): Node => ({ ...typeNode(type, all), kind: "stream" }));
  const published = groupBy(types.filter(isFilled), ({ module }) => module ?? "");
  const sources = [...published].map(([module, own]): Node => ({
    id: `sources:${module}`,
    kind: "source",
    label: "Published",
    href: "/events",
    total: sum(own.map(({ counts }) => counts?.accepted ?? 0)),
    outputs: own.map((type) => typeNode(type, all)),
  }));
  const modules = [...groupBy(all, ({ module }) => module)].map(([module, own]): Node => {
    const id = `module:${module}`;
    const isGiven = ({ name }: EventType) =>
      writers(name).includes(id) && readers(name).some((reader) => reader !== id);
    const outputs = types.filter(isGiven).map((type) => typeNode(type, all));
    return {
      id,
      kind: "module",
      label: module,
      href: `/network?${new URLSearchParams({ module })}`,
      outputs,
      ...work(own),
    };
  });
  const nodes = [...sources, ...modules];
  const fed = ({ id, outputs = [] }: Node) =>
    [...new Set(outputs.flatMap(({ label }) => readers(label)))].filter((reader) => reader !== id);
  // The layout follows edges in this order, so stages that feed back into each other stand in that of their names.
  return {
    nodes: [...nodes, ...channels],
    edges: [
      ...nodes.flatMap((node) => joins([node.id], fed(node).sort())),
      ...channels.flatMap(({ id, label }) => [...joins(writers(label), [id]), ...joins([id], readers(label))]),
    ],
  };
}

/** The ids of the nodes that stand for `wanted` ones, or list them. */
const holders = (nodes: Node[], wanted: string[]) =>
  nodes.filter((node) => [node, ...(node.outputs ?? [])].some(({ id }) => wanted.includes(id))).map(({ id }) => id);

/** The ids of what a subscription or a sink may read. Its statement is `MODULE/NAME`, or a name alone. */
function readBy({ statement, epl, channel }: Pick<Subscription, "statement" | "epl" | "channel">, all: Running[]) {
  const own = all.filter(({ module, name }) => statement === name || statement === `${module}/${name}`);
  return [
    ...own.flatMap(({ module, name }) => [`${module}/${name}`, `module:${module}`]),
    ...typeIds(channel ? [channel] : (epl?.match(/\w+/g) ?? [])),
  ];
}

/** The whole server, or with `opened` the inside of that module. */
export function graphOf(
  types: EventType[],
  statements: Statement[],
  subscriptions: Subscription[],
  connectors: Connector[],
  crossings: Crossing[],
  opened?: string,
): Graph {
  const all = statements.flatMap(({ inside, ...statement }) => (inside ? [{ ...statement, ...inside }] : []));
  const tapped = [
    ...subscriptions.flatMap((one) => readBy(one, all)),
    ...crossings.flatMap(({ comes, goes }) => typeIds([...comes, ...goes])),
  ];
  const { nodes, edges } = opened ? statementsOf(opened, types, all) : overview(types, all, connectors, tapped);
  const attach = (node: Node, ends: string[]) => {
    if (opened && !ends.length) return;
    nodes.push(node);
    ends.forEach((end) => edges.push(node.kind === "source" ? [node.id, end] : [end, node.id]));
  };
  const entries = opened ? nodes : nodes.filter(({ kind }) => kind !== "module");
  for (const connector of connectors) {
    const node = connectorNode(
      connector,
      subscriptions.find(({ id }) => id === connector.subscription),
    );
    attach(
      node,
      node.kind === "source"
        ? holders(entries, [`type:${targetOf(connector) ?? ""}`])
        : holders(nodes, readBy(connector.definition, all)),
    );
  }
  for (const subscription of subscriptions.filter(({ id }) => !connectors.some((sink) => sink.subscription === id))) {
    const { id, name, statement, filters, delivery, pending, dead } = subscription;
    const [label, href] = [
      name ?? statement ?? (filters.join(" or ") || delivery.kind),
      `/notifications/subscriptions?id=${id}`,
    ];
    attach(
      { id, kind: "subscription", label, href, held: pending, hasFaults: dead > 0 },
      holders(nodes, readBy(subscription, all)),
    );
  }
  for (const crossing of crossings) {
    const [comes, goes] = [holders(nodes, typeIds(crossing.comes)), holders(nodes, typeIds(crossing.goes))];
    if (opened && !comes.length && !goes.length) continue;
    nodes.push(crossingNode(crossing, opened));
    edges.push(...joins([crossing.id], comes), ...joins(goes, [crossing.id]));
  }
  const ids = new Set(nodes.map(({ id }) => id));
  return { nodes, edges: edges.filter((ends) => ends.every((id) => ids.has(id))) };
}
