import { compile } from "../../src/compile/compile.ts";
import { parsePolicy } from "../../src/policy/parse.ts";

/** Compiles policy text for a project at `root`. */
export function layerOf(id, text, { root = "/project", inherited = [], guard } = {}) {
  const inheritedLabels = inherited.flatMap(({ slots }) => slots.labels.flatMap((slot) => slot?.meaning ?? []));
  const site = { root, home: "/home/a", worktrees: [], resolve: (path) => path, environment: {}, inheritedFiles: [] };
  return compile(parsePolicy(text, "AGENTS.ap", { inheritedLabels }), { id, site, inherited, guard });
}
