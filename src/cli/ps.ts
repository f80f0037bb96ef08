import { callersState, runTable } from "../control/outside.ts";
import { safeJson, table } from "../text/display.ts";

export function ps({ json }: { json?: boolean }): void {
  const runs = callersState().live();
  if (json) console.log(safeJson(runs.map(({ supervisorStart: _, ...shown }) => shown)));
  else if (runs.length === 0) console.log("No run is live.");
  else console.log(table([["ID", "PID", "ENGINE", "ROOT", "COMMAND"], ...runTable(runs)]));
}
