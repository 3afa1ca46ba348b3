// EPL's words. They are apart from the editor, which most pages need not load.

export const KEYWORDS = new Set(
  `after all and any as asc at between by case constant context copyfrom create define delete desc distinct else end
  endtimestamp escape every events exists expression first for from full group having in index inherits initiated inner
  insert into irstream is istream join key last left like limit match_recognize matched measures merge not offset on or
  order outer output partition pattern primary regexp right rstream schema select set snapshot some start starttimestamp
  table terminated then unidirectional until update values variable when where while window`.split(/\s+/),
);
const RESERVED = new Set([
  ...KEYWORDS,
  "count",
  "sum",
  "avg",
  "min",
  "max",
  "day",
  "hour",
  "minute",
  "second",
  "week",
  "month",
  "year",
]);

/** A name as EPL must have it. */
export const quoted = (name: string) =>
  /^[A-Za-z_]\w*$/.test(name) && !RESERVED.has(name.toLowerCase()) ? name : `\`${name}\``;

/** A text as an EPL literal. */
export const literal = (text: string) => `'${text.replace(/['\\]/g, "\\$&")}'`;
