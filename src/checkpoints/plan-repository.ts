/** Decides how HEAD, the refs, the index and git's other files can be taken to a checkpoint's. */

import { join } from "node:path";
import { type Bytes, fromBytes, toBytes } from "../evaluate/operation.ts";
import { stagedDigest } from "../git/index-entries.ts";
import type { RefUpdate } from "../git/ref-updates.ts";
import { BRANCHES, type Refs, readStoredRefs, resolveRef } from "../git/refs.ts";
import { listFolder } from "../system/proc.ts";
import { decodeRefs } from "./capture.ts";
import type { PathChange } from "./compare.ts";
import { type Entry, isSame } from "./listing.ts";
import { CHANGED_SINCE, type FilePlan, type Left, notKept, planFiles } from "./plan-files.ts";
import type { RepositoryState, State, Store, Subject } from "./store.ts";

/** A remote's refs say what the remote has, which no undo changes. */
const LOCAL_REF = /^(HEAD$|refs\/(heads|tags)\/|refs\/stash$)/;
/** Git's files that make sense only with the HEAD that they were written for. */
const GOES_WITH_HEAD = /^(index$|[A-Z_]+$|rebase-|sequencer)/;
/** Git's folders that hold more than a checkpoint lists, and so are never deleted. */
const LISTED_IN_PART = /^(logs(\/refs)?|info|hooks)$/;

export interface RepositoryPlan extends FilePlan {
  /** The steps in the git folder that a linked worktree shares. */
  shared: PathChange[];
  refs: RefUpdate[];
  target: RepositoryState;
}

export const refsOf = (store: Store, { repository }: State): Refs =>
  repository ? decodeRefs(store.require(repository.refs)) : new Map();

export function compareRefs(before: Refs, after: Refs): RefUpdate[] {
  const names = [...new Set([...before.keys(), ...after.keys()])].sort();
  return names
    .map((name) => ({ name, before: before.get(name), after: after.get(name) }))
    .filter((change) => change.before !== change.after);
}

export const isLocal = ({ name }: RefUpdate): boolean => LOCAL_REF.test(name);

/** `git status` rewrites the index and changes nothing by it. */
export function sameGitFile(store: Store, { hash }: Subject) {
  const staged = (entry: Entry): string => {
    try {
      return stagedDigest(store.require(entry.id), hash);
    } catch {
      return entry.id;
    }
  };
  return (path: Bytes, a: Entry | undefined, b: Entry | undefined): boolean =>
    isSame(a, b) || (path === "index" && a?.kind === "file" && b?.kind === "file" && staged(a) === staged(b));
}

function branchesElsewhere({ own, common }: NonNullable<Subject["git"]>): Set<Bytes> {
  const linked = listFolder(toBytes(join(common, "worktrees"))).map((name) =>
    join(common, "worktrees", fromBytes(name)),
  );
  const others = [common, ...linked].filter((folder) => folder !== own);
  return new Set(others.map((folder) => resolveRef(readStoredRefs(folder, common), "HEAD").name).filter(isBranch));
}

const isBranch = (name: Bytes): boolean => name.startsWith(BRANCHES);

export interface Aim {
  now: State;
  target: State;
  /** The states whose version of anything may be replaced. The first is the one whose changes are taken back. */
  replaceable: State[];
  paths: Bytes[];
  resumed: boolean;
}

export function planRepository(store: Store, subject: Subject, aim: Aim): RepositoryPlan | undefined {
  const target = aim.target.repository;
  if (!subject.git || !target || aim.paths.length > 0) return undefined;
  const { refs, left, keepsHead } = planRefs(store, subject.git, aim);
  const [own, shared] = [planGitFiles(store, subject, aim, "files"), planGitFiles(store, subject, aim, "shared")];
  const inGit = [...own.left, ...shared.left, ...lostGitFolders(aim)];
  return {
    target,
    refs,
    steps: own.steps.filter(({ path }) => !(keepsHead && GOES_WITH_HEAD.test(path))),
    shared: shared.steps,
    left: [...left, ...inGit.map((each) => ({ ...each, name: `.git/${each.name}` }))],
  };
}

function planGitFiles(store: Store, subject: Subject, aim: Aim, part: "files" | "shared"): FilePlan {
  const target = aim.target.repository?.[part];
  if (!target) return { steps: [], left: [] };
  const { steps, left } = planFiles(store, {
    ...aim,
    now: aim.now.repository?.[part],
    target,
    replaceable: aim.replaceable.map(({ repository }) => repository?.[part]),
    isSame: sameGitFile(store, subject),
  });
  return { steps: steps.filter(({ path, after }) => after || !LISTED_IN_PART.test(path)), left };
}

/** The git folders of submodules and worktrees that went with the changes which are taken back. */
function lostGitFolders({ target, now, replaceable: [start] }: Aim): Left[] {
  const present = new Set([now, start].flatMap((state) => state?.repository?.others ?? []));
  const lost = target.repository?.others?.filter((name) => !present.has(name)) ?? [];
  return lost.map((name) => ({ name, cause: notKept("repository"), matters: true }));
}

function planRefs(store: Store, git: NonNullable<Subject["git"]>, aim: Aim) {
  const now = refsOf(store, aim.now);
  const starts = aim.replaceable.map((state) => refsOf(store, state));
  const elsewhere = branchesElsewhere(git);
  const wasLost = starts[0]?.size === 0;
  const changes = compareRefs(now, refsOf(store, aim.target)).filter((change) => wasLost || isLocal(change));
  const changedSince = (name: Bytes): boolean =>
    changes.some((change) => change.name === name) && !starts.some((start) => start.get(name) === now.get(name));
  const current = resolveRef(now, "HEAD").name;
  // Someone has switched branches or committed since, and goes on from there.
  const keepsHead = changedSince("HEAD") || changedSince(current);
  const causeFor = ({ name, before }: RefUpdate): string | undefined => {
    if (!starts.some((start) => start.get(name) === before)) return CHANGED_SINCE;
    if (keepsHead && (name === "HEAD" || name === current)) return "in use since";
    return elsewhere.has(name) ? "checked out in another worktree" : undefined;
  };
  const left: Left[] = changes.flatMap((change) => {
    const cause = causeFor(change);
    const matters = starts[0]?.get(change.name) !== change.after && !elsewhere.has(change.name);
    return cause ? { name: change.name, cause, matters } : [];
  });
  return { refs: changes.filter((change) => !causeFor(change)), left, keepsHead };
}
