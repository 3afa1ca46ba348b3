// EPL's colours.

import { HighlightStyle, StreamLanguage, syntaxHighlighting } from "@codemirror/language";
import { tags } from "@lezer/highlight";
import { KEYWORDS } from "./words";

const UNITS = /^(msec|milliseconds?|sec|seconds?|min|minutes?|hours?|days?|weeks?|months?|years?)$/;
const TYPES = /^(string|boolean|byte|short|int|integer|long|float|double|decimal|timestamp|object|map)$/;

const language = StreamLanguage.define({
  startState: () => ({ inComment: false, last: "" }),
  languageData: { commentTokens: { line: "//", block: { open: "/*", close: "*/" } } },
  token(stream, state) {
    if (state.inComment || stream.match("/*")) {
      state.inComment = !stream.match(/.*?\*\//);
      if (state.inComment) stream.skipToEnd();
      return "comment";
    }
    if (stream.eatSpace()) return null;
    if (stream.match(/\/\/.*/)) return "comment";
    const last = state.last;
    state.last = "";
    if (stream.match(/'(\\.|[^'\\])*'?|"(\\.|[^"\\])*"?/)) return "string";
    if (stream.match(/[@#]\w+/)) return "meta";
    if (stream.match(/\d[\w.]*/)) return (state.last = "number");
    if (!stream.match(/`[^`]*`|[\p{L}_$][\p{L}\d_$]*/u)) {
      state.last = stream.next() ?? "";
      return null;
    }
    const word = stream.current().toLowerCase();
    if (last === ".") return null;
    if (/^(true|false|null)$/.test(word) || (last === "number" && UNITS.test(word))) return "number";
    if (KEYWORDS.has(word)) return "keyword";
    return TYPES.test(word) || /^[A-Z]/.test(stream.current()) ? "typeName" : null;
  },
});

const colours = HighlightStyle.define([
  { tag: tags.keyword, color: "var(--info)" },
  { tag: tags.typeName, color: "var(--accent)" },
  { tag: tags.string, color: "var(--good)" },
  { tag: tags.number, color: "var(--warn)" },
  { tag: tags.meta, color: "var(--freight)" },
  { tag: tags.comment, color: "var(--muted)" },
]);

export const epl = [language, syntaxHighlighting(colours)];
