import { Fragment, type ReactNode, useState } from "react";
import type { Attribute, Row } from "../api/types";
import { brief, counted, text } from "./format";

/** A heading, what a row shows under it, and the class of its cells. */
export type Column<T> = [string, (row: T) => ReactNode, string?];

type TableProps<T> = {
  rows: T[];
  columns: Column<T>[];
  keyOf?: (row: T) => string | number;
  empty?: ReactNode;
  onPick?: (row: T) => void;
  classOf?: (row: T) => string | undefined;
};

/** More rows than this are drawn only on demand. */
const STEP = 200;

export function Table<T>({ rows, columns, keyOf, empty, onPick, classOf }: TableProps<T>) {
  const [shown, setShown] = useState(STEP);
  if (!rows.length && empty) return empty;
  return (
    <>
      <table>
        <thead>
          <tr>
            {columns.map(([heading, , kind], at) => (
              <th key={at} className={kind}>
                {heading}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.slice(0, shown).map((row, at) => (
            <tr
              key={keyOf?.(row) ?? at}
              className={classOf?.(row)}
              tabIndex={onPick && 0}
              onClick={() => onPick?.(row)}
              onKeyDown={({ key, target, currentTarget }) =>
                key === "Enter" && target === currentTarget && onPick?.(row)
              }
            >
              {columns.map(([, cell, kind], at) => (
                <td key={at} className={kind}>
                  {cell(row)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
      {rows.length > shown && (
        <button type="button" className="more" onClick={() => setShown(shown + 5 * STEP)}>
          Show more of {counted(rows.length, "row")}
        </button>
      )}
    </>
  );
}

export const isNumeric = ({ type }: Attribute) => /^(byte|short|int|long|float|double|decimal)$/.test(type ?? "");

/** A column for each attribute. */
export function columnsOf<T>(attributes: Attribute[], rowOf: (item: T) => Row): Column<T>[] {
  return attributes.map((attribute) => [
    attribute.name,
    (item) => brief(rowOf(item)[attribute.name]),
    isNumeric(attribute) ? "number" : undefined,
  ]);
}

/** A row on one line. One that has a sentence for people starts with it. */
export function Summary({ row }: { row: Row }) {
  const isSentence = (name: string) => Number(name === "summary" || name === "message");
  return Object.entries(row)
    .sort(([a], [b]) => isSentence(b) - isSentence(a))
    .filter(([, value]) => value !== null)
    .slice(0, 12)
    .map(([name, value]) => (
      <Fragment key={name}>
        <span className="name">{name}</span>
        {` ${brief(value).slice(0, 200)} `}
      </Fragment>
    ));
}

/** A value in full, with all that is nested in it. */
export function Detail({ value, show = text }: { value: unknown; show?: (value: unknown) => string }) {
  if (value === null || value === undefined) return <span className="muted">null</span>;
  if (typeof value !== "object" || (Array.isArray(value) && value.every((item) => typeof item !== "object")))
    return show(value);
  return (
    <dl className="detail">
      {Object.entries(value as Row).map(([name, inner]) => (
        <Fragment key={name}>
          <dt>{name}</dt>
          <dd>
            <Detail value={inner} show={show} />
          </dd>
        </Fragment>
      ))}
    </dl>
  );
}

export function Attributes({ attributes }: { attributes: Attribute[] }) {
  return (
    <ul className="attributes">
      {attributes.map(({ name, type, attributes }) => (
        <li key={name}>
          <span>{name}</span> <span className="muted">{type}</span>
          {attributes && <Attributes attributes={attributes} />}
        </li>
      ))}
    </ul>
  );
}

/** The attributes that hold values, nested ones as `a.b`. An array counts as one value. */
export function leaves(attributes: Attribute[], prefix = ""): Attribute[] {
  return attributes.flatMap(({ name, type, attributes }) =>
    attributes && !type?.endsWith("[]") ? leaves(attributes, `${prefix}${name}.`) : [{ name: prefix + name, type }],
  );
}
