import { insideRun } from "../../control/inside.ts";
import { findPolicy } from "../../project/load.ts";
import { fleetSources } from "../../run/policies.ts";
import { RUN_PLAINLY } from "./scripts.ts";

/** Tells an agent's shell function, by the exit status, whether to start it directly. */
export function plain(agent: string | undefined): number {
  if (insideRun()) return RUN_PLAINLY;
  if (findPolicy(process.cwd()) || fleetSources().length > 0) return 0;
  console.error(`actplane: no AGENTS.ap here, so ${agent} runs without rules`);
  return RUN_PLAINLY;
}
