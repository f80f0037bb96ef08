import { PACKS } from "../../policies/index.ts";
import type { Project } from "../support/project.ts";

/**
 * A test's home and remote lie in the machine's temporary folder, where `workspace` allows everything.
 * This points the policy at a copy of the pack whose temporary folder is the test's own.
 */
export function confineWorkspace(project: Project): void {
  const pack = PACKS.workspace?.replace('"/tmp/" "/var/tmp/"', `"${project.top}/tmp/"`) ?? "";
  if (!pack.includes(project.top)) throw new Error("the workspace pack no longer names /tmp as expected");
  const copy = `${project.top}/workspace.ap`;
  project.write({
    "../workspace.ap": pack,
    "AGENTS.ap": project.read("AGENTS.ap").replace('use "workspace"', `use "${copy}"`),
  });
}
