import { builtInCommand, type Use } from "./commands.ts";
import type { Events } from "./events.ts";
import { all, any, bit, builtIn, type Formula, not } from "./formula.ts";
import type { CompileOptions, Guard } from "./layer.ts";
import { ACTION, MARK, PROCESS, RESERVED, TEST } from "./layout.ts";

const USE: Use = { polarity: "relaxes", internal: true };
const BELOW_AGENT = bit(TEST.marks, MARK.lineage, RESERVED.agentLineage);

/** Whether the process is a known agent, or was started by one. */
export const underAgent = ({ namesAgent, guard }: CompileOptions): Formula =>
  namesAgent || (guard?.awaited !== undefined && BELOW_AGENT);

export function watchAgents(events: Events, { awaited, workers }: Guard): void {
  if (awaited) watchArrivals(events, awaited);
  if (workers?.length) watchWorkers(events, workers, !awaited || BELOW_AGENT);
}

/** The supervisor is asked when an agent starts, unless the run wrote the program or another agent is above it. */
function watchArrivals({ tables, commands }: Events, awaited: Record<string, string[]>): void {
  const first = all(not(BELOW_AGENT), not(builtIn("forged")));
  const mark = tables.trigger(first, ACTION.mark, MARK.lineage * 32 + RESERVED.agentLineage);
  for (const [name, programs] of Object.entries(awaited)) {
    const starts = tables.fact();
    starts.also.push(mark, tables.ask(first, { kind: "agent", name }));
    for (const program of programs) commands.on(builtInCommand(program), USE, starts);
  }
}

/** An agent's script gives HARNESS to the child that does its work. That program gives it to none of its own. */
function watchWorkers({ tables, commands }: Events, programs: string[], belowAgent: Formula): void {
  const [matched, scripted] = [tables.fact(), tables.fact()];
  const started = bit(TEST.marks, MARK.lineage, RESERVED.harnessLineage);
  const promoted = all(builtIn("harnessChild"), belowAgent, not(builtIn("forged")), not(started));
  const direct = all(builtIn("harness"), not(scripted));
  matched.also.push(
    tables.trigger(promoted, ACTION.flag, PROCESS.harness),
    tables.trigger(any(promoted, direct), ACTION.mark, MARK.lineage * 32 + RESERVED.harnessLineage),
  );
  tables.programs.add(["/"], { fact: tables.viewTrigger(any(builtIn("interpreter"), builtIn("weak")), [scripted]) });
  for (const program of programs) commands.on(builtInCommand(program), USE, matched);
}
