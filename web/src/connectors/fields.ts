// A definition as the texts of a form, and back.

import type { Definition, Row } from "../api/types";
import { text } from "../ui/format";
import type { Fields } from "../ui/forms";
import type { Setting } from "./kinds";

/** What the server shows in place of a secret. */
const HIDDEN = "***";

export function fieldOf({ key, shape, isReading }: Setting, definition?: Definition) {
  const value = (isReading ? definition?.read : definition)?.[key] ?? "";
  if (typeof value !== "object") return value === false ? "" : text(value);
  const pairs = Object.entries(value as Row);
  return pairs.map(([name, item]) => (shape === "pairs" ? `${name}: ${text(item)}` : text(item))).join("\n");
}

function valueOf({ shape, label }: Setting, field: string) {
  const lines = field
    .split("\n")
    .map((line) => line.trim())
    .filter(Boolean);
  const pair = (line: string) => {
    const [, name, value] = /^([^:\s]+)\s*:\s*(.*)$/.exec(line) ?? [];
    if (!name) throw new Error(`${label}: write each as NAME: VALUE`);
    return [name, value] as const;
  };
  if (!lines.length) return undefined;
  if (shape === "list") return lines;
  if (shape === "pairs") return Object.fromEntries(lines.map(pair));
  if (shape === "number") return Number(field);
  if (shape === "flag") return true;
  return shape === "secret" ? field : field.trim();
}

/** What the form has no field for, or has not changed, stays as it is in `old`. */
export function definitionOf(old: Definition, settings: Setting[], fields: Fields): Definition {
  const definition = { ...old, read: { ...old.read } };
  for (const setting of settings) {
    const [before, field] = [fieldOf(setting, old), fields[setting.key]?.replaceAll("\r\n", "\n") ?? ""];
    if (field === before) continue;
    if (before.includes(HIDDEN) && field.includes(HIDDEN))
      throw new Error(`${setting.label}: to change it, write out all that is hidden as ${HIDDEN}`);
    const table: Row = setting.isReading ? definition.read : definition;
    table[setting.key] = valueOf(setting, field);
  }
  return definition;
}
