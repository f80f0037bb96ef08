import { describeRecord } from "../feedback/record.ts";
import { safeJson } from "../feedback/text.ts";
import { ask } from "../run/inside.ts";
import { readLog } from "../run/log-reader.ts";
import { findRun, inChosenRun } from "../run/outside.ts";
import { Refusal } from "../run/refusal.ts";
import { isLive } from "../run/state.ts";
import { oneOf, type RunFlag } from "./arguments.ts";
import { print } from "./print.ts";

function chooseLog(id: string | undefined): { id: string; log: string; isLive(): boolean } {
  if (inChosenRun(id)) return { ...ask({ command: "log" }), isLive: () => true };
  const record = findRun(id, true);
  if (!record) throw new Refusal("there has been no run in this project", "Choose another's with --run ID.");
  return { ...record, isLive: () => isLive(record) };
}

export async function log(flags: RunFlag & { follow?: boolean; json?: boolean }): Promise<void> {
  const run = chooseLog(oneOf("run", flags.run));
  for await (const record of readLog(run, flags.follow ? run.isLive : undefined)) {
    await print(flags.json ? safeJson(record) : describeRecord(record));
  }
}
