// A file on its way in: how it is read, a preview of that, and then what became of it.

import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { type ReactNode, useState } from "react";
import { path, request, upload, url } from "../api/client";
import { useAction, useTypes } from "../api/hooks";
import type { Preview, Published } from "../api/types";
import { counted, dateTime, number } from "../ui/format";
import { type Fields, FileDrop, Input, Select } from "../ui/forms";
import { Badge, Failure, Loaded, Note, Page, Panel } from "../ui/layout";
import { useSettled } from "../ui/store";
import { type Column, Summary, Table, columnsOf, leaves } from "../ui/tables";
import { DoubtNote, doubtKey, doubtsOf } from "./Doubts";
import { Outcome } from "./Outcome";
import { OPTIONS } from "./options";

const plain = (name: string) => name.toLowerCase().replace(/[^\p{L}\p{N}]/gu, "");

/** `id` tells this choice of a file from others, so that sending it again after a broken connection adds nothing twice. */
function Importer({ file, id, picker }: { file: File; id: string; picker: ReactNode }) {
  const types = useTypes().data?.filter(({ kind }) => kind === "stream") ?? [];
  const stem = file.name.replace(/\..*/, "").replace(/\W/g, "_");
  const [form, setForm] = useState<Fields>({
    name: stem,
    target: types.find(({ name }) => plain(name) === plain(stem))?.name,
  });
  const [map, setMap] = useState<Fields>({});
  const [numbers, setNumbers] = useState<Partial<Record<string, boolean>>>({});
  const [sent, setSent] = useState(0);
  const bind = (name: string) => ({
    value: form[name] ?? "",
    onValue: (value: string) => setForm({ ...form, [name]: value }),
  });
  const { name, target, ...options } = form;
  const type = types.find(({ name }) => name === target);
  const attributes = leaves(type?.attributes ?? []);
  const mapped = attributes.flatMap(({ name }) => (map[name] ? [`${name}=${map[name]}`] : []));
  const params = { ...options, type: target || name, map: mapped };
  const settled = useSettled(JSON.stringify(params));

  const preview = useQuery({
    queryKey: ["preview", id, settled],
    queryFn: () => request<Preview>("POST", "/events/preview", { params: JSON.parse(settled) as Fields, body: file }),
    placeholderData: keepPreviousData,
    staleTime: Infinity,
  });
  const columns = leaves(preview.data?.types.flatMap(({ attributes }) => attributes) ?? []).map(({ name }) => name);
  const isCurrent = settled === JSON.stringify(params) && !preview.isFetching;

  const isNew = (name: string) => !types.some((type) => type.name === name);
  const doubts = preview.data ? doubtsOf(preview.data).filter(({ type }) => isNew(type)) : [];

  const send = useAction(async () => {
    for (const { name, epl, attributes } of preview.data?.types.filter(({ name }) => isNew(name)) ?? []) {
      const chosen = doubts
        .filter((doubt) => doubt.type === name && numbers[doubtKey(doubt)])
        .map(({ column }) => column);
      const retyped = attributes.map((one) => (chosen.includes(one.name) ? { ...one, type: "double" } : one));
      await request("PUT", path`/types/${name}`, { body: chosen.length ? { attributes: retyped } : epl });
    }
    const key = `${id}-${[...settled].reduce((sum, letter) => (sum * 31 + letter.charCodeAt(0)) | 0, 0)}`;
    return upload<Published>("POST", url("/events", params), file, key, setSent);
  });

  const readable = preview.data ? preview.data.records - preview.data.unreadable : 0;
  return (
    <>
      <Panel title="How to read it" className="side">
        <div className="stack padded">
          {picker}
          <Select
            label="Type"
            none="A new type, as the file implies"
            options={types.map(({ name }) => name)}
            {...bind("target")}
          />
          {!target && <Input label="Name of the new type" {...bind("name")} />}
          <Select
            label="Time column"
            none="Find it by itself"
            options={{
              ...Object.fromEntries(columns.map((name) => [name, name])),
              "@arrival": "None: the time of arrival",
            }}
            {...bind("time")}
          />
          {type && (
            <details open>
              <summary>Columns</summary>
              <div className="row">
                {attributes.map(({ name }) => (
                  <Select
                    key={name}
                    label={name}
                    none={columns.some((column) => plain(column) === plain(name)) ? "(by its name)" : "(no column)"}
                    options={[...new Set(columns)]}
                    value={map[name] ?? ""}
                    onValue={(column) => setMap({ ...map, [name]: column })}
                  />
                ))}
              </div>
            </details>
          )}
          <details>
            <summary>Times, separator, encoding and sheet</summary>
            <div className="row">
              {Object.entries(OPTIONS).map(([name, [label, example]]) => (
                <Input key={name} label={label} placeholder={example} title={example} {...bind(name)} />
              ))}
            </div>
          </details>
        </div>
      </Panel>
      <div className="column">
        {!send.isIdle && <Outcome send={send} sent={sent} type={params.type} />}
        <Panel
          label="Preview"
          title={
            <>
              <h2>Preview</h2>
              {preview.data && (
                <>
                  <Badge>{preview.data.format}</Badge>
                  <span className="muted">{counted(preview.data.records, "record")}</span>
                </>
              )}
              {Boolean(preview.data?.unreadable) && (
                <Badge tone="bad">{number(preview.data?.unreadable ?? 0)} unreadable</Badge>
              )}
            </>
          }
          actions={
            <button
              className="primary"
              disabled={!readable || !isCurrent || send.isPending}
              onClick={() => send.mutate()}
            >
              Import {counted(readable, "event")}
            </button>
          }
        >
          {preview.error ? (
            <Failure error={preview.error} />
          ) : (
            <Loaded from={preview}>
              {({ events, errors, warnings, types: implied }) => (
                <>
                  {errors.length > 0 && <Note tone="bad">{errors.slice(0, 5).join("\n")}</Note>}
                  {warnings.length > 0 && <Note tone="warn">{warnings.join("\n")}</Note>}
                  {doubts.map((doubt) => (
                    <DoubtNote
                      key={doubtKey(doubt)}
                      doubt={doubt}
                      isNumber={numbers[doubtKey(doubt)] ?? false}
                      onChange={(isNumber) => setNumbers({ ...numbers, [doubtKey(doubt)]: isNumber })}
                    />
                  ))}
                  <Table
                    rows={events}
                    columns={[
                      ["Event time", ({ time }) => (time ? dateTime(time) : "on arrival"), "muted"],
                      ...(implied.length === 1 && implied[0]?.name === params.type
                        ? columnsOf<Preview["events"][number]>((type ?? implied[0])?.attributes ?? [], ({ row }) => row)
                        : [
                            [
                              "Event",
                              ({ type, row }) => (
                                <>
                                  {type} <Summary row={row} />
                                </>
                              ),
                              "rest",
                            ] satisfies Column<Preview["events"][number]>,
                          ]),
                    ]}
                  />
                </>
              )}
            </Loaded>
          )}
        </Panel>
      </div>
    </>
  );
}

export default function Import() {
  const [chosen, setChosen] = useState<{ file: File; id: string }>();
  const types = useTypes();
  const picker = (
    <FileDrop
      label="File"
      onFiles={([file]) => file && setChosen({ file, id: crypto.getRandomValues(new Uint32Array(3)).join("-") })}
    >
      <strong>{chosen?.file.name ?? "Drop a file here, or click to choose one"}</strong>
      <small>
        {chosen
          ? "Drop another to replace it"
          : "CSV, Excel, JSON, XML, GeoJSON or GTFS-Realtime, packed or not. You see how it is read before anything is stored."}
      </small>
    </FileDrop>
  );
  return (
    <Page title="Import">
      {chosen ? <Loaded from={types}>{() => <Importer key={chosen.id} {...chosen} picker={picker} />}</Loaded> : picker}
    </Page>
  );
}
