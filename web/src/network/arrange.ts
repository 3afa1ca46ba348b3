import { graphlib, layout } from "@dagrejs/dagre";
import type { Graph, Node } from "./graph";

type Point = { x: number; y: number };
type Size = { width: number; height: number };

/** As network.css draws it. */
export const sizeOf = ({ outputs, note }: Node): Size => ({
  width: outputs || note ? 230 : 164,
  height: outputs?.length ? 48 + 18 * outputs.length : 40,
});

function curve([first, ...rest]: Point[]) {
  const step = ({ x, y }: Point, next?: Point) =>
    next ? `Q${x},${y} ${(x + next.x) / 2},${(y + next.y) / 2}` : `L${x},${y}`;
  return `M${first?.x},${first?.y}${rest.map((point, at) => step(point, rest[at + 1])).join("")}`;
}

/** Places boxes from top to bottom, by their centres, and finds the paths between them. */
export function arrange(boxes: [string, Size][], edges: Graph["edges"]) {
  const graph = new graphlib.Graph().setGraph({ nodesep: 16, edgesep: 10, ranksep: 34, marginx: 16, marginy: 16 });
  boxes.forEach(([id, size]) => graph.setNode(id, size));
  edges.forEach(([from, to]) => graph.setEdge(from, to, {}));
  layout(graph);
  const pointsOf = ([from, to]: [string, string]) => (graph.edge(from, to) as { points: Point[] }).points;
  const { width, height } = graph.graph() as Size;
  return {
    // Paths may go round the outermost boxes.
    width: edges.flatMap(pointsOf).reduce((most, { x }) => Math.max(most, x + 16), width),
    height,
    places: new Map(boxes.map(([id]) => [id, graph.node(id) as Point & Size])),
    paths: edges.map(([from, to]) => ({ from, to, d: curve(pointsOf([from, to])) })),
  };
}
