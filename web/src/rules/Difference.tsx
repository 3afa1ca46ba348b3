import { structuredPatch } from "diff";
import { useMemo } from "react";

const TONES: Partial<Record<string, string>> = { "+": "good", "-": "bad", "@": "muted" };
const PATIENCE_MS = 1000;

/** Lines in the unified format. */
export function Difference({ label, lines }: { label: string; lines: string[] }) {
  return (
    <pre className="diff" aria-label={label}>
      {lines.map((line, at) => (
        <div key={at} className={TONES[line.charAt(0)]}>
          {line}
        </div>
      ))}
    </pre>
  );
}

/** The server compares only the versions that it has, so a draft is compared here. */
export function Changes({ from, to }: { from: string; to: string }) {
  const hunks = useMemo(() => {
    const ended = (text: string) => text.replaceAll("\r\n", "\n").replace(/[^\n]$/, "$&\n");
    return structuredPatch("", "", ended(from), ended(to), "", "", { context: 2, timeout: PATIENCE_MS })?.hunks;
  }, [from, to]);
  if (!hunks?.length)
    return <p className="muted">{hunks ? "The text is the same." : "Too much has changed to show."}</p>;
  return (
    <div className="boxed">
      <Difference
        label="Changes to the text"
        lines={hunks.flatMap(({ newStart, lines }) => [`@@ Line ${newStart}`, ...lines])}
      />
    </div>
  );
}
