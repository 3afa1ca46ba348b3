// The modules' variables as a form. Setting one takes effect at once, and no statement loses its state.

import { useState } from "react";
import { request } from "../api/client";
import { useAction, useEpl, useMe } from "../api/hooks";
import type { Module } from "../api/types";
import { literal } from "../epl/words";
import { text, words } from "../ui/format";
import { Form } from "../ui/forms";
import { Empty, Failure, Loaded, Panel } from "../ui/layout";

type Variable = { name: string; type: string; initial?: string; comment: string };

/** Each with the comment above it. One that a rule assigns is state, not a threshold. */
function variablesOf(epl: string, everything: string): Variable[] {
  const pattern =
    /((?:^[ \t]*\/\/.*\r?\n)*)^[ \t]*(?:@\w+\s+)*create\s+variable\s+(\w+(?:\[\])?)\s+(\w+)(?:\s*=\s*([^;]*))?/gim;
  return [...epl.matchAll(pattern)]
    .map(([, comment = "", type = "", name = "", initial]) => ({
      name,
      type: type.toLowerCase(),
      initial,
      comment: comment.replace(/\s*\/\/\s*/g, " ").trim(),
    }))
    .filter(({ name }) => !new RegExp(`\\bset\\s+([^;]*,\\s*)?${name}\\s*=`, "i").test(everything));
}

/** What is typed, as EPL. Only a value of the variable's type gets through. */
function valueOf({ type }: Pick<Variable, "type">, typed: string): string {
  if (!typed.trim()) return "null";
  if (type.endsWith("[]"))
    return `{${typed
      .split(",")
      .map((item) => valueOf({ type: type.slice(0, -2) }, item.trim()))
      .join(", ")}}`;
  if (type === "string") return literal(typed);
  const isFlag = type.startsWith("bool");
  if ((isFlag ? /^(true|false)$/ : /^-?\d+(\.\d+)?$/).test(typed.trim())) return typed;
  throw new Error(isFlag ? "write true or false" : "write a number, such as 80 or 0.5");
}

function Threshold({ variable, value, onSet }: { variable: Variable; value: unknown; onSet: () => Promise<unknown> }) {
  const { name, type, initial, comment } = variable;
  const [typed, setTyped] = useState<string>();
  const present = Array.isArray(value) ? value.join(", ") : text(value);
  const save = useAction(async () => {
    await request("POST", "/query", { body: `set ${name} = ${valueOf(variable, typed ?? present)}` });
    await onSet();
    setTyped(undefined);
  });
  const isEdited = typed !== undefined && typed !== present;
  return (
    <Form className="threshold" onSubmit={() => save.mutate()}>
      <label htmlFor={name} title={name}>
        {words(name)}
      </label>
      <input
        id={name}
        value={typed ?? present}
        placeholder={type.endsWith("[]") ? "a, b, …" : "null"}
        title={initial && `Declared as ${initial}`}
        disabled={!useMe().has("author")}
        required={initial !== undefined}
        onChange={({ target }) => setTyped(target.value)}
      />
      <button className="primary" hidden={!isEdited} disabled={save.isPending}>
        Set
      </button>
      {comment && <small>{comment}</small>}
      <Failure error={save.error} />
    </Form>
  );
}

function Group({ module, variables }: { module: string; variables: Variable[] }) {
  const values = useEpl(`select ${variables.map(({ name }) => name).join(", ")}`, { everyMs: 5000 });
  return (
    <Panel title={module} className="fit">
      <Loaded from={values}>
        {([row]) =>
          variables.map((variable) => (
            <Threshold key={variable.name} variable={variable} value={row?.[variable.name]} onSet={values.refetch} />
          ))
        }
      </Loaded>
    </Panel>
  );
}

export function Thresholds({ modules }: { modules: Module[] }) {
  const everything = modules.map(({ epl }) => epl.replace(/\/\/.*/g, "")).join(";");
  const groups = modules
    .map(({ name, epl }) => ({ module: name, variables: variablesOf(epl, everything) }))
    .filter(({ variables }) => variables.length);
  if (!groups.length)
    return (
      <Panel>
        <Empty title="No thresholds">
          Each <code>create variable</code> of a module appears here, to be changed without a deploy.
        </Empty>
      </Panel>
    );
  return (
    <div className="thresholds">
      {groups.map((group) => (
        <Group key={group.module} {...group} />
      ))}
    </div>
  );
}
