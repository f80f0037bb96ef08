import type { Fact } from "../compile/formula.ts";
import type { Site } from "../compile/layer.ts";
import { HEADER } from "../compile/layout.ts";
import { addPaths } from "../compile/paths.ts";
import { Tables } from "../compile/tables.ts";
import type { Patterns } from "../policy/policy.ts";
import type { Bytes } from "./operation.ts";
import { Walker } from "./walker.ts";

/** Tests absolute paths with the automata that a run uses. A path counts as it is written, in the site's own worktree. */
export function fileMatcher({ include, except }: Patterns, site: Site): (path: Bytes) => boolean {
  const tables = new Tables();
  const [included, excepted] = [tables.fact(), tables.fact()];
  addPaths(tables.files, include, site, "relaxes", included);
  addPaths(tables.files, except, site, "relaxes", excepted);
  const walker = new Walker(tables.write());
  const found = ({ number }: Fact): boolean => ((walker.facts[number >> 5] as number) & (1 << number)) !== 0;
  return (path) => {
    walker.begin(0);
    walker.runAfter(walker.at(HEADER.files), path, path.lastIndexOf("/") + 1);
    return found(included) && !found(excepted);
  };
}
