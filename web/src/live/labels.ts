// Where the map's labels go, so that none covers another, a mark, a control or the edge.

type Point = { x: number; y: number };
/** `x` and `y` are its middle. */
type Box = Point & { width: number; height: number };
/** A mark, and the width of its label or 0. */
type Labelled = Point & { radius: number; width: number };

const HEIGHT = 13;
/** Keeps two labels from reading as one. */
const SPACE = 6;

const overlap = (a: Box, b: Box) =>
  2 * Math.abs(a.x - b.x) < a.width + b.width && 2 * Math.abs(a.y - b.y) < a.height + b.height;

/** The middle of each label that has room above, below or beside its mark. The first ones choose first. */
export function arrangeLabels<T extends Labelled>(marks: T[], size: Point) {
  const zoomButtons = { x: 24, y: 37, width: 32, height: 58 };
  const scaleBar = { x: size.x - 55, y: size.y - 14, width: 110, height: 28 };
  const taken: Box[] = marks.map(({ x, y, radius }) => ({ x, y, width: 2 * radius, height: 2 * radius }));
  taken.push(zoomButtons, scaleBar);
  const isFree = (box: Box) =>
    2 * Math.min(box.x, size.x - box.x) >= box.width &&
    2 * Math.min(box.y, size.y - box.y) >= box.height &&
    !taken.some((other) => overlap(box, other));

  const places = new Map<T, Point>();
  for (const mark of marks.filter(({ width }) => width)) {
    const [{ x, y }, width] = [mark, mark.width + SPACE];
    // An incident's ring around the mark pushes its label out.
    const radius = marks.reduce((most, one) => (one.x === x && one.y === y ? Math.max(most, one.radius) : most), 0);
    const [across, up] = [radius + 1 + width / 2, radius + 2 + HEIGHT / 2];
    const box = [
      { x, y: y - up },
      { x, y: y + up },
      { x: x + across, y },
      { x: x - across, y },
    ]
      .map((middle) => ({ ...middle, width, height: HEIGHT }))
      .find(isFree);
    if (!box) continue;
    taken.push(box);
    places.set(mark, box);
  }
  return places;
}
