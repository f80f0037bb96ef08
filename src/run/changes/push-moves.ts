/** The refs that a push would move on the project's remotes, and the clauses that fire on them. */

import type { Bytes, Firing } from "../../evaluate/operation.ts";
import { listCommits, readCommits } from "../../git/commits.ts";
import type { Git, Oid } from "../../git/git.ts";
import { isId } from "../../git/origins.ts";
import { type GitCommand, plainArguments, readPush } from "../../git/push-command.ts";
import { findPushSource, type PushedRef, planPush, refsOfRemote } from "../../git/push-plan.ts";
import { worktreeOnBranch } from "../../git/ref-updates.ts";
import { readWork } from "../../git/replay.ts";
import { type Change, contentOf, lazily, type Unknown } from "./change.ts";
import { type ActorState, judgeChange, testsBranch } from "./clauses.ts";
import { shortRef } from "./findings.ts";
import type { WatchedLayer } from "./watched-layer.ts";
import type { Checkout, WatchedProject } from "./watched-project.ts";

export const UNREADABLE: Unknown = {
  why: "what this push would send cannot be told before the remote answers",
  next: "push one branch by its name, as in `git push origin BRANCH`",
};

/** One ref that would move, and the commits that the remote has already. */
export interface Move {
  git: Git;
  ref: PushedRef;
  present: Oid[];
  checkout: Checkout;
  args?: string[];
}

function changeOf({ git, ref: { name, after, rewrites, unknown }, checkout, args }: Move, present: Oid[]): Change {
  const content = lazily(async () => {
    const commits = await readCommits(git, after ? await listCommits(git, [after], present) : []);
    return contentOf(git, await readWork(git, commits), commits.at(-1)?.tree, checkout);
  });
  return { op: "push", target: shortRef(name), ref: name, rewrites, args, content: unknown ? UNREADABLE : content };
}

/** A clause fires once, for all the refs that it objects to. */
export async function judgeMoves(watched: WatchedLayer, state: ActorState, moves: Move[]): Promise<Firing[]> {
  const firings: Firing[] = [];
  for (const move of moves) {
    // To a clause about one branch, a commit is new even if the remote has it on another.
    const onBranch = move.ref.before ? [move.ref.before] : move.present;
    firings.push(...(await judgeChange(watched, state, changeOf(move, onBranch), testsBranch)));
    firings.push(
      ...(await judgeChange(watched, state, changeOf(move, move.present), (clause) => !testsBranch(clause))),
    );
  }
  return [...Map.groupBy(firings, ({ clause }) => clause).values()].map((group) => ({
    ...(group[0] as Firing),
    target: [...new Set(group.map(({ target }) => target))].join(", "),
  }));
}

export const judgeUnknown = (watched: WatchedLayer, state: ActorState, content: Unknown): Promise<Firing[]> =>
  judgeChange(watched, state, { op: "push", target: "", content });

/** Undefined if any ref could move. */
export async function movesOf(project: WatchedProject, command: GitCommand): Promise<Move[] | undefined> {
  const push = readPush(command);
  if (push.options.has("help") || (push.options.has("dry-run") && !push.unknown)) return [];
  const [source, remotes] = await Promise.all([findPushSource(push), project.remotes()]);
  if (!source) return [];
  const isProject = source.common === project.git.common;
  const believed = (name: Bytes, id: Oid): boolean => !isProject || project.origins.reflectsRemote(name, id);
  const tracked = [...source.refs].filter(
    ([name, id]) => name.startsWith("refs/remotes/") && isId(id) && believed(name, id),
  );
  if (source.config.isOn(`remote.${source.remote}.mirror`)) push.options.add("mirror");
  const args = plainArguments(push, source.config.all(`remote.${source.remote}.push`));
  const moves: Move[] = [];
  for (const destination of source.destinations) {
    // Another machine may be one of the remotes under a name that only ssh or a proxy knows.
    if (!remotes.has(destination.key) && !(isProject && !destination.key.startsWith("file:"))) continue;
    const theirs = refsOfRemote(source, destination, believed);
    const refs = await planPush(push, source, destination, theirs, project.scratch);
    if (!refs) return undefined;
    const present = [...theirs, ...tracked].map(([, id]) => id).filter(isId);
    for (const ref of refs) {
      const own = isProject ? (worktreeOnBranch(source.common, ref.source ?? "") ?? source.own) : undefined;
      moves.push({ git: project.gitOf(source.common), ref, present, checkout: project.checkoutOf(own), args });
    }
  }
  return moves;
}
