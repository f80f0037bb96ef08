import { existsSync, statSync } from "node:fs";
import { compile } from "../compile/compile.ts";
import type { Site } from "../compile/layer.ts";
import { placesOf } from "../compile/paths.ts";
import { Monitor } from "../evaluate/monitor.ts";
import { escapeGlob, type GlobToken, parseGlob } from "../policy/glob.ts";
import type { Clause, Pattern } from "../policy/policy.ts";
import { isWithin } from "../project/files.ts";
import { type Listing, listFiles } from "./listing.ts";
import { fileOperation } from "./literal.ts";
import { literalPart, locate } from "./path-warnings.ts";

export interface Matches {
  pattern: string;
  /** The pattern as absolute patterns, one for each alternative. */
  resolved: string[];
  files: number;
  /** Where files were counted: in the project, or in the folder outside it that the pattern names. */
  countedIn: string;
  /** False if that folder has more files than were looked at. */
  complete: boolean;
}

const PROJECT_FILES = 200_000;
const OUTSIDE_FILES = 50_000;
const BATCH = 1024;

/** How many existing files each pattern matches, by its text. The compiled automata decide, as they do in a run. */
export function countMatches(patterns: Pattern[], site: Site): Map<string, Matches> {
  const distinct = new Map(patterns.map((pattern) => [pattern.value, pattern])).values();
  const results = new Map<string, Matches>();
  const places = Map.groupBy(distinct, ({ value }) => placeToCount(value, site));
  for (const [countedIn, group] of places) {
    const limit = countedIn === site.root ? PROJECT_FILES : Math.ceil(OUTSIDE_FILES / places.size);
    const { files, complete } = list(countedIn, limit);
    for (let from = 0; from < group.length; from += BATCH) {
      for (const [pattern, count] of tally(group.slice(from, from + BATCH), files, site)) {
        const { value } = pattern;
        results.set(value, {
          pattern: value,
          resolved: resolvePattern(pattern, site),
          files: count,
          countedIn,
          complete,
        });
      }
    }
  }
  return results;
}

function resolvePattern(pattern: Pattern, site: Site): string[] {
  const places = parseGlob(pattern).flatMap((glob) => placesOf(glob, site, "relaxes"));
  return [...new Set(places.map(({ glob, tree }) => glob.map(spell).join("") + (tree ? "/**" : "")))];
}

function spell(token: GlobToken): string {
  if (token.kind === "text") return escapeGlob(token.text);
  if (token.kind !== "set") return token.kind === "star" ? "*" : "**";
  const ranges = token.ranges.map((range) => [...new Set(range)].map((point) => String.fromCodePoint(point)).join("-"));
  return ranges.length > 0 ? `[${token.negated ? "!" : ""}${ranges.join("")}]` : "?";
}

function placeToCount(value: string, site: Site): string {
  const base = locate(literalPart(value), site);
  return isWithin(base, site.root) || isWithin(site.root, base) ? site.root : base;
}

function list(path: string, limit: number): Listing {
  if (!existsSync(path)) return { files: [], complete: true };
  return statSync(path).isDirectory() ? listFiles(path, limit) : { files: [path], complete: true };
}

function tally(patterns: Pattern[], files: string[], site: Site): Map<Pattern, number> {
  const counts = new Map(patterns.map((pattern) => [pattern, 0]));
  if (files.length === 0) return counts;
  const rules = patterns.map((pattern, index) => {
    const { span } = pattern;
    const clause: Clause = {
      effect: "notify",
      event: { op: "read", patterns: { include: [pattern], except: [] }, span },
      span,
    };
    return { name: String(index), clauses: [clause], span };
  });
  const policy = { rules, sources: [], changes: [], trusts: [], tests: [], texts: {}, files: [] };
  const layer = compile(policy, { id: 1, site: { ...site, worktrees: [] } });
  const monitor = new Monitor([layer]);
  const process = monitor.launch();
  for (const file of files) {
    for (const { clause } of monitor.judge(process, fileOperation("read", file)).firings) {
      const pattern = patterns[Number(layer.clauses[clause]?.rule.name)];
      if (pattern) counts.set(pattern, (counts.get(pattern) ?? 0) + 1);
    }
  }
  return counts;
}
