/**
 * Renaming a folder counts wherever it changes what a pattern would match. The automata see that for an
 * event's own patterns. `*.pem except "fixtures/**"` can match as much beneath either name, though, and
 * only its exception tells the two apart: the triggers here cover that.
 */

import { type Glob, joinGlob, parseGlob } from "../policy/glob.ts";
import type { FileOp, Pattern } from "../policy/policy.ts";
import { all, any, builtIn, Fact, type Formula, not } from "./formula.ts";
import type { Site } from "./layer.ts";
import { addPlace, isAnchored, type PlacedGlob, type Polarity, placesOf } from "./paths.ts";
import type { Tables } from "./tables.ts";

/** Patterns of `except` or `target`, which narrow an event. */
export interface Qualifier {
  patterns: Pattern[];
  polarity: Polarity;
}

export interface Qualified {
  op: FileOp;
  include: Pattern[];
  qualifiers: Qualifier[];
  /** All that must hold beside a match of `include`. */
  holds: Formula;
  approved: Formula;
  make(condition: Formula): Fact;
}

/**
 * A pattern's *region*: the tree within which a folder can be renamed while the pattern matches the same files in it.
 */
function regionOf({ glob, tree }: PlacedGlob, op: FileOp): Glob | undefined {
  for (const [at, element] of glob.entries()) {
    const next = glob[at + 1];
    if (element.kind === "text" && next?.kind === "globstar") {
      return joinGlob(glob.slice(0, at), element.text.slice(0, element.text.lastIndexOf("/")));
    }
    if (element.kind !== "text" && next?.kind === "text" && next.text.includes("/")) {
      return joinGlob(glob.slice(0, at + 1), next.text.slice(0, next.text.indexOf("/")));
    }
  }
  // Any other change in a tree is a change to the folder itself, which is judged by its name.
  return tree && (op === "read" || op === "open") ? glob : undefined;
}

/** The fact that a path lies in the region of one of the patterns, if any has one. */
export function inRegion(tables: Tables, site: Site, patterns: Pattern[], op: FileOp): Fact | false {
  const places = patterns.flatMap(parseGlob).flatMap((glob) => placesOf(glob, site, "restricts"));
  const regions = places.map((place) => regionOf(place, op)).filter((glob) => glob !== undefined);
  const fact = regions.length > 0 && tables.fact();
  for (const glob of new Map(regions.map((each) => [JSON.stringify(each), each])).values()) {
    addPlace(tables.files, { glob, tree: true }, fact as Fact, false);
  }
  return fact;
}

/** The formula with `beneath` taken as false. With it, a `target` would hold for both names of a moved folder. */
function withoutBeneath(formula: Formula): Formula {
  if (formula instanceof Fact) return formula.number !== builtIn("beneath").number && formula;
  if (typeof formula === "boolean" || "test" in formula) return formula;
  return "not" in formula ? not(withoutBeneath(formula.not)) : { all: formula.all.map(withoutBeneath) };
}

export function addFolderMoves(tables: Tables, site: Site, event: Qualified): void {
  const { op, include, qualifiers, approved, make } = event;
  const within = inRegion(tables, site, include, op);
  if (!within) return;
  const covered = all(within, withoutBeneath(event.holds));
  const [leaving, arriving] = [op !== "create", op !== "read" && op !== "unlink"];

  // A moved folder's `read` fires where it holds for the old name and not for the new one.
  const asked = all(builtIn("beneath"), builtIn("moved"));
  if (leaving) within.also.push(make(all(asked, covered)));
  if (arriving) tables.files.add(["/"], { fact: make(all(asked, not(covered), not(approved))) });

  // A qualifier that reaches further down than the folder is among the groups that the move changes.
  for (const { patterns, polarity } of qualifiers) {
    const anchored = patterns.flatMap(parseGlob).filter(isAnchored);
    if (!anchored.length) continue;
    const [lost, gained] = polarity === "relaxes" ? (["create", "unlink"] as const) : (["unlink", "create"] as const);
    const changed = make(
      all(builtIn("beneath"), any(leaving && builtIn(lost), arriving && builtIn(gained)), within, event.holds),
    );
    for (const place of anchored.flatMap((glob) => placesOf(glob, site, polarity))) {
      addPlace(tables.files, place, changed, true);
    }
  }
}
