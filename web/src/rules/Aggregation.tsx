// A form that writes an `insert into`: many events of one type become one of another.

import { useState } from "react";
import { useTypes } from "../api/hooks";
import { literal, quoted } from "../epl/words";
import { type Fields, Dialog, Input, Select } from "../ui/forms";
import { Note } from "../ui/layout";
import { Table, isNumeric, leaves } from "../ui/tables";

const dotted = (name: string) => name.split(".").map(quoted).join(".");

export function Aggregation({
  onDraft,
  onClose,
}: {
  onDraft: (name: string | undefined, epl: string) => void;
  onClose: () => void;
}) {
  const types = useTypes().data?.filter(({ kind }) => kind === "stream") ?? [];
  const [form, setForm] = useState<Fields>({ period: "1 min", window: "time_batch" });
  const [values, setValues] = useState<Fields>({});
  const bind = (name: string) => ({
    value: form[name] ?? "",
    onValue: (value: string) => setForm({ ...form, [name]: value }),
  });
  const [source, target] = [form.source, form.target].map((wanted) => types.find(({ name }) => name === wanted));
  const inputs = leaves(source?.attributes ?? []);
  const group = inputs.some(({ name }) => name === form.group) ? form.group : undefined;
  const suggestions = [
    "count(*)",
    ...(group ? [dotted(group)] : []),
    ...inputs.flatMap((input) =>
      (isNumeric(input) ? ["avg", "sum", "min", "max", "last"] : ["last"]).map(
        (call) => `${call}(${dotted(input.name)})`,
      ),
    ),
  ];
  const valueOf = (name: string) => values[name] ?? (name === group ? quoted(name) : "");
  const columns = (target?.attributes ?? [])
    .filter(({ name }) => valueOf(name).trim())
    .map(({ name }) => `${valueOf(name)} as ${quoted(name)}`);
  const lines = source &&
    target && [
      `@name(${literal(form.name ?? "")})`,
      `insert into ${quoted(target.name)}`,
      `select ${columns.join(",\n    ")}`,
      `from ${quoted(source.name)}${form.filter ? `(${form.filter})` : ""}#${form.window}(${form.period})`,
      group && `group by ${dotted(group)}`,
      `having ${form.having || "count(*) > 0"};\n`,
    ];
  const epl = lines?.filter(Boolean).join("\n") ?? "";
  const names = types.map(({ name }) => name);
  return (
    <Dialog
      title="New aggregation rule"
      verb="Open in the editor"
      act={() => onDraft(form.name, epl)}
      onClose={onClose}
      disabled={!columns.length}
      className="wide"
    >
      {types.length < 2 && (
        <Note tone="info">A rule needs a type to read and a type to give. Create them under Events first.</Note>
      )}
      <div className="row">
        <Input label="Name" {...bind("name")} required />
        <Select label="From events of" none="Choose…" options={names} {...bind("source")} required />
        <Select
          label="Into events of"
          none="Choose…"
          options={names.filter((name) => name !== form.source)}
          {...bind("target")}
          required
        />
      </div>
      <div className="row">
        <Select label="For each" none="(all together)" options={inputs.map(({ name }) => name)} {...bind("group")} />
        <Select
          label="Window"
          options={{ time_batch: "Once in each period", time: "Sliding over the period" }}
          {...bind("window")}
        />
        <Input label="Period" {...bind("period")} required />
      </div>
      <div className="row">
        <Input label="Only events where" className="mono" placeholder="speed > 0" {...bind("filter")} />
        <Input label="Only results where" className="mono" placeholder="count(*) > 0" {...bind("having")} />
      </div>
      {target && (
        <div className="boxed">
          <Table
            rows={target.attributes}
            columns={[
              [`Attribute of ${target.name}`, ({ name }) => name],
              ["Type", ({ type }) => type, "muted"],
              [
                "Value",
                ({ name }) => (
                  <input
                    className="mono cell"
                    aria-label={`Value of ${name}`}
                    list="aggregates"
                    placeholder="null"
                    value={valueOf(name)}
                    onChange={({ target }) => setValues({ ...values, [name]: target.value })}
                  />
                ),
                "rest",
              ],
            ]}
          />
        </div>
      )}
      <datalist id="aggregates">
        {suggestions.map((value) => (
          <option key={value} value={value} />
        ))}
      </datalist>
      {columns.length > 0 && <pre className="boxed padded">{epl}</pre>}
    </Dialog>
  );
}
