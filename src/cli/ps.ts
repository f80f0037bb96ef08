import { callersState, runTable } from "../control/outside.ts";
import { isLive, type RunRecord } from "../run/state-folder.ts";
import { dayAndTime, safeJson, table } from "../text/display.ts";

const HEADINGS = ["ID", "PID", "ENGINE", "ROOT", "COMMAND"];

function stateOf(record: RunRecord): string {
  if (record.status !== undefined) return `exited ${record.status}`;
  return isLive(record) ? "live" : "ended";
}

/** The pid of a run that has ended says nothing, so when it started and how it ended take its place. */
function withHistory(runs: RunRecord[]): string[][] {
  const facts = [["STARTED", "STATE"], ...runs.map((run) => [dayAndTime(Date.parse(run.started)), stateOf(run)])];
  return [HEADINGS, ...runTable(runs)].map(([id = "", , ...rest], index) => [id, ...(facts[index] ?? []), ...rest]);
}

export function ps({ json, all }: { json?: boolean; all?: boolean }): void {
  const state = callersState();
  const runs = all ? state.records() : state.live();
  const shown = (run: RunRecord) => ({
    ...run,
    supervisorStart: undefined,
    checkpoints: undefined,
    live: all && isLive(run),
  });
  if (json) console.log(safeJson(runs.map(shown)));
  else if (runs.length === 0) console.log(all ? "There has been no run." : "No run is live.");
  else console.log(table(all ? withHistory(runs) : [HEADINGS, ...runTable(runs)]));
}
