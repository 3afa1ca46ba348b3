import { useQuery } from "@tanstack/react-query";
import type { Params } from "../api/client";
import type { Deployed } from "../api/types";
import { counted } from "../ui/format";
import { Dialog, Input } from "../ui/forms";
import { Badge, Loaded, Note } from "../ui/layout";
import { Table } from "../ui/tables";
import type { Tone } from "../ui/theme";
import { Changes } from "./Difference";

const OUTCOMES: Partial<Record<string, Tone>> = {
  kept: "good",
  added: "info",
  partly_kept: "warn",
  starts_empty: "bad",
  removed: "bad",
};

type Props = {
  title: string;
  verb: "Deploy" | "Roll back";
  /** The live text, and the one that is to replace it. */
  from: string;
  to: string;
  send: (params: Params) => Promise<Deployed>;
  onDone?: () => unknown;
  onClose: () => void;
};

/** Shows what a change would do to the text and to each statement's state, before it is made. */
export function DeployDialog({ title, verb, from, to, send, onDone, onClose }: Props) {
  const plan = useQuery({ queryKey: ["plan", title], queryFn: () => send({ dry_run: true }), gcTime: 0 });
  return (
    <Dialog
      title={title}
      verb={verb}
      act={(fields) => send(fields).then(onDone)}
      onClose={onClose}
      disabled={!plan.data}
      className="wide"
    >
      <Changes from={from} to={to} />
      <Loaded from={plan}>
        {({ statements, warnings }) => {
          const changed = statements.filter(({ outcome }) => outcome !== "unchanged");
          return (
            <>
              {changed.length > 0 && (
                <div className="boxed">
                  <Table
                    rows={changed}
                    columns={[
                      ["Statement", ({ module, name }) => `${module}/${name}`],
                      ["State", ({ outcome }) => <Badge tone={OUTCOMES[outcome]}>{outcome.replace("_", " ")}</Badge>],
                      ["Why", ({ detail }) => detail, "wrap"],
                      ["Subscribers", ({ subscribers }) => subscribers, "number"],
                    ]}
                  />
                </div>
              )}
              {changed.length < statements.length && (
                <p className="muted">
                  Unchanged, with all state kept: {counted(statements.length - changed.length, "statement")}.
                </p>
              )}
              {warnings.map(({ span, detail }, at) => (
                <Note key={at} tone="warn">
                  Line {span.line}: {detail}
                </Note>
              ))}
            </>
          );
        }}
      </Loaded>
      {verb === "Deploy" && <Input label="Comment" name="comment" placeholder="Why this change?" />}
    </Dialog>
  );
}
