import { existsSync, statSync } from "node:fs";
import { compile } from "../compile/compile.ts";
import type { Site } from "../compile/layer.ts";
import { type PlacedGlob, placesOf } from "../compile/paths.ts";
import { Monitor } from "../evaluate/monitor.ts";
import { emptyPolicy } from "../policy/builder.ts";
import { escapeGlob, type GlobElement, parseGlob } from "../policy/glob.ts";
import type { Clause, Pattern } from "../policy/policy.ts";
import { isWithin } from "../project/files.ts";
import { listFiles, type ProjectFiles } from "../project/listing.ts";
import { fileOperation } from "../project/literal.ts";
import { baseOf, searchedFor } from "../project/matching-files.ts";

export interface Matches {
  pattern: string;
  /** The pattern as absolute patterns, one for each alternative. */
  resolved: string[];
  files: number;
  /** The pattern reaches above the project, and only the project's files were counted for that part. */
  projectOnly: boolean;
  /** False if there were more files than were looked at. */
  complete: boolean;
}

const PROJECT_FILES = 200_000;
const OUTSIDE_FILES = 100_000;
const BATCH = 1024;

/** How many existing files each pattern matches, by its text. The compiled automata decide, as they do in a run. */
export function countMatches(patterns: Pattern[], site: Site): Map<string, Matches> {
  const distinct = [...new Map(patterns.map((pattern) => [pattern.value, pattern])).values()];
  const places = distinct.map((pattern) => parseGlob(pattern).flatMap((glob) => placesOf(glob, site, "relaxes")));
  const searched = (place: PlacedGlob): string => searchedFor(place, site);
  const scopes = places.map((own) => [...new Set(own.map(searched))]);
  const folders = new Set(scopes.flat());
  const limitOf = (path: string): number => (path === site.root ? PROJECT_FILES : OUTSIDE_FILES / folders.size);
  const listings = new Map([...folders].map((path) => [path, list(path, limitOf(path))]));
  const listed = [...listings.values()].flatMap((listing) => listing.files);
  const files = listings.size > 1 ? [...new Set(listed)] : listed;
  const counts: number[] = [];
  while (counts.length < distinct.length) {
    const batch = [counts.length, counts.length + BATCH];
    counts.push(...tally(distinct.slice(...batch), scopes.slice(...batch), files, site));
  }
  return new Map(
    distinct.map(({ value }, index) => {
      const own = places[index] ?? [];
      const resolved = [...new Set(own.map(({ glob, tree }) => glob.map(spell).join("") + (tree ? "/**" : "")))];
      const projectOnly = own.some((place) => searched(place) === site.root && !isWithin(baseOf(place), site.root));
      const complete = own.every((place) => listings.get(searched(place))?.complete);
      return [value, { pattern: value, resolved, files: counts[index] ?? 0, projectOnly, complete }];
    }),
  );
}

function spell(element: GlobElement): string {
  if (element.kind === "text") return escapeGlob(element.text);
  if (element.kind !== "set") return element.kind === "star" ? "*" : "**";
  const ranges = element.ranges.map((range) =>
    [...new Set(range)].map((point) => String.fromCodePoint(point)).join("-"),
  );
  return ranges.length > 0 ? `[${element.negated ? "!" : ""}${ranges.join("")}]` : "?";
}

function list(path: string, limit: number): ProjectFiles {
  if (!existsSync(path)) return { files: [], complete: true };
  return statSync(path).isDirectory() ? listFiles(path, limit) : { files: [path], complete: true };
}

/** A pattern counts only files in its own scope, and none that were listed for another's sake. */
function tally(patterns: Pattern[], scopes: string[][], files: string[], site: Site): number[] {
  const counts = patterns.map(() => 0);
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
  const policy = { ...emptyPolicy(), rules };
  const layer = compile(policy, { id: 1, site: { ...site, worktrees: [] } });
  const monitor = new Monitor([layer]);
  const process = monitor.launch();
  for (const file of files) {
    for (const { clause } of monitor.judge(process, fileOperation("read", file)).firings) {
      const index = Number(layer.clauses[clause]?.rule.name);
      if (scopes[index]?.some((folder) => isWithin(file, folder))) counts[index] = (counts[index] ?? 0) + 1;
    }
  }
  return counts;
}
