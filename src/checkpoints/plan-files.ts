/** Decides which files can be taken from their present state to a checkpoint's without losing anything. */

import type { Bytes } from "../evaluate/operation.ts";
import type { Oid } from "../git/git.ts";
import { compare, entryAt, isChosen, type PathChange } from "./compare.ts";
import { OWNER_ALL, OWNER_READS } from "./file-copier.ts";
import { type Entry, isSame, OMISSIONS, type Omission, splitPath } from "./listing.ts";
import type { Store } from "./store.ts";
import { DRAFT } from "./tree-writer.ts";

/** A new folder takes this bit from its parent. */
const SET_GROUP_ID = 0o2000;
export const CHANGED_SINCE = "changed since";

/** Something that stays as it is. */
export interface Left {
  name: Bytes;
  cause: string;
  /** It is a change that was to be taken back, and that git does not ignore. */
  matters: boolean;
}

export interface FilePlan {
  /** From now to the target, a folder before what it holds. */
  steps: PathChange[];
  left: Left[];
}

interface FilePlanInput {
  now: Oid | undefined;
  target: Oid;
  /** The listings whose version of a file may be replaced: the run's last, and any that `undo` brought back. */
  replaceable: (Oid | undefined)[];
  paths: Bytes[];
  /** An earlier attempt was cut short. */
  resumed: boolean;
  /** Whether this file came from a place that the target does not have. */
  wasMovedIn?(path: Bytes, entry: Entry): boolean;
  isSame?(path: Bytes, a: Entry | undefined, b: Entry | undefined): boolean;
}

/** Whether `now` is how an attempt that was killed can have left an entry on its way from `start` to `target`. */
function isHalfway(now: Entry | undefined, start: Entry | undefined, target: Entry | undefined): boolean {
  if (!now) return !!start && !!target && (start.kind === "folder") !== (target.kind === "folder");
  if (now.kind !== "folder") return !!start && isSame(now, { ...start, mode: start.mode | OWNER_READS });
  const modes = [start, target].flatMap((entry) =>
    entry?.kind === "folder" ? [OWNER_ALL, entry.mode | OWNER_ALL] : [],
  );
  return modes.includes(now.mode) || modes.includes(now.mode & ~SET_GROUP_ID);
}

const isSameMode = ({ before, after }: PathChange): boolean =>
  before?.kind === "folder" && after?.kind === "folder" && before.mode === after.mode;

const holdsAny = (store: Store, { id }: Entry): boolean =>
  store
    .listing(id)
    .values()
    .some(({ kind }) => kind !== "absent");

export const notKept = (omission: Omission): string => `the checkpoint does not have it (${OMISSIONS[omission]})`;

function obstacle(change: PathChange, { wasMovedIn }: FilePlanInput): string | undefined {
  const { path, before, after } = change;
  if (before && !after && wasMovedIn?.(path, before)) return "moved here from where the checkpoint does not reach";
  if (isSameMode(change)) return `checkpoints have it only in part (${OMISSIONS.folder})`;
  if (before?.omission && (before.kind === "omitted" || after?.kind !== "folder"))
    return `no checkpoint has it as it is now (${OMISSIONS[before.omission]})`;
  if (after?.omission && (after.kind === "omitted" || before?.kind !== "folder")) return notKept(after.omission);
  return undefined;
}

export function planFiles(store: Store, aim: FilePlanInput): FilePlan {
  const same = aim.isSame ?? ((_, a, b) => isSame(a, b));
  const plan: FilePlan = { steps: [], left: [] };
  /** Folders that the target has, and that will not be there. */
  const missing = new Set<Bytes>();
  for (const change of compare(store, aim.now, aim.target)) {
    const { path, before, after } = change;
    const [parent, name] = splitPath(path);
    const leadsToChosen = after?.kind === "folder" && aim.paths.some((each) => each.startsWith(`${path}/`));
    if (!(name === DRAFT || leadsToChosen || isChosen(path, aim.paths)) || same(path, before, after)) continue;
    const starts = aim.replaceable.map((listing) => entryAt(store, listing, path));
    const replaceable =
      !missing.has(parent) &&
      (name === DRAFT ||
        starts.some((start) => same(path, before, start) || (aim.resumed && isHalfway(before, start, after))));
    const cause = replaceable || (before?.omission && isSameMode(change)) ? obstacle(change, aim) : CHANGED_SINCE;
    // Of a large ignored folder, the checkpoint has the tracked files.
    const inPart = replaceable && !before && after?.kind === "folder" && holdsAny(store, after);
    if (!cause || inPart) plan.steps.push(change);
    else if (after?.kind === "folder" && before?.kind !== "folder") missing.add(path);
    // Git ignores another repository's history, but unlike a build's output nothing makes that again.
    const ignored = (before ?? after)?.ignored && after?.omission !== "repository";
    const wasChanged = !same(path, starts[0], after);
    if (cause && (wasChanged || !ignored)) plan.left.push({ name: path, cause, matters: wasChanged && !ignored });
  }
  return keepFoldersOfLeft(plan);
}

/** A folder cannot go while something in it stays. */
function keepFoldersOfLeft({ steps, left }: FilePlan): FilePlan {
  const holding = new Set<Bytes>();
  for (const { name } of left) {
    for (let [folder] = splitPath(name); folder && !holding.has(folder); [folder] = splitPath(folder))
      holding.add(folder);
  }
  const stays = ({ path, before, after }: PathChange): boolean =>
    before?.kind === "folder" && after?.kind !== "folder" && holding.has(path);
  const blocked = steps.filter((step) => stays(step) && step.after);
  return {
    steps: steps.filter((step) => !stays(step)),
    left: [...left, ...blocked.map(({ path }) => ({ name: path, cause: "a folder is in the way", matters: true }))],
  };
}
