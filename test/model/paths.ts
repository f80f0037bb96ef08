import type { Site } from "../../src/compile/layer.ts";
import type { Pattern, Patterns } from "../../src/policy/policy.ts";
import { expandBraces, matchesAlternative } from "./glob.ts";

/** Where a pattern stands. It `restricts` if matching more can only deny more. */
export interface Stance {
  site: Site;
  restricts: boolean;
}

export const flipped = <Each extends Stance>(stance: Each): Each => ({ ...stance, restricts: !stance.restricts });

const SPECIAL = /[\\*?[\]{}]/;
const quoted = (path: string) => path.replace(new RegExp(SPECIAL, "g"), "\\$&");

/** The folders that a glob without braces starts from, and what is left of it. */
function anchored(glob: string, { site, restricts }: Stance): [folders: string[], rest: string] {
  const roots = restricts ? [site.root, ...site.worktrees] : [site.root];
  if (glob.startsWith("/")) return [[""], glob.slice(1)];
  if (glob.startsWith("~/")) return [[site.home], glob.slice(2)];
  if (glob.startsWith("**/")) return [[""], glob];
  if (glob.startsWith("./")) return [roots, glob.slice(2)];
  return [roots, glob.slice(0, -1).includes("/") ? glob : `**/${glob}`];
}

/** The absolute globs that a pattern stands for. */
function absoluteGlobs(pattern: string, stance: Stance): string[] {
  return expandBraces(pattern).flatMap((glob) => {
    const [folders, rest] = anchored(glob, stance);
    const names = rest.replace(/\/$/, "/**").split("/");
    const wild = names.findIndex((name) => SPECIAL.test(name));
    const tail = wild < 0 ? [] : names.splice(wild);
    const literals = folders.map((folder) => [folder, ...names].join("/"));
    const linked = stance.restricts ? literals.filter(Boolean).map((literal) => stance.site.resolve(literal)) : [];
    return [...literals, ...linked].map((literal) => [quoted(literal), ...tail].join("/"));
  });
}

/** The model asks the same questions of its whole history again and again. */
const answers = new Map<string, boolean>();

export function matchesPath(pattern: Pattern, path: string, stance: Stance): boolean {
  return answers.getOrInsertComputed(`${stance.site.root} ${stance.restricts} ${pattern.value}\0${path}`, () =>
    absoluteGlobs(pattern.value, stance)
      .flatMap((glob) => [glob, glob.replace(/(\/\*\*)+$/, "")])
      .some((glob) => matchesAlternative(glob, path, "path")),
  );
}

/** Any of the first and none of the second. */
export function covers<Each extends Stance>(
  { include, except }: Patterns,
  stance: Each,
  matches: (pattern: Pattern, stance: Each) => boolean,
): boolean {
  return include.some((each) => matches(each, stance)) && !except.some((each) => matches(each, flipped(stance)));
}
