// The form for a source or a sink, made from the settings of its kind.

import { useMutation } from "@tanstack/react-query";
import { useState } from "react";
import { path, request } from "../api/client";
import { useAll, useStatements, useTypes } from "../api/hooks";
import type { Connector, Definition, Direction } from "../api/types";
import { sentence } from "../ui/format";
import { type Fields, Check, Dialog, Input, Select, TextArea, fieldsOf } from "../ui/forms";
import { Failure, Note } from "../ui/layout";
import { definitionOf, fieldOf } from "./fields";
import { KINDS, type Setting, kindLabel, settingsOf } from "./kinds";

/** Without a definition, it tries the connector's own. */
export const testConnection = (name: string, body?: Definition) =>
  request<{ detail: string }>("POST", path`/connectors/${name}/test`, { body });

export const Tested = ({ test: { data, error } }: { test: { data?: { detail: string }; error: Error | null } }) =>
  data ? <Note tone="good">{sentence(data.detail)}</Note> : <Failure error={error} />;

function Control({
  setting: { key, label, example, shape, options, need },
  value,
}: {
  setting: Setting;
  value: string;
}) {
  const props = { name: key, label, defaultValue: value, required: need === "required" };
  if (shape === "flag")
    return (
      <Check name={key} value="true" defaultChecked={value !== ""}>
        {label}
      </Check>
    );
  if (options) return <Select {...props} none={example} options={[...new Set([...options, value])].filter(Boolean)} />;
  if (shape === "secret") return <Input {...props} type="password" autoComplete="new-password" />;
  if (shape === "number") return <Input {...props} type="number" min={0} placeholder={example} />;
  return shape ? (
    <TextArea {...props} placeholder={example} />
  ) : (
    <Input {...props} placeholder={example} title={example} />
  );
}

type Props = { direction: Direction; old?: Connector; onDone?: (name: string) => void; onClose: () => void };

/** Without `old`, it adds one. */
export function EditConnector({ direction, old, onDone, onClose }: Props) {
  const [kind, setKind] = useState(old?.definition.kind ?? "mqtt");
  const others = useAll<Connector>("/connectors").data;
  const types = useTypes().data?.filter(({ kind }) => kind === "stream") ?? [];
  const statements = useStatements().data?.filter(({ named, columns }) => named && columns) ?? [];
  const settings = settingsOf(
    kind,
    direction,
    types.map(({ name }) => name),
    statements.map(({ module, name }) => `${module}/${name}`),
  );
  const read = ({ name = old?.name ?? "", ...fields }: Fields) => {
    if (!old && others?.some((other) => other.name === name)) throw new Error(`there is a connector ${name} already`);
    return [name, definitionOf(old?.definition ?? { direction, kind }, settings, fields)] as const;
  };
  const test = useMutation({ mutationFn: (fields: Fields) => testConnection(...read(fields)) });
  const save = async (fields: Fields) => {
    const [name, body] = read(fields);
    await request("PUT", path`/connectors/${name}`, { body });
    onDone?.(name);
  };
  const controls = (isRare: boolean) =>
    settings
      .filter(({ need }) => (need === "rare") === isRare)
      .map((one) => <Control key={`${kind} ${one.key}`} setting={one} value={fieldOf(one, old?.definition)} />);
  const kinds = old ? [kind] : Object.keys(KINDS).filter((kind) => KINDS[kind]?.[direction]);
  const tester = (
    <button
      type="button"
      disabled={test.isPending}
      onClick={({ currentTarget: { form } }) => form?.reportValidity() && test.mutate(fieldsOf(form))}
    >
      {test.isPending ? "Testing…" : "Test the connection"}
    </button>
  );
  return (
    <Dialog
      title={old ? `Edit ${old.name}` : `New ${direction}`}
      verb="Save"
      act={save}
      extra={tester}
      onClose={onClose}
      className="wide"
    >
      <div className="stack connector-form" onChange={test.reset}>
        <div className="settings">
          <Input label="Name" name="name" defaultValue={old?.name} disabled={Boolean(old)} required />
          <Select
            label="Kind"
            options={Object.fromEntries(kinds.map((kind) => [kind, kindLabel(kind)]))}
            value={kind}
            onValue={setKind}
            disabled={Boolean(old)}
          />
        </div>
        <div className="settings">{controls(false)}</div>
        <details>
          <summary>More settings</summary>
          <div className="settings">{controls(true)}</div>
        </details>
      </div>
      <Tested test={test} />
    </Dialog>
  );
}
