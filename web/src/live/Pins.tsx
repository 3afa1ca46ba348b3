// Any statement's rows as a table, a chart, a number or a layer of the map.

import { useEffect, useState } from "react";
import { path } from "../api/client";
import { useFeed } from "../api/feed";
import { useGet, useStatements } from "../api/hooks";
import type { Answer, Attribute, Row } from "../api/types";
import { Chart } from "../ui/Chart";
import { brief, byName, counted, groupBy, number, text, timeOfDay } from "../ui/format";
import { Dialog, Select } from "../ui/forms";
import { Empty, Failure, Panel, Switch } from "../ui/layout";
import { Table, columnsOf, isNumeric } from "../ui/tables";
import type { Tone } from "../ui/theme";
import { keysOf } from "./keys";
import type { Mark } from "./marks";

const VIEWS = { table: "Table", chart: "Chart", number: "Number", map: "Map layer" };
const TONES: Tone[] = ["accent", "warn", "info", "freight", "bad", "muted"];
const MOST_KEYS = { chart: TONES.length, number: 100, table: Infinity, map: Infinity };

/** `by` is the column, or the columns, that tell series, points, numbers or rows apart. */
export type Pin = {
  statement: string;
  view: keyof typeof VIEWS;
  value?: string;
  by?: string | string[];
  latitude?: string;
  longitude?: string;
};

type Timed = { time?: string; row: Row };

export function PinDialog({ onPin, onClose }: { onPin: (pin: Pin) => void; onClose: () => void }) {
  const statements = useStatements().data?.filter(({ named, columns }) => named && columns) ?? [];
  const names = statements.map(({ module, name }) => `${module}/${name}`);
  const [chosen, setChosen] = useState<string>();
  const [view, setView] = useState<Pin["view"]>("table");
  const statement = chosen ?? names[0] ?? "";
  const found = statements[names.indexOf(statement)];
  const [columns, keys] = [found?.columns ?? [], found ? keysOf(found) : []];
  const choices = [...(keys.length > 1 ? [keys] : []), ...columns.map(({ name }) => [name])];
  const numeric = columns.filter(isNumeric).map(({ name }) => name);
  const like = (pattern: RegExp) => numeric.find((name) => pattern.test(name));
  return (
    <Dialog
      title="Pin a statement"
      verb="Pin"
      act={({ by, ...fields }) =>
        onPin({ ...fields, statement, view, by: choices.find((one) => one.join(", ") === by) })
      }
      onClose={onClose}
      disabled={!statement}
    >
      <Select
        label="Statement"
        hint="Those with a @name. Pins are kept in this browser."
        options={names}
        value={statement}
        onValue={setChosen}
      />
      <Switch label="View" options={VIEWS} value={view} onChange={setView} />
      <div className="row" key={statement}>
        {(view === "chart" || view === "number") && (
          <Select
            label="Value"
            name="value"
            options={numeric}
            defaultValue={numeric.find((name) => !keys.includes(name))}
            required
          />
        )}
        {view === "map" && (
          <Select label="Latitude" name="latitude" options={numeric} defaultValue={like(/^lat/i)} required />
        )}
        {view === "map" && (
          <Select label="Longitude" name="longitude" options={numeric} defaultValue={like(/^(lon|lng)/i)} required />
        )}
        <Select
          label="One for each"
          name="by"
          none={{ table: "(row)", chart: "(a single line)", number: "(a single number)", map: "(row)" }[view]}
          options={choices.map((one) => one.join(", "))}
          defaultValue={keys.join(", ")}
        />
      </div>
    </Dialog>
  );
}

const keyOf = ({ row }: Timed, by: Pin["by"]) =>
  [by ?? []]
    .flat()
    .map((name) => text(row[name]))
    .join(" · ");

const latestBy = (rows: Timed[], by: Pin["by"]) =>
  by ? [...new Map(rows.map((one) => [keyOf(one, by), one])).values()] : rows;

/** The rows of each key, in the order of the keys. */
const byKey = (rows: Timed[], by: Pin["by"]) =>
  [...groupBy(rows, (one) => keyOf(one, by))].sort(([a], [b]) => byName(a, b));

function Series({ pin: { statement, value = "", by }, rows }: { pin: Pin; rows: Timed[] }) {
  const timeOf = ({ time }: Timed) => Date.parse(time ?? "");
  const timesMs = [...new Set(rows.map(timeOf))];
  const series = byKey(rows, by)
    .slice(0, MOST_KEYS.chart)
    .map(([label, own], at) => {
      const values = new Map(own.map((one) => [timeOf(one), one.row[value]]));
      return {
        label: by ? label : value,
        tone: TONES[at] ?? "muted",
        values: timesMs.map((time) => (values.get(time) ?? null) as number | null),
      };
    });
  return <Chart label={statement} timesMs={timesMs} series={series} />;
}

function View({ pin, rows, columns }: { pin: Pin; rows: Timed[]; columns: Attribute[] }) {
  if (pin.view === "chart") return <Series pin={pin} rows={rows} />;
  if (pin.view === "table") {
    const shown = pin.by ? latestBy(rows, pin.by) : rows.slice(-50).reverse();
    return (
      <Table
        rows={shown}
        columns={[
          ["Time", ({ time }) => time && timeOfDay(time), "muted"],
          ...columnsOf<Timed>(columns, ({ row }) => row),
        ]}
      />
    );
  }
  const latest = (rows: Timed[]) => {
    const value = rows.at(-1)?.row[pin.value ?? ""];
    return typeof value === "number" ? number(value) : brief(value) || "–";
  };
  if (pin.view === "number" && pin.by) {
    return (
      <dl className="figures padded">
        {byKey(rows, pin.by)
          .slice(0, MOST_KEYS.number)
          .map(([key, own]) => (
            <div key={key}>
              <dt title={key}>{key}</dt>
              <dd>{latest(own)}</dd>
            </div>
          ))}
      </dl>
    );
  }
  return (
    <div className="empty figure">
      {pin.view === "map" ? (
        `${counted(latestBy(rows, pin.by).length, "point")} on the map`
      ) : (
        <>
          <strong>{latest(rows)}</strong>
          {pin.value}
        </>
      )}
    </div>
  );
}

type Props = { pin: Pin; onRemove: () => void; onMarks: (id: string, marks: Mark[]) => void };

export function Pinned({ pin, onRemove, onMarks }: Props) {
  const [module = "", name = ""] = pin.statement.split(/\/(.*)/);
  const { messages, error } = useFeed(pin.statement);
  const columns = useStatements().data?.find((one) => one.module === module && one.name === name)?.columns ?? [];
  // Until the first row comes, what the statement's windows hold stands in.
  const present = useGet<Answer>(path`/statements/${module}/${name}/rows`, undefined, {
    enabled: pin.view !== "chart" && !messages.length,
  }).data;
  const [rows, setRows] = useState<Timed[]>([]);

  useEffect(() => {
    const fresh = messages.filter(({ notice, removed }) => !notice && !removed);
    const before = present?.rows.map((row) => ({ row })) ?? [];
    // A key that has been quiet keeps its last row, however many rows the others give.
    const isKeyed = pin.by && pin.view !== "chart";
    setRows((known) =>
      isKeyed
        ? latestBy([...before, ...known, ...fresh], pin.by)
        : fresh.length || pin.view === "chart"
          ? fresh
          : before,
    );
  }, [messages, present, pin]);

  useEffect(() => {
    if (pin.view !== "map") return;
    const mark = ({ row }: Timed): Mark => ({
      latitude: row[pin.latitude ?? ""] as number | null,
      longitude: row[pin.longitude ?? ""] as number | null,
      shape: "dot",
      tone: "freight",
      label: keyOf({ row }, pin.by),
      describe: () =>
        Object.entries(row)
          .slice(0, 8)
          .map(([name, value]) => `${name}: ${brief(value).slice(0, 60)}`)
          .join("\n"),
    });
    onMarks(JSON.stringify(pin), rows.map(mark));
    return () => onMarks(JSON.stringify(pin), []);
  }, [pin, rows, onMarks]);

  const [keys, most] = [pin.by ? latestBy(rows, pin.by).length : 0, MOST_KEYS[pin.view]];
  const caption = pin.by && pin.value && (
    <small>
      {pin.value}
      {keys > most && `, ${most} of ${number(keys)}`}
    </small>
  );
  return (
    <Panel title={name} actions={caption} className={`pin ${pin.view}-pin`} onClose={onRemove}>
      <Failure error={error} />
      {rows.length ? <View pin={pin} rows={rows} columns={columns} /> : !error && <Empty title="Waiting for rows" />}
    </Panel>
  );
}
