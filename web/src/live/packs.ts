// What the live view reads of the rule packs' tables. Each is read whole, so nothing can be missed while offline.

import { useQueries } from "@tanstack/react-query";
import { useMemo } from "react";
import { type Freshness, eplQuery, useEpl, useTypes } from "../api/hooks";
import type { EventType, Row } from "../api/types";
import { quoted } from "../epl/words";
import { groupBy } from "../ui/format";
import type { Tone } from "../ui/theme";
import { type Line, linesOf } from "./geometry";

export type Located = { latitude: number | null; longitude: number | null };
export type Incident = Located & {
  key: string;
  kind: string;
  subject: string;
  scope: string | null;
  severity: number;
  summary: string;
  state: "open" | "acknowledged" | "snoozed";
  level: number;
  owner: string | null;
  opened: string;
  snoozed_until: string | null;
  reports: number;
};
export type Bus = Located & {
  id: string;
  route: string | null;
  direction: number;
  /** How much of its trip is behind it, from 0 to 1. */
  share: number | null;
  deviation_sec: number | null;
};
export type Shipment = Located & {
  shipment: string;
  partner: string | null;
  eta: string | null;
  trouble: string | null;
};
export type Stop = { stop_id: string; stop_name: string | null; stop_lat: number | null; stop_lon: number | null };
export type Route = { route_id: string; route_short_name: string | null; route_long_name: string | null };
export type Outline = { lines: Line[]; tone: Tone; isArea?: boolean };

const LIVE_MS = 1000;
const REFERENCE = { everyMs: 120_000 };
const NONE: never[] = [];

export const SEVERITIES: Record<number, [string, Tone]> = {
  1: ["Notice", "info"],
  2: ["Warning", "warn"],
  3: ["Critical", "bad"],
};
export const severityOf = ({ severity }: Incident) =>
  SEVERITIES[Math.min(3, Math.max(1, severity))] ?? ["Notice", "info"];

/** The packs' default limits for early and late running. */
export function punctuality({ deviation_sec }: Bus): Tone {
  const seconds = deviation_sec ?? 0;
  return seconds > 300 ? "warn" : seconds < -60 ? "info" : "accent";
}

export function delay({ deviation_sec }: Bus) {
  const minutes = Math.round((deviation_sec ?? 0) / 60);
  return deviation_sec === null
    ? "no timetable"
    : minutes
      ? `${Math.abs(minutes)} min ${minutes > 0 ? "late" : "early"}`
      : "on time";
}

const hasColumn = (type: EventType, column: string) =>
  type.kind !== "stream" && type.attributes.some(({ name }) => name === column);

/** A table is taken to be a pack's if it has the pack's name and `mark` among its columns. */
function useTable<T>(name: string, mark: string, columns: string, freshness: Freshness, rest = "") {
  const enabled = useTypes().data?.some((type) => type.name === name && hasColumn(type, mark)) ?? false;
  const { data, error } = useEpl<T>(`select ${columns} from ${name} ${rest}`, { ...freshness, enabled });
  return { rows: (enabled && data) || NONE, error, exists: enabled, isPending: enabled && !data && !error };
}

export const useIncidents = () =>
  useTable<Incident>(
    "Incident",
    "snoozed_until",
    "key, kind, subject, scope, severity, summary, latitude, longitude, state, level, owner, opened, snoozed_until, reports",
    { everyMs: LIVE_MS },
  );

export const useBuses = () =>
  useTable<Bus>(
    "Bus",
    "deviation_sec",
    // All 17 digits of a position would be slower to read.
    `vehicle_id as id, route_id as route, direction_id as direction, round(latitude, 6) as latitude,
     round(longitude, 6) as longitude, round(along / length, 4) as share, round(deviation_sec) as deviation_sec`,
    { everyMs: LIVE_MS, isRestless: true },
  );

export const useShipments = () =>
  useTable<Shipment>("Shipment", "trouble", "shipment, partner, latitude, longitude, eta, trouble", {
    everyMs: 2 * LIVE_MS,
    isRestless: true,
  });
export const useStops = () =>
  useTable<Stop>("gtfs_stops", "stop_lat", "stop_id, stop_name, stop_lat, stop_lon", REFERENCE);
export const useRoutes = () =>
  useTable<Route>("gtfs_routes", "route_long_name", "route_id, route_short_name, route_long_name", REFERENCE);

/** The routes of buses and shipments, and the areas in a table with a column `geometry`, such as fences. */
export function useOutlines() {
  const points = useTable<{ id: string; lat: number; lon: number }>(
    "gtfs_shapes",
    "shape_pt_lat",
    "shape_id as id, shape_pt_lat as lat, shape_pt_lon as lon",
    REFERENCE,
    "order by shape_id, shape_pt_sequence",
  );
  const legs = useTable<{ route: string }>(
    "Activity",
    "route",
    "distinct route",
    { everyMs: 15_000 },
    "where pending and route is not null",
  );
  const areas = useAreas(useTypes().data?.filter((type) => hasColumn(type, "geometry")) ?? []);
  const outlines = useMemo((): Outline[] => {
    const shapes = [...groupBy(points.rows, ({ id }) => id).values()].map((shape): Line =>
      shape.map(({ lat, lon }) => [lat, lon]),
    );
    return [
      { lines: areas.flatMap(({ geometry }) => linesOf(geometry)), tone: "muted", isArea: true },
      { lines: legs.rows.flatMap(({ route }) => linesOf(route)), tone: "freight" },
      { lines: shapes, tone: "accent" },
    ];
  }, [points.rows, legs.rows, areas]);
  return { outlines, error: points.error ?? legs.error };
}

function useAreas(tables: EventType[]) {
  const queries = tables.map(({ name }) => eplQuery<Row>(`select geometry from ${quoted(name)}`, REFERENCE));
  return useQueries({ queries, combine: allRows });
}

const allRows = (answers: { data?: Row[] }[]) => answers.flatMap(({ data }) => data ?? []);
