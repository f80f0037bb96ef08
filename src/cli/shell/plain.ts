import { insideRun } from "../../control/inside.ts";
import { findPolicies } from "../../project/policy-folders.ts";
import { outerSources } from "../../run/policies.ts";
import { RUN_PLAINLY } from "./scripts.ts";

/** Tells an agent's shell function, by the exit status, whether to start it directly. */
export function plain(agent: string | undefined): number {
  if (insideRun()) return RUN_PLAINLY;
  const { project, folders } = findPolicies(process.cwd());
  if (project || folders.length > 0 || outerSources().length > 0) return 0;
  console.error(`actplane: no AGENTS.ap here, so ${agent} runs without rules`);
  return RUN_PLAINLY;
}
