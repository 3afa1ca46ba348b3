import * as L from "leaflet";
import "leaflet/dist/leaflet.css";
import { useEffect, useRef, useState } from "react";
import { colour, theme } from "../ui/theme";
import { type Mark, type Placed, draw, isLocated, marksAt } from "./marks";
import type { Located, Outline } from "./packs";

type Props = {
  marks: Mark[];
  outlines: Outline[];
  /** The map shows these places whenever `name` changes, or as soon as there are any. */
  frame: { name: string; places: Located[] };
  /** It moves here whenever `name` changes, unless this is in sight. */
  focus?: Located & { name: string };
  onPick: (incident: string) => void;
};

const setting = (name: string) => document.querySelector<HTMLMetaElement>(`meta[name=${name}]`)?.content ?? "";

export function MapView({ marks, outlines, frame, focus, onPick }: Props) {
  const [box, canvas] = [useRef<HTMLDivElement>(null), useRef<HTMLCanvasElement>(null)];
  const [map, setMap] = useState<L.Map>();
  const [tip, setTip] = useState<{ at: L.Point; lines: string[] }>();
  const placed = useRef<Placed[]>([]);
  const shown = useRef<{ frame?: string; focus?: string }>({});
  const scheme = theme.useValue();
  const hasTiles = setting("map-tiles").startsWith("http");

  useEffect(() => {
    const options = {
      preferCanvas: true,
      zoomAnimation: false,
      zoomSnap: 0.25,
      attributionControl: false,
      maxZoom: 19,
    };
    const map = L.map(box.current!, options).setView([30, 0], 2);
    L.control.scale({ imperial: false, position: "bottomright" }).addTo(map);
    if (hasTiles) L.tileLayer(setting("map-tiles"), { maxZoom: 19, referrerPolicy: "origin" }).addTo(map);
    const sizes = new ResizeObserver(() => map.invalidateSize());
    sizes.observe(box.current!);
    setMap(map);
    return () => {
      sizes.disconnect();
      map.remove();
    };
  }, [box, hasTiles]);

  useEffect(() => {
    if (!map) return;
    const layers = outlines.map(({ lines, tone, isArea }) => {
      const style = { color: colour(tone), interactive: false };
      if (!isArea) return L.polyline(lines, { ...style, weight: 3, opacity: 0.4 });
      const isRing = (line: L.LatLngTuple[]) => String(line[0]) === String(line.at(-1));
      const area = (line: L.LatLngTuple[]) =>
        L.polyline(line, { ...style, weight: 1, dashArray: "4 3", fill: isRing(line), fillOpacity: 0.1 });
      return L.layerGroup(lines.map(area));
    });
    const group = L.layerGroup(layers).addTo(map);
    return () => void group.remove();
  }, [map, outlines, scheme]);

  useEffect(() => {
    if (!map) return;
    const paint = () => void (canvas.current && (placed.current = draw(canvas.current, map, marks)));
    // In a task of its own, after the frame that shows whatever else came with the marks.
    let timer: number | undefined;
    const request = requestAnimationFrame(() => (timer = window.setTimeout(paint)));
    map.on("move resize", paint);
    return () => {
      cancelAnimationFrame(request);
      clearTimeout(timer);
      map.off("move resize", paint);
    };
  }, [map, canvas, marks, scheme]);

  useEffect(() => {
    if (!map) return;
    const handlers: L.LeafletEventHandlerFnMap = {
      mousemove: ({ containerPoint: at }) => {
        const lines = marksAt(placed.current, at)
          .slice(0, 4)
          .map(({ mark }) => mark.describe());
        setTip(lines.length ? { at, lines } : undefined);
      },
      mouseout: () => setTip(undefined),
      click: ({ containerPoint }) => {
        const incident = marksAt(placed.current, containerPoint).find(({ mark }) => mark.incident)?.mark.incident;
        if (incident) onPick(incident);
      },
    };
    map.on(handlers);
    return () => void map.off(handlers);
  }, [map, onPick]);

  useEffect(() => {
    if (!map) return;
    if (shown.current.frame !== frame.name && frame.places.some(isLocated)) {
      const corners = frame.places.filter(isLocated).map(({ latitude, longitude }) => L.latLng(latitude, longitude));
      map.fitBounds(L.latLngBounds(corners), { padding: [36, 36], maxZoom: 15, animate: false });
      shown.current.frame = frame.name;
    }
    if (shown.current.focus !== focus?.name && focus && isLocated(focus)) {
      map.panInside([focus.latitude, focus.longitude], { padding: [60, 60], animate: false });
    }
    shown.current.focus = focus?.name;
  }, [map, frame, focus]);

  const side = tip && tip.at.x > (map?.getSize().x ?? 0) / 2 ? "calc(-100% - 14px)" : "14px";
  return (
    <div className="map" data-scheme={scheme}>
      <div ref={box} role="application" aria-label="Map" />
      <canvas ref={canvas} />
      {hasTiles && <small className="credit">{setting("map-credit")}</small>}
      {tip && (
        <div className="tip" style={{ left: tip.at.x, top: tip.at.y, translate: `${side} -50%` }}>
          {tip.lines.join("\n")}
        </div>
      )}
    </div>
  );
}
