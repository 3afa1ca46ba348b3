import { useState } from "react";
import { request } from "../api/client";
import { useMe, useStatements } from "../api/hooks";
import type { Subscription } from "../api/types";
import { Editor } from "../epl/Editor";
import { type Fields, Dialog, Input, Select } from "../ui/forms";
import { Switch } from "../ui/layout";

export const DELIVERIES = { inbox: "Inbox", queue: "Queue", webhook: "Webhook", email: "E-mail" };

export function Subscribe({ onDone, onClose }: { onDone: (subscription: Subscription) => void; onClose: () => void }) {
  const me = useMe();
  const statements = useStatements().data?.filter(({ named, columns }) => named && columns) ?? [];
  const [source, setSource] = useState<"statement" | "query">("statement");
  const [kind, setKind] = useState<keyof typeof DELIVERIES>("inbox");
  const [epl, setEpl] = useState("");
  const subscribe = async ({ name, statement, url, to }: Fields) => {
    const body = {
      name: name || undefined,
      delivery: { kind, url, to },
      ...(source === "query" ? { epl } : { statement }),
    };
    onDone(await request("POST", "/subscriptions", { body }));
  };
  return (
    <Dialog title="New subscription" verb="Subscribe" act={subscribe} onClose={onClose} className="wide">
      <Switch
        label="Source"
        options={{ statement: "A deployed statement", query: "A query of my own" }}
        value={source}
        onChange={setSource}
      />
      {source === "statement" ? (
        <Select
          label="Statement"
          name="statement"
          hint="Those with a @name."
          options={statements.map(({ module, name }) => `${module}/${name}`)}
          required
        />
      ) : (
        <div className="boxed">
          <Editor label="Query" value={epl} onChange={setEpl} hint="select * from Position(speed > 25)" />
        </div>
      )}
      <Input label="Name" name="name" hint="Shown in the inbox, and as the subject of mails." />
      <Switch label="Delivery" options={DELIVERIES} value={kind} onChange={setKind} />
      {kind === "inbox" && <small>Rows arrive in your inbox here.</small>}
      {kind === "queue" && <small>Rows wait on the server until a program fetches and acknowledges them.</small>}
      {kind === "webhook" && <Input label="URL" name="url" type="url" placeholder="https://" required />}
      {kind === "email" && <Input label="To" name="to" type="email" defaultValue={me.email ?? ""} required />}
    </Dialog>
  );
}
