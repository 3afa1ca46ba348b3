// Which columns tell the rows of a grouped statement apart.

import type { Statement } from "../api/types";
import { isNumeric } from "../ui/tables";

/** Without comments and texts, and with all that is in parentheses as one word. */
function outline(epl: string): string {
  const plain = epl.replace(/'(\\.|[^'\\])*'|"(\\.|[^"\\])*"|\/\/.*|\/\*[^]*?\*\//g, " ").replaceAll("`", "");
  const closed = plain.replace(/\s*\(([^()]*)\)/g, (_, inner: string) => `[${inner.replace(/[\s,]/g, "")}]`);
  return closed === plain ? plain : outline(closed);
}

/** The selected columns that are in its `group by`. */
export function keysOf({ inside, columns }: Statement): string[] {
  const names = columns?.map(({ name }) => name) ?? [];
  if (!inside) {
    // The text of a shared statement is its authors' alone. A name with figures beside it is taken for a key.
    const [first, ...rest] = columns ?? [];
    return first?.type === "string" && rest.length && rest.every(isNumeric) ? [first.name] : [];
  }
  const epl = outline(inside.epl);
  const terms = /\bgroup\s+by\s(.*?)(\b(having|output|order|limit)\b|;|$)/is.exec(epl)?.[1]?.split(",") ?? [];
  const aliases = new Map([...epl.matchAll(/([^\s,]+)\s+as\s+(\w+)/gi)].map(([, term, name]) => [term, name]));
  return terms.flatMap((term) => {
    const words = term.trim().split(/\s+/);
    const candidates = [aliases.get(words.at(-1)), term.trim(), term.trim().split(".").at(-1)];
    return candidates.find((name) => name && names.includes(name)) ?? [];
  });
}
