// Columns of a new type that would be text although they look like numbers. One bad value is enough for that.

import type { Preview } from "../api/types";
import { counted } from "../ui/format";
import { Check } from "../ui/forms";
import { Note } from "../ui/layout";

/** `odd` are its values among the `seen` that are no numbers. */
export type Doubt = { type: string; column: string; seen: number; odd: string[] };

const NUMBER = /^-?\d+([.,]\d+)?(e[-+]?\d+)?$/i;
/** Such as `007` and `+4930123`, which are text on purpose. */
const IDENTIFIER = /^[0+]\d+$/;

export const doubtKey = ({ type, column }: Doubt) => `${type}.${column}`;

/** A preview has only the first records, so these are judged by them. */
export function doubtsOf({ types, events }: Preview): Doubt[] {
  return types.flatMap(({ name: type, attributes }) =>
    attributes
      .filter(({ type }) => type === "string")
      .flatMap(({ name: column }) => {
        const values = events
          .map((event) => event.type === type && event.row[column])
          .filter((value): value is string => typeof value === "string" && value !== "");
        const odd = values.filter((value) => !NUMBER.test(value));
        const isDoubtful = 2 * odd.length < values.length && !values.some((value) => IDENTIFIER.test(value));
        return isDoubtful ? [{ type, column, seen: values.length, odd }] : [];
      }),
  );
}

type Props = { doubt: Doubt; isNumber: boolean; onChange: (isNumber: boolean) => void };

export function DoubtNote({ doubt: { column, seen, odd }, isNumber, onChange }: Props) {
  const examples = [...new Set(odd)].slice(0, 3).map((value) => `“${value.slice(0, 40)}”`);
  return (
    <Note tone={isNumber ? "info" : "warn"}>
      <div>
        <b>{column}</b>{" "}
        {odd.length
          ? `has numbers, but also ${examples.join(", ")}`
          : `begins with ${counted(seen, "number")}, but not all of it is written as numbers`}
        {isNumber ? "." : ", so it is read as text."}
      </div>
      <Check checked={isNumber} onValue={onChange}>
        Make {column} a number, and reject the records that do not fit
      </Check>
    </Note>
  );
}
