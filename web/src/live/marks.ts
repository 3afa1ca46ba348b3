// Points on the map. They share one canvas, since thousands of elements could not be moved every second.

import type { Map as LeafletMap, Point } from "leaflet";
import { groupBy } from "../ui/format";
import { type Tone, colour } from "../ui/theme";
import { arrangeLabels } from "./labels";
import type { Located } from "./packs";

export type Mark = Located & {
  shape: "stop" | "dot" | "square" | "ring";
  tone: Tone;
  /** Written beside it where there is room. */
  label?: string;
  /** Shown when the pointer is on it. */
  describe: () => string;
  /** The key of the incident that a click opens. */
  incident?: string;
  isPicked?: boolean;
};

export type Placed = { mark: Mark; x: number; y: number };

/** With more marks than this in sight they are drawn small, and without labels. */
const CROWD = 400;
/** A mark this many pixels beyond the edge may still reach into sight. */
const MARGIN = 18;
/** The side of a stamp, in pixels. */
const STAMP = 20;

export const isLocated = <T extends Located>(item: T): item is T & { latitude: number; longitude: number } =>
  Number.isFinite(item.latitude) && Number.isFinite(item.longitude);

const RADII = { stop: 2.5, dot: 5.5, square: 5, ring: 11 };
const radiusOf = ({ shape, isPicked }: Mark) => (isPicked ? 16 : RADII[shape]);
const fontOf = ({ shape }: Mark) => `${shape === "stop" ? 400 : 600} 11px Inter, system-ui, sans-serif`;

function trace(pen: CanvasRenderingContext2D, { mark, x, y }: Placed, scale: number) {
  const radius = radiusOf(mark) * scale;
  pen.beginPath();
  if (mark.shape === "square") pen.roundRect(x - radius, y - radius, 2 * radius, 2 * radius, 2);
  else pen.arc(x, y, radius, 0, 2 * Math.PI);
  const isSolid = mark.shape === "dot" || mark.shape === "square";
  pen.fillStyle = colour(mark.shape === "stop" ? "panel" : mark.tone);
  pen.strokeStyle = colour(isSolid ? "panel" : mark.tone);
  pen.lineWidth = mark.isPicked ? 3 : 1.5;
  pen.globalAlpha = mark.shape === "ring" ? 0.16 : 1;
  pen.fill();
  pen.globalAlpha = 1;
  pen.stroke();
}

/** A small ring, to be copied. */
function stamp(mark: Mark) {
  const side = Math.round(STAMP * devicePixelRatio);
  const pen = Object.assign(document.createElement("canvas"), { width: side, height: side }).getContext("2d")!;
  pen.scale(devicePixelRatio, devicePixelRatio);
  trace(pen, { mark, x: STAMP / 2, y: STAMP / 2 }, 0.5);
  return pen.canvas;
}

/** Squares and copies on whole pixels are the cheapest things to draw. The rings go on top, or they would be buried. */
function crowd(pen: CanvasRenderingContext2D, placed: Placed[]) {
  const points = placed.filter(({ mark }) => mark.shape !== "ring");
  for (const [tone, alike] of groupBy(points, ({ mark }) => mark.tone)) {
    pen.fillStyle = colour(tone as Tone);
    for (const { mark, x, y } of alike) {
      const half = mark.shape === "stop" ? 1 : 2;
      pen.fillRect(x - half, y - half, 2 * half, 2 * half);
    }
  }
  const stamps: Record<string, HTMLCanvasElement> = {};
  for (const { mark, x, y } of placed.filter(({ mark }) => mark.shape === "ring")) {
    const ring = (stamps[`${mark.tone} ${mark.isPicked}`] ??= stamp(mark));
    pen.drawImage(ring, x - STAMP / 2, y - STAMP / 2, STAMP, STAMP);
  }
}

/** The marks that were drawn last get their labels first. */
function label(pen: CanvasRenderingContext2D, placed: Placed[], size: Point) {
  const points = placed.toReversed().map(({ mark, x, y }) => {
    pen.font = fontOf(mark);
    return { mark, x, y, radius: radiusOf(mark), width: mark.label ? pen.measureText(mark.label).width : 0 };
  });
  Object.assign(pen, { textAlign: "center", textBaseline: "middle", lineJoin: "round", lineWidth: 3 });
  pen.strokeStyle = colour("panel");
  for (const [{ mark }, { x, y }] of arrangeLabels(points, size)) {
    pen.font = fontOf(mark);
    pen.fillStyle = colour(mark.shape === "stop" ? "muted" : "text");
    pen.strokeText(mark.label ?? "", x, y);
    pen.fillText(mark.label ?? "", x, y);
  }
}

/** Those in sight. This is Leaflet's projection, without the five objects that it makes for each point. */
function place(map: LeafletMap, marks: Mark[]) {
  const [world, corner, size] = [256 * 2 ** map.getZoom(), map.getPixelBounds().getTopLeft(), map.getSize()];
  const placed: Placed[] = [];
  for (const mark of marks) {
    if (!isLocated(mark)) continue;
    const north = Math.atanh(Math.sin((mark.latitude * Math.PI) / 180)) / (2 * Math.PI);
    const x = Math.round(world * (0.5 + mark.longitude / 360) - corner.x);
    const y = Math.round(world * (0.5 - north) - corner.y);
    if (x > -MARGIN && x < size.x + MARGIN && y > -MARGIN && y < size.y + MARGIN) placed.push({ mark, x, y });
  }
  return placed;
}

/** Draws those in sight, and tells where they are. */
export function draw(canvas: HTMLCanvasElement, map: LeafletMap, marks: Mark[]): Placed[] {
  const [pen, size] = [canvas.getContext("2d"), map.getSize()];
  if (!pen) return [];
  const { x: width, y: height } = size.multiplyBy(devicePixelRatio).round();
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  pen.reset();
  pen.scale(devicePixelRatio, devicePixelRatio);
  const placed = place(map, marks);
  if (placed.length > CROWD) {
    crowd(pen, placed);
  } else {
    placed.forEach((one) => trace(pen, one, 1));
    label(pen, placed, size);
  }
  return placed;
}

/** The topmost marks under the pointer, first. */
export const marksAt = (placed: Placed[], point: Point) =>
  placed.filter(({ x, y }) => Math.hypot(x - point.x, y - point.y) < 11).reverse();
