import { ask } from "../control/inside.ts";
import { findRun, inChosenRun } from "../control/outside.ts";
import { readLog } from "../feedback/log-reader.ts";
import { describeRecord } from "../feedback/record.ts";
import { isLive } from "../run/state-folder.ts";
import { safeJson } from "../text/display.ts";
import { Refusal } from "../text/refusal.ts";
import { oneOf, type RunFlag } from "./arguments.ts";
import { print } from "./print.ts";

export function chooseLog(id: string | undefined): {
  id: string;
  log: string;
  checkpoints?: string;
  isLive(): boolean;
} {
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
