// One module: its text, checked by the server as it is typed, and the tools around it.

import { useQuery } from "@tanstack/react-query";
import { useLocation } from "wouter";
import { Problem, path, request } from "../api/client";
import { cache, useAction, useMe, useStatements } from "../api/hooks";
import type { Deployed, Module, Statement } from "../api/types";
import { Editor } from "../epl/Editor";
import { counted } from "../ui/format";
import { Confirm, Opener } from "../ui/forms";
import { Badge, Failure, Note, Panel, Switch } from "../ui/layout";
import { useSettled, useStored, useUrl } from "../ui/store";
import { Backtesting } from "./Backtest";
import { DeployDialog } from "./Deploy";
import { Matches, Statements } from "./Running";
import { TypesAtHand } from "../epl/TypesAtHand";
import { Versions } from "./Versions";

/** An edit that has not been deployed, and the version that it started from. */
export type Draft = { epl: string; base: number };
export const draftKey = (user: string, module: string) => `draft:${user}:${module}`;

/** Those that do something. One without a name is told by its line and its text, if it is deployed. */
function traceable(names: string[], deployed: Statement[]) {
  const entry = (name: string): [string, string][] => {
    const { named, inside } = deployed.find((one) => one.name === name) ?? {};
    if (named || !inside) return [[name, name]];
    const text = inside.epl.replace(/\s+/g, " ").slice(0, 60);
    return /^create /i.test(text) ? [] : [[name, `Line ${inside.span.line}: ${text}`]];
  };
  return Object.fromEntries(names.flatMap(entry));
}

const TOOLS = {
  matches: "Matches",
  statements: "Statements",
  backtest: "Back-test",
  trace: "Trace",
  versions: "Versions",
};
const HINT = "@name('speeding') select * from Position(speed > 25);";

export function Workbench({ name, module }: { name: string; module?: Module }) {
  const [me, [, go], [{ tool = "matches", line }, setUrl]] = [useMe(), useLocation(), useUrl()];
  const [draft, setDraft] = useStored<Draft | undefined>(draftKey(me.name, name), undefined, sessionStorage);
  const [route, version, isAuthor] = [path`/modules/${name}`, module?.version ?? 0, me.has("author")];
  const epl = draft?.epl ?? module?.epl ?? "";
  const statements = useStatements(3000).data?.filter((statement) => statement.module === name) ?? [];

  const settled = useSettled(epl);
  const check = useQuery({
    queryKey: ["check", name, version, settled],
    queryFn: ({ signal }) => request<Deployed>("PUT", route, { params: { dry_run: true }, body: settled, signal }),
    enabled: isAuthor && draft !== undefined && settled === epl && epl.trim() !== "",
    gcTime: 0,
  });
  const [checked, error] = settled === epl && draft ? [check.data, check.error] : [];
  const pause = useAction(() => request("POST", `${route}/${module?.paused ? "resume" : "pause"}`));
  const errorLine = error instanceof Problem ? error.details.span?.line : undefined;

  const title = (
    <>
      <h2>{name}</h2>
      {module && <Badge>version {version}</Badge>}
      {module?.from_folder && <Badge tone="info">from a pack or the rules folder</Badge>}
      {draft && <Badge tone="warn">draft</Badge>}
      {checked && (
        <Badge tone={checked.warnings.length ? "warn" : "good"}>
          {checked.warnings.length ? counted(checked.warnings.length, "warning") : "compiles"}
        </Badge>
      )}
    </>
  );
  const actions = isAuthor && (
    <>
      {draft && (
        <Confirm verb="Discard" what="the draft" act={() => setDraft(undefined)}>
          Your changes since the last deploy are lost.
        </Confirm>
      )}
      {module && !draft && (
        <>
          <button onClick={() => pause.mutate()}>{module.paused ? "Resume" : "Pause"}</button>
          <Confirm verb="Remove" what={name} act={() => request("DELETE", route).then(() => go("/rules"))}>
            Its windows, tables and timers are lost. Its versions stay.
          </Confirm>
        </>
      )}
      <Opener label="Deploy…" className="primary" disabled={!draft}>
        {(close) => (
          <DeployDialog
            title={`Deploy ${name}`}
            verb="Deploy"
            from={module?.epl ?? ""}
            to={epl}
            send={(params) => request("PUT", route, { params: { ...params, base_version: draft?.base }, body: epl })}
            onDone={() => cache.invalidateQueries({ queryKey: ["get", "/modules"] }).then(() => setDraft(undefined))}
            onClose={close}
          />
        )}
      </Opener>
    </>
  );

  return (
    <div className="column">
      <div className="bench">
        <Panel label="Module" title={title} actions={actions} className="source">
          <Editor
            label="EPL"
            value={epl}
            onChange={(epl) => setDraft(epl === module?.epl ? undefined : { epl, base: draft?.base ?? version })}
            error={error}
            warnings={checked?.warnings}
            hint={HINT}
            readOnly={!isAuthor}
            line={Number(line) || undefined}
          />
          {draft && draft.base !== version && (
            <Note tone="warn">
              Version {version} has been deployed since you began this draft. See what it changed under Versions.{" "}
              <button onClick={() => setDraft({ epl, base: version })}>Keep my text</button>
            </Note>
          )}
          <div onClick={() => errorLine && setUrl({ line: String(errorLine) })}>
            <Failure error={error ?? pause.error} />
          </div>
        </Panel>
        <TypesAtHand epl={settled} />
      </div>
      <Panel
        label="Tools"
        className="tools"
        title={<Switch label="Tool" options={TOOLS} value={tool} onChange={(tool) => setUrl({ tool })} />}
      >
        {tool === "matches" && <Matches statements={statements} />}
        {tool === "statements" && (
          <Statements statements={statements} onPick={(line) => setUrl({ line: String(line) })} />
        )}
        {(tool === "backtest" || tool === "trace") && (
          <Backtesting
            key={tool}
            module={name}
            epl={epl}
            traces={tool === "trace"}
            statements={traceable(
              (checked?.statements ?? statements).filter(({ module }) => module === name).map(({ name }) => name),
              statements,
            )}
          />
        )}
        {tool === "versions" && <Versions name={name} live={module} />}
      </Panel>
    </div>
  );
}
