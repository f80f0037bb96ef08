import { lstatSync } from "node:fs";
import { join } from "node:path";
import type { Site } from "../compile/layer.ts";
import { type PlacedGlob, placesOf } from "../compile/paths.ts";
import { fileMatcher } from "../evaluate/file-matcher.ts";
import { toBytes } from "../evaluate/operation.ts";
import { parseGlob } from "../policy/glob.ts";
import type { Patterns } from "../policy/policy.ts";
import { isWithin } from "./files.ts";
import { entriesOf } from "./listing.ts";

/** They can hold most of a project's files, and none of its own. */
const SKIPPED_FOLDERS = [".git", "node_modules"];

/** The path under which all of a place's matches lie. */
export function baseOf({ glob: [first, second] }: PlacedGlob): string {
  const text = first?.kind === "text" ? first.text : "";
  return (second ? text.slice(0, text.lastIndexOf("/")) : text) || "/";
}

/** Where to look for a place's matches. One that reaches above the project is looked for in the project alone. */
export function searchedFor(place: PlacedGlob, { root }: Site): string {
  const base = baseOf(place);
  return isWithin(base, root) || isWithin(root, base) ? root : base;
}

/** The files and symlinks at or under a path, or only the symlinks. */
export function filesUnder(top: string, only?: "links"): string[] {
  const isWanted = (entry: { isSymbolicLink(): boolean }): boolean => !only || entry.isSymbolicLink();
  const stat = lstatSync(top, { throwIfNoEntry: false });
  if (!stat?.isDirectory()) return stat && isWanted(stat) ? [top] : [];
  const files = [];
  const folders = [top];
  for (const folder of folders) {
    for (const entry of entriesOf(folder)) {
      if (entry.isDirectory()) {
        if (!SKIPPED_FOLDERS.includes(entry.name)) folders.push(join(folder, entry.name));
      } else if (isWanted(entry)) files.push(`${folder}/${entry.name}`);
    }
  }
  return files;
}

/** The paths that the patterns match now. */
export function matchingFiles(patterns: Patterns, site: Site): string[] {
  const places = patterns.include.flatMap(parseGlob).flatMap((glob) => placesOf(glob, site, "relaxes"));
  const matches = fileMatcher(patterns, site);
  const found = [...new Set(places.map((place) => searchedFor(place, site)))].flatMap((top) => filesUnder(top));
  return found.filter((path) => matches(toBytes(path)));
}
