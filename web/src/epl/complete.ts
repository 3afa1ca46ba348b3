// Completion: the server's types and their properties, and the functions and windows that the manual lists.

import type { Completion, CompletionContext, CompletionResult } from "@codemirror/autocomplete";
import { syntaxTree } from "@codemirror/language";
import aggregates from "../../../docs/epl/aggregates.md?raw";
import functions from "../../../docs/epl/functions.md?raw";
import windows from "../../../docs/epl/windows.md?raw";
import type { Attribute, EventType } from "../api/types";
import { KEYWORDS, quoted } from "./words";

/** What the tables of a page write as code. In a row's first cell it is a signature, which the next cell explains. */
function listed(page: string, pattern: RegExp): Completion[] {
  const found = new Map<string, Completion>();
  for (const [, first = "", rest = ""] of page.matchAll(/^\| (.*?) \| (.*) \|$/gm)) {
    const explains = first.startsWith("`");
    for (const [, label = "", detail] of (explains ? first : rest).matchAll(pattern)) {
      const info = explains ? rest.split(" | ")[0]?.replace(/`|\]\(.*?\)|\[(?=[a-z ]+\]\()/g, "") : undefined;
      if (!found.has(label) && !KEYWORDS.has(label)) found.set(label, { label, detail, info, type: "function" });
    }
  }
  return [...found.values()];
}

const FUNCTIONS = listed(aggregates + functions, /`([a-z]\w{2,})(\([^`]*\))?`/g);
const WINDOWS = listed(windows, /`#(\w+)(\([^`]*\))?`/g);
const WORDS = [...KEYWORDS].map((label): Completion => ({ label, type: "keyword", boost: -1 }));

const property = ({ name, type }: Attribute): Completion => ({
  label: name,
  apply: quoted(name),
  detail: type,
  type: "property",
  boost: 2,
});

/** The types that the text itself declares, which the server does not know before a deploy. */
function declared(text: string) {
  return [...text.matchAll(/create\s+(?:schema|table)\s+(\w+)\s*(?:as\s*)?\(([^;]*)\)/gi)].map(
    ([, name = "", columns = ""]) => ({
      name,
      kind: "declared here",
      attributes: [...columns.matchAll(/(?:^|,)\s*(\w+)\s+([\w[\]]+)/g)].map(([, name = "", type]): Attribute => ({
        name,
        type,
      })),
    }),
  );
}

export function complete(context: CompletionContext, known: EventType[]): CompletionResult | null {
  const typed = context.matchBefore(/#\w*|[\w.]*/);
  if (!typed || (!typed.text && !context.explicit) || /^\d/.test(typed.text)) return null;
  if (/comment|string/.test(syntaxTree(context.state).resolveInner(context.pos, -1).name)) return null;
  const offer = (options: Completion[]) => ({
    from: context.pos - (/\w*$/.exec(typed.text)?.[0].length ?? 0),
    options: [...new Map(options.map((option) => [option.label, option])).values()],
    validFor: /^\w*$/,
  });
  if (typed.text.startsWith("#")) return offer(WINDOWS);

  const text = context.state.doc.toString();
  const statement = text.slice(text.lastIndexOf(";", context.pos - 1) + 1, `${text};`.indexOf(";", context.pos));
  const types = [...known, ...declared(text).filter(({ name }) => !known.some((type) => type.name === name))];
  const named = new Set(statement.match(/\w+/g));
  const used = types.filter(({ name }) => named.has(name));
  const attributes = used.flatMap((type) => type.attributes);

  const [head, ...steps] = typed.text.split(".").slice(0, -1);
  if (head !== undefined) {
    const isAlias = ({ name }: { name: string }) =>
      name === head ||
      new RegExp(`\\b${head}\\s*=\\s*${name}\\b|\\b${name}(\\([^)]*\\)|#\\w+)*\\s+(as\\s+)?${head}\\b`).test(statement);
    const within = (outer: Attribute[] | undefined, step: string) =>
      outer?.find(({ name }) => name === step)?.attributes;
    const inner = steps.reduce(within, used.find(isAlias)?.attributes ?? within(attributes, head));
    return offer(inner?.map(property) ?? FUNCTIONS);
  }
  const typeNames = types.map(({ name, kind }): Completion => ({
    label: name,
    apply: quoted(name),
    detail: kind,
    type: "class",
    boost: 1,
  }));
  if (/\b(from|into|join)\s+\w*$/i.test(text.slice(Math.max(0, context.pos - 80), context.pos))) {
    return offer([...typeNames, { label: "pattern", type: "keyword" }]);
  }
  const variables = [...text.matchAll(/\bvariable\s+\S+\s+(\w+)/g)].map(([, label = ""]) => ({
    label,
    type: "variable",
  }));
  return offer([...WORDS, ...FUNCTIONS, ...typeNames, ...variables, ...attributes.map(property)]);
}
