/** Follows the refs of the project's repository, and judges the commits that its branches and HEADs come to hold. */

import { type Bytes, type Firing, fromBytes } from "../../evaluate/operation.ts";
import { listCommits } from "../../git/commits.ts";
import { markTime } from "../../git/file-times.ts";
import { readBytes } from "../../git/files.ts";
import type { Oid } from "../../git/git.ts";
import { fetchedIds, isId } from "../../git/origins.ts";
import {
  type RefFile,
  type RefUpdate,
  refFileIn,
  TABLE_LIST,
  updatesByRename,
  worktreeOnBranch,
} from "../../git/ref-updates.ts";
import { dropDeniedFromReflogs } from "../../git/reflog.ts";
import { BRANCHES } from "../../git/refs.ts";
import { readWork, type Work, withoutReplayed } from "../../git/replay.ts";
import { isWithin } from "../../project/files.ts";
import { ownFoldersOf } from "../../project/git.ts";
import { readStrings } from "../../system/proc.ts";
import type { Asked } from "../asked.ts";
import { type Change, contentOf, type Unknown } from "../changes/change.ts";
import { judgeChange, testsBranch } from "../changes/clauses.ts";
import { shortRef } from "../changes/findings.ts";
import type { WatchedLayer } from "../changes/watched-layer.ts";
import type { Run } from "../run.ts";

export const unseenWrite = (path: Bytes): Unknown => ({
  why: `${fromBytes(path)} would change in a way that shows what it holds only afterwards`,
  next: "move refs with git's own commands",
});

/** Undefined where the new values cannot be known beforehand. */
export function updatesOf(file: RefFile | undefined, asked: Asked<"ref">): RefUpdate[] | undefined {
  if (!file || asked.topic.unseen) return undefined;
  if (asked.renamed) return updatesByRename(file, asked.renamed);
  // This is either a new link, whose content is unknown, or a change of mode, which moves no ref.
  return asked.op === "create" ? undefined : [];
}

/** `git worktree add` writes a first HEAD in place, before any commit is checked out. */
function startsWorktree(file: RefFile | undefined, { op, actor, topic }: Asked<"ref">): boolean {
  const isFirst = op === "create" && file?.name === "HEAD" && file.folder !== topic.common;
  return isFirst && (readStrings(actor.pid, "cmdline")?.includes("worktree") ?? false);
}

/** A symbolic ref moves with another, whose moves are not judged as its own. Only HEAD may name a branch. */
const followsUnjudged = ({ name, after = "" }: RefUpdate): boolean =>
  after.startsWith("ref: ") && !(name === "HEAD" && after.startsWith(`ref: ${BRANCHES}`));

export async function judgeRef(run: Run, asked: Asked<"ref">): Promise<Firing[]> {
  const watched = run.changes.of(asked.layer) as WatchedLayer;
  const { origins, transfers } = watched.project;
  const file = refFileIn(asked.topic.common, asked.target);
  if (startsWorktree(file, asked)) return [];
  const updates = updatesOf(file, asked);
  const unseen = (): Promise<Firing[]> =>
    judgeChange(watched, asked, { op: "commit", target: "", content: unseenWrite(asked.target) });
  if (!file || !updates) {
    if (!file || !/^refs\/(?!heads(\/|$))./.test(file.name)) return unseen();
    origins.noteRef(file.name.replace(/\.lock$/, ""), undefined, "run");
    return [];
  }
  const transfer = transfers.get(asked.actor.pid);
  const firings: Firing[] = [];
  for (const update of updates) {
    const { name, after } = update;
    if (isId(after) && transfer?.kind === "fetch") origins.noteFetched(after, transfer.startMs);
    if (name === "HEAD") watched.project.visited.add(file.folder);
    if (name !== "HEAD" && !name.startsWith(BRANCHES)) {
      if (isId(after) && name.startsWith("refs/")) origins.noteRef(name, after, transfer ? "transport" : "run");
    } else if (isId(after)) firings.push(...(await judgeMove(watched, asked, file, { ...update, after })));
    else if (followsUnjudged(update)) firings.push(...(await unseen()));
  }
  return firings;
}

/** The run's earlier commits that the branch gains, less those that only replay what it held. */
async function gainedBy(
  { project: { git, origins } }: WatchedLayer,
  { before, after }: Moved,
  fresh: Work[],
): Promise<Work[]> {
  const held = isId(before) ? [before] : [];
  const works = new Map([...origins.accepted, ...fresh.map((work) => [work.commit.id, work] as const)]);
  if (works.size === 0) return [];
  const bases = [...works.values()].flatMap(({ commit }) => commit.parents).filter((id) => !works.has(id));
  const [gained, dropped] = await Promise.all([
    listCommits(git, [after], held.length ? held : bases),
    listCommits(git, held, [after]),
  ]);
  const replays = ({ clean, original, commit }: Work): boolean =>
    clean && original?.message === commit.message && dropped.includes(original.id);
  return gained.flatMap((id) => works.get(id) ?? []).filter((work) => !replays(work));
}

type Moved = RefUpdate & { after: Oid };

async function judgeMove(watched: WatchedLayer, asked: Asked<"ref">, file: RefFile, moved: Moved): Promise<Firing[]> {
  const { project, layer } = watched;
  const { git, origins } = project;
  const { name, after } = moved;
  // Rules on pushes alone follow only the remote-tracking refs.
  if (!watched.baseline && !layer.clauses.some(({ clause }) => clause.event.op === "commit")) return [];
  const checkout = project.checkoutOf(name === "HEAD" ? file.folder : worktreeOnBranch(git.common, name));
  const tips = origins.tips();
  const fresh: Work[] = [];
  for (const work of await readWork(git, await origins.unjudged(after, tips))) {
    fresh.push(await withoutReplayed(git, work, tips, checkout.own));
  }
  asked.onAnswer((allowed) => {
    if (allowed) for (const work of fresh) origins.accept(work);
    else if (file.name !== TABLE_LIST) dropDeniedFromReflogs(git.common, name, after);
  });
  // A commit is judged once, except by the clauses that may say something else on another branch.
  const gained = name !== "HEAD" && layer.clauses.some(testsBranch) ? await gainedBy(watched, moved, fresh) : fresh;
  const firings: Firing[] = [];
  for (const work of new Set([...fresh, ...gained])) {
    const tip = (fresh.at(-1) ?? gained.at(-1))?.commit.tree;
    const content = contentOf(git, [work], tip, checkout);
    const change: Change = { op: "commit", target: shortRef(name), ref: name, content: async () => content };
    const fired = (index: number): boolean => firings.some(({ clause }) => clause === index);
    const chosen: Parameters<typeof judgeChange>[3] = (clause) =>
      (testsBranch(clause) ? gained : fresh).includes(work) && !fired(layer.clauses.indexOf(clause));
    firings.push(...(await judgeChange(watched, asked, change, chosen)));
  }
  return firings;
}

/** Notes what the run commits in another repository, so that fetching it from there does not make it someone else's. */
export async function noteForeignRef(
  run: Run,
  { layer, target, renamed, actor }: Asked<"foreignRef">,
): Promise<Firing[]> {
  const { origins, transfers, git } = (run.changes.of(layer) as WatchedLayer).project;
  const [, folder, name] = /^(.*?)\/(refs\/(?:heads|tags)\/.+|HEAD|reftable\/tables\.list)$/s.exec(target) ?? [];
  if (!renamed || !folder || !name || transfers.has(actor.pid) || isWithin(fromBytes(target), git.common)) return [];
  const own = fromBytes(folder);
  // A remote receives what was committed elsewhere, and a pull brings what others committed.
  if (readStrings(actor.pid, "cmdline")?.some((word) => word.endsWith("receive-pack"))) return [];
  try {
    const updates = name === TABLE_LIST ? updatesByRename({ folder: own, name }, renamed) : undefined;
    const ids = updates?.map(({ after }) => after) ?? [readBytes(Buffer.from(renamed.path, "latin1")).trim()];
    for (const id of ids) if (isId(id) && !fetchedIds(own).includes(id)) origins.noteMadeElsewhere(id);
  } catch {
    // A file with such a name need not belong to any repository, and no rule covers it.
  }
  return [];
}

/** Notes the start and the end of a `git fetch`. */
export async function noteFetch(run: Run, { layer, actor, status }: Asked<"fetch">): Promise<Firing[]> {
  const { origins, transfers, git } = (run.changes.of(layer) as WatchedLayer).project;
  const transfer = transfers.get(actor.pid);
  if (status === undefined) {
    if (transfer?.kind !== "fetch") transfers.set(actor.pid, { kind: "fetch", startMs: await markTime() });
  } else if (transfer?.kind === "fetch") {
    transfers.delete(actor.pid);
    for (const id of ownFoldersOf(git.common).flatMap(fetchedIds)) origins.noteFetched(id, transfer.startMs);
  }
  return [];
}
