import { existsSync, writeFileSync } from "node:fs";
import type { Changes } from "../checkpoints/summary.ts";
import { insideRun } from "../control/inside.ts";
import { callersState, ofThisProject } from "../control/outside.ts";
import { readLog } from "../feedback/log-reader.ts";
import { causeOf } from "../project/files.ts";
import { ReportBuilder } from "../report/report.ts";
import { isTerminal } from "../system/terminal.ts";
import { escapeLine, safeJson } from "../text/display.ts";
import { Refusal } from "../text/refusal.ts";
import { durationMs, type OptionValue, oneOf, type RunFlag } from "./arguments.ts";
import { chooseLog } from "./log.ts";
import { print } from "./print.ts";

type Flags = RunFlag & { json?: boolean; html: OptionValue; since: OptionValue };

async function totalSince(sinceMs: number, json: boolean): Promise<void> {
  const totals = new (await import("../report/totals.ts")).Totals(sinceMs);
  for (const record of ofThisProject(callersState().records())) {
    if (Date.parse(record.ended ?? "") < sinceMs) continue;
    let recent = Date.parse(record.started) >= sinceMs;
    try {
      for await (const entry of readLog(record)) {
        recent ||= Date.parse(entry.time) >= sinceMs;
        if (entry.type === "violation") totals.add(record.id, entry);
      }
      if (recent) totals.runs++;
    } catch (error) {
      if (recent) console.error(escapeLine(`actplane: run ${record.id} is left out: ${record.log}: ${causeOf(error)}`));
    }
  }
  await print(json ? safeJson(totals) : String(totals));
}

/** For a run whose log has no end: what has changed until now. */
async function changesSoFar({ id, checkpoints }: { id: string; checkpoints?: string }): Promise<Changes | undefined> {
  if (!checkpoints || !existsSync(checkpoints) || insideRun()) return undefined;
  const store = new (await import("../checkpoints/store.ts")).Store(checkpoints);
  const [first] = store.checkpoints(id);
  if (!first) return undefined;
  const now = await (await import("../checkpoints/capture.ts")).capture(store, first.subject, false);
  return (await import("../checkpoints/summary.ts")).summariseChanges(store, first, now);
}

async function writePage(page: string, file: string | undefined): Promise<void> {
  if (file === undefined) return print(page);
  try {
    writeFileSync(file, `${page}\n`, { mode: 0o600 });
  } catch (error) {
    throw new Refusal(`cannot write ${file}: ${causeOf(error)}`);
  }
  console.log(escapeLine(`Wrote ${file}`));
}

export async function report(flags: Flags): Promise<void> {
  const [since, id] = [oneOf("since", flags.since), oneOf("run", flags.run)];
  if (flags.html && flags.json) throw new Refusal("give either --html or --json, not both");
  if (since !== undefined && (id !== undefined || flags.html))
    throw new Refusal(`--since totals many runs, and does not go with ${flags.html ? "--html" : "--run"}`);
  if (since !== undefined) return totalSince(Date.now() - durationMs(since), flags.json === true);
  const run = chooseLog(id);
  if (!existsSync(run.log)) throw new Refusal(`the log of run ${run.id} is gone: ${run.log}`);
  const builder = new ReportBuilder();
  for await (const record of readLog(run)) builder.add(record);
  const built = builder.hasEnded ? builder.build(false) : builder.build(run.isLive(), await changesSoFar(run));
  if (!built) throw new Refusal(`${run.log} has no record of run ${run.id}`);
  if (flags.json) return print(safeJson(built));
  if (!flags.html) return print((await import("../report/text.ts")).reportText(built));
  const usual = isTerminal(1) ? `actplane-${run.id}.html` : undefined;
  const file = flags.html === true ? usual : oneOf("html", flags.html);
  await writePage((await import("../report/page.ts")).reportPage(built), file);
}
