import { posix } from "node:path";
import { type Glob, joinGlob, literalOf, parseGlob } from "../policy/glob.ts";
import type { Pattern } from "../policy/policy.ts";
import type { Fact } from "./formula.ts";
import type { Site } from "./layer.ts";
import type { Machine } from "./machine.ts";
import { END, globPieces } from "./pieces.ts";

/** Whether a match makes a rule fire or keeps it from firing. An uncertain match always counts towards firing. */
export type Polarity = "restricts" | "relaxes";

export const flip = (polarity: Polarity): Polarity => (polarity === "restricts" ? "relaxes" : "restricts");

/** An absolute glob. With `tree`, everything below a match matches too. */
export interface PlacedGlob {
  glob: Glob;
  tree: boolean;
}

const ANY_DEPTH: Glob = [{ kind: "globstar" }, { kind: "text", text: "/" }];

export const hasSlash = (glob: Glob): boolean =>
  glob.some((element) => element.kind === "text" && element.text.includes("/"));

const hasInnerSlash = (glob: Glob): boolean =>
  glob.some(
    (element, at) =>
      element.kind === "text" && element.text.slice(0, at === glob.length - 1 ? -1 : undefined).includes("/"),
  );

/** Whether a pattern starts from one folder, and not from any depth. */
export const isAnchored = (glob: Glob): boolean => hasInnerSlash(glob) && glob[0]?.kind !== "globstar";

/** A name, in any folder on the machine. */
export const anywhere = (name: Glob): PlacedGlob => ({ glob: joinGlob("/", ANY_DEPTH, name), tree: false });

/** Splits off a last `/` or `/**`. */
function splitTree(whole: Glob): PlacedGlob {
  const [last, before] = [whole.at(-1), whole.at(-2)];
  if (last?.kind === "text" && last.text.endsWith("/")) {
    return { glob: splitTree(joinGlob(whole.slice(0, -1), last.text.replace(/\/+$/, ""))).glob, tree: true };
  }
  const below = last?.kind === "globstar" && (!before || (before.kind === "text" && before.text.endsWith("/")));
  return below ? { glob: splitTree(whole.slice(0, -1)).glob, tree: true } : { glob: whole, tree: false };
}

/** The whole names that a glob starts with, and the rest from its `/`. */
function splitLiteral(glob: Glob): [string, Glob] {
  const [first, ...rest] = glob;
  if (first?.kind !== "text") return ["", first ? joinGlob("/", glob) : []];
  if (!rest.length) return [first.text, []];
  const slash = first.text.lastIndexOf("/");
  return [first.text.slice(0, slash + 1), joinGlob("/", first.text.slice(slash + 1), rest)];
}

/** Every absolute place that one alternative of a file pattern stands for. */
export function placesOf(whole: Glob, site: Site, polarity: Polarity): PlacedGlob[] {
  const tidy = whole.map((element) =>
    element.kind === "text" ? { ...element, text: element.text.replace(/\/(\.?\/)+/g, "/") } : element,
  );
  const { glob, tree } = splitTree(tidy);
  const [first, second] = tidy;
  const start = first?.kind === "text" ? first.text : "";
  const roots = polarity === "restricts" ? [site.root, ...site.worktrees] : [site.root];
  const [literal, rest] = splitLiteral(glob);
  const places: Glob[] = [];
  const add = (path: string, after: Glob): number =>
    places.push(joinGlob(path === "/" && (tree || after.length) ? "" : path, after));

  let paths: string[];
  if (first?.kind === "globstar" && (!second || literalOf([second])?.startsWith("/"))) {
    return [{ glob: glob.length ? joinGlob("/", glob) : [], tree }];
  } else if (start.startsWith("/")) paths = [posix.resolve("/", literal)];
  else if (literal === "~" || literal.startsWith("~/")) paths = [posix.resolve(site.home, literal.slice(2))];
  else paths = roots.map((root) => posix.resolve(root, literal));

  const bare = !hasInnerSlash(tidy) && !/^(\/|(\.\.?|~)(\/|$))/.test(start);
  if (bare) for (const root of roots) add(root, joinGlob("/", ANY_DEPTH, glob));
  else for (const path of paths) add(path, rest);
  for (const path of polarity === "restricts" ? paths : []) {
    const link = posix.join(site.resolve(posix.dirname(path)), posix.basename(path));
    for (const real of new Set([link, site.resolve(path)])) if (real !== path) add(real, rest);
  }
  return places.map((each) => ({ glob: each, tree }));
}

export function addPlace(
  machine: Machine,
  { glob, tree }: PlacedGlob,
  fact: Fact,
  beneath: boolean,
  pattern?: Pattern,
): void {
  const pieces = globPieces(glob, "path");
  for (const last of tree ? [END, "/"] : [END]) machine.add([...pieces, last], { fact, beneath }, pattern?.span);
}

/** Makes `machine` set `fact` for every path that one of the patterns matches. */
export function addPaths(machine: Machine, patterns: Pattern[], site: Site, polarity: Polarity, fact: Fact): void {
  for (const pattern of patterns) {
    for (const glob of parseGlob(pattern)) {
      for (const place of placesOf(glob, site, polarity))
        addPlace(machine, place, fact, polarity === "restricts", pattern);
    }
  }
}
