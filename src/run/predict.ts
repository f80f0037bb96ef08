import { resolve } from "node:path";
import type { Actor, Report } from "../engine/engine.ts";
import { Monitor, type Process } from "../evaluate/monitor.ts";
import {
  type Ask,
  type Bytes,
  type Exec,
  type Firing,
  fromBytes,
  type Operation,
  toBytes,
} from "../evaluate/operation.ts";
import { supposedFiring } from "../evaluate/supposed.ts";
import { attemptPhrase } from "../feedback/phrases.ts";
import { formatReason, type Reason, type WordingContext, wordReport } from "../feedback/reason.ts";
import { followLinks } from "../project/files.ts";
import { escapeLine } from "../text/display.ts";
import { ChangeWatch } from "./changes/watch.ts";
import { DomainTree } from "./domain-tree.ts";
import { compileLaunchLayers } from "./launch-layers.ts";
import { LaunchSite } from "./launch-site.ts";
import { launchSources, projectOf } from "./launch-sources.ts";
import { loadLayers } from "./policies.ts";
import { newRunId, StateFolder } from "./state-folder.ts";

/** An `exec` operation as plain data. */
export type Planned = Omit<Exec, "environment"> & { environment: string[] };

/** What would happen to a command, in words. */
export async function predict(
  planned: Planned,
  judge: (operation: Operation) => Reason[] | Promise<Reason[]>,
): Promise<string> {
  const locate = (script: Bytes): Bytes => toBytes(followLinks(resolve(fromBytes(planned.cwd), fromBytes(script))));
  const reasons = await judge({ ...planned, op: "exec", environment: () => planned.environment, locate });
  const texts = reasons.map((reason) => formatReason({ ...reason, denied: false }));
  if (reasons.some(({ denied }) => denied)) return texts.join("\n");
  const command = attemptPhrase("exec", planned.argv.slice(planned.script?.index ?? 0).join("\0"), "");
  return [
    ...texts,
    escapeLine(`${command} would be allowed to start. What it then does is judged as it happens.`),
  ].join("\n");
}

/** The same, for the project's policy in a run in which nothing has happened yet. */
export async function predictAtStart(planned: Planned): Promise<string> {
  const cwd = process.cwd();
  const sources = launchSources({ policies: [], rules: [] }, cwd);
  const launchSite = new LaunchSite({ cwd, files: projectOf(sources).files });
  const tree = new DomainTree([]);
  compileLaunchLayers(tree, loadLayers(sources), {
    audit: false,
    launchSite,
    guard: { files: [], folders: [], daemons: [] },
  });
  const monitor = new Monitor(tree.root.layers.map(({ layer }) => layer));
  const subject = monitor.fork(monitor.launch());
  const actor = { pid: process.pid, session: 0, domain: tree.root.id, harness: false, program: "" };
  const context = { root: launchSite.site.root, layerOf: (id: number) => tree.layer(id) };
  const id = newRunId();
  const changes = new ChangeWatch(id);
  try {
    await changes.prepare(tree.root.layers);
    return await predict(planned, async (operation) => {
      const report = reportOn(monitor, subject, operation, actor, context.layerOf);
      report.firings.push(...(await changes.judge(operation, { ...context, snapshot: report.snapshot })));
      return wordReport(report, context);
    });
  } finally {
    new StateFolder().retire(id);
  }
}

/** The report that an engine would send for this operation. */
export function reportOn(
  monitor: Monitor,
  subject: Process,
  operation: Operation,
  actor: Actor,
  layerOf?: WordingContext["layerOf"],
  judgeAsk: (ask: Ask) => Firing[] = () => [],
): Extract<Report, { kind: "rules" }> {
  const verdict = monitor.judge(subject, operation);
  const kills = verdict.kills && operation.op !== "finish";
  // Nothing is examined for a command that is not being run, so such a clause is taken to fire.
  const supposed = verdict.asks.flatMap((ask) => {
    const layer = layerOf?.(ask.layer);
    return (layer && supposedFiring(ask, layer)) ?? judgeAsk(ask);
  });
  return {
    kind: "rules",
    actor,
    firings: [...verdict.firings, ...supposed],
    snapshot: monitor.snapshot(subject, verdict),
    kills,
  };
}
