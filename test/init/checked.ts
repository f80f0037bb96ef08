import { checkPolicy } from "../../src/check/check.ts";
import { parsePolicy } from "../../src/policy/parse.ts";

const site = {
  root: "/home/user/project",
  home: "/home/user",
  worktrees: [],
  resolve: (path: string) => path,
  environment: {},
  inheritedFiles: [],
};

/** Everything that `check` would complain of, and how many tests it ran. */
export function checked(text: string): { complaints: string[]; tests: number } {
  const { warnings, tests } = checkPolicy(parsePolicy(text, "AGENTS.ap"), site);
  const complaints = [...warnings, ...tests.flatMap(({ failure }) => failure ?? [])];
  return { complaints: complaints.map(({ span, message }) => `${span?.line}: ${message}`), tests: tests.length };
}
