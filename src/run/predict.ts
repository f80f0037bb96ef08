import { resolve } from "node:path";
import type { Actor, Report } from "../engine/engine.ts";
import { Monitor, type Process } from "../evaluate/monitor.ts";
import { type Bytes, type Exec, fromBytes, type Operation, toBytes } from "../evaluate/operation.ts";
import { attemptPhrase } from "../feedback/phrases.ts";
import { formatReason, type Reason, wordReport } from "../feedback/reason.ts";
import { escapeLine } from "../feedback/text.ts";
import { followLinks } from "../project/files.ts";
import { LayerBook } from "./layers.ts";
import { Place } from "./place.ts";
import { loadLayers } from "./policies.ts";
import { launchSources, placeLaunchLayers } from "./recipes.ts";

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
export function predictAtStart(planned: Planned): Promise<string> {
  const cwd = process.cwd();
  const sources = launchSources({ policies: [], rules: [] }, cwd);
  const place = new Place({ cwd, files: sources.at(-1)?.files });
  const book = new LayerBook([]);
  placeLaunchLayers(book, loadLayers(sources), {
    audit: false,
    place,
    guard: { files: [], folders: [], daemons: [] },
  });
  const monitor = new Monitor(book.root.layers.map(({ layer }) => layer));
  const subject = monitor.fork(monitor.launch());
  const actor = { pid: process.pid, session: 0, domain: book.root.id, harness: false, program: "" };
  const setting = { root: place.site.root, layerOf: (id: number) => book.layer(id) };
  return predict(planned, (operation) => wordReport(reportOn(monitor, subject, operation, actor), setting));
}

/** The report that an operation would earn. */
export function reportOn(monitor: Monitor, subject: Process, operation: Operation, actor: Actor): Report {
  const verdict = monitor.judge(subject, operation);
  const kills = verdict.kills && operation.op !== "finish";
  return { kind: "rules", actor, firings: verdict.firings, snapshot: monitor.snapshot(subject, verdict), kills };
}
