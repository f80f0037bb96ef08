/**
 * Judges a push before it reaches the remote: when `git push` starts, or else when its transport does. A remote on
 * this machine is also watched itself, for whatever moves its refs in another way.
 */

import { basename } from "node:path";
import type { Bytes, Firing } from "../../evaluate/operation.ts";
import { invokedAs } from "../../evaluate/whole-command.ts";
import { listCommits, readCommits } from "../../git/commits.ts";
import type { Git, Oid } from "../../git/git.ts";
import { isId } from "../../git/origins.ts";
import { type GitCommand, plainArguments, readGitCommand, readPush } from "../../git/push-command.ts";
import { findPushSource, type PushedRef, planPush, refsOfRemote } from "../../git/push-plan.ts";
import { holderOf, refFileIn, updatesByUnlink } from "../../git/ref-updates.ts";
import { readStoredRefs } from "../../git/refs.ts";
import { destinationOf } from "../../git/remotes.ts";
import { readWork } from "../../git/replay.ts";
import { closest } from "../../policy/suggest.ts";
import { readLink, readStat, readStrings } from "../../system/proc.ts";
import { ancestry } from "../../system/process-tree.ts";
import type { Asked } from "../asked.ts";
import { type Change, contentOf, lazily, type Unknown } from "../changes/change.ts";
import { type ActorState, judgeChange, testsBranch } from "../changes/clauses.ts";
import { shortRef } from "../changes/findings.ts";
import type { WatchedLayer } from "../changes/watched-layer.ts";
import type { Checkout, WatchedProject } from "../changes/watched-project.ts";
import type { Run } from "../run.ts";
import { unseenWrite, updatesOf } from "./commit.ts";

/** The subcommands that start a transport themselves. */
const CONNECTING = ["push", "send-pack", "fetch", "pull", "clone", "ls-remote", "remote", "archive", "fetch-pack"];

const UNREADABLE: Unknown = {
  why: "what this push would send cannot be told before the remote answers",
  next: "push one branch by its name, as in `git push origin BRANCH`",
};

/** One ref that would move, and the commits that the remote has already. */
interface Move {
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
async function judgeMoves(watched: WatchedLayer, state: ActorState, moves: Move[]): Promise<Firing[]> {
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

const judgeUnknown = (watched: WatchedLayer, state: ActorState, content: Unknown): Promise<Firing[]> =>
  judgeChange(watched, state, { op: "push", target: "", content });

/** Undefined if any ref could move. */
async function movesOf(project: WatchedProject, command: GitCommand): Promise<Move[] | undefined> {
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
      const own = isProject ? (holderOf(source.common, ref.source ?? "") ?? source.own) : undefined;
      moves.push({ git: project.gitOf(source.common), ref, present, checkout: project.checkoutOf(own), args });
    }
  }
  return moves;
}

async function judgeCommand(
  run: Run,
  asked: Asked<"push"> | Asked<"transport">,
  pid: number,
  command: GitCommand,
): Promise<Firing[]> {
  const watched = run.changes.of(asked.layer) as WatchedLayer;
  const moves = await movesOf(watched.project, command);
  const refs = moves && new Set(moves.map(({ ref }) => `${ref.name} ${ref.after}`));
  asked.onAnswer((allowed) => {
    if (allowed) watched.project.transfers.set(pid, { kind: "push", startTime: readStat(pid)?.startTime, refs });
  });
  return moves ? judgeMoves(watched, asked, moves) : judgeUnknown(watched, asked, UNREADABLE);
}

function allowedPush({ transfers }: WatchedProject, pid: number) {
  const transfer = transfers.get(pid);
  return transfer?.kind === "push" && transfer.startTime === readStat(pid)?.startTime ? transfer : undefined;
}

export async function judgePush(run: Run, asked: Asked<"push">): Promise<Firing[]> {
  const { target, command: { environment = [], cwd = "/" } = {} } = asked;
  const command = readGitCommand(invokedAs(target.split("\0"), environment, cwd));
  // This one only carries out, over HTTP, the push that was judged above it.
  if (command.args.includes("--stateless-rpc") || !/^(push|send-pack)$/.test(command.subcommand)) return [];
  return judgeCommand(run, asked, asked.actor.pid, command);
}

/** The nearest git at or above a process that talks to a remote, under whatever name and spelling. */
function connectingGit(start: number): { pid: number; command: GitCommand } | undefined {
  for (const { pid, parent } of ancestry(start, process.pid)) {
    const argv = readStrings(pid, "cmdline") ?? [];
    // A child that has yet to exec still shows its parent's arguments.
    if (argv.join() === readStrings(parent, "cmdline")?.join()) continue;
    const command = readGitCommand(invokedAs(argv, readStrings(pid, "environ") ?? [], "/"));
    const isGit = basename(readLink(`/proc/${pid}/exe`) ?? "") === "git";
    if (/^(remote-|receive-pack)/.test(command.subcommand) || !(isGit || CONNECTING.includes(command.subcommand)))
      continue;
    // Git has gone where `-C` sent it, and has corrected a slip in the subcommand.
    const subcommand = CONNECTING.includes(command.subcommand)
      ? command.subcommand
      : (closest(command.subcommand, CONNECTING) ?? "push");
    return {
      pid,
      command: { ...command, subcommand, cwd: invokedAs([], [], readLink(`/proc/${pid}/cwd`) ?? "/").cwd },
    };
  }
}

export async function judgeTransport(run: Run, asked: Asked<"transport">): Promise<Firing[]> {
  const watched = run.changes.of(asked.layer) as WatchedLayer;
  const { pid, command } = connectingGit(asked.actor.pid) ?? {};
  if (pid && command) {
    const pushes = /^(push|send-pack)$/.test(command.subcommand) && !allowedPush(watched.project, pid);
    return pushes ? judgeCommand(run, asked, pid, command) : [];
  }
  // A library speaks git's protocol itself, and only the repository's name shows.
  const path = /receive-pack '?([^'\0]+)/.exec(asked.target)?.[1];
  const isRemote = path && (await watched.project.remotes()).has(destinationOf(`host:${path}`, "/").key);
  return isRemote ? judgeUnknown(watched, asked, UNREADABLE) : [];
}

export async function judgeRemoteRef(run: Run, asked: Asked<"ref">): Promise<Firing[]> {
  const watched = run.changes.of(asked.layer) as WatchedLayer;
  const { project } = watched;
  const { common, unseen } = asked.topic;
  const file = refFileIn(common, asked.target);
  const updates = file && !unseen && asked.op === "unlink" ? updatesByUnlink(file) : updatesOf(file, asked);
  if (!updates) return judgeUnknown(watched, asked, unseenWrite(asked.target));
  const [push] = ancestry(asked.actor.pid, process.pid).flatMap(({ pid }) => allowedPush(project, pid) ?? []);
  const git = project.gitOf(common);
  const moves: Move[] = [];
  for (const { name, before, after } of updates) {
    if (
      !name.startsWith("refs/") ||
      name.startsWith("refs/remotes/") ||
      (push && (push.refs?.has(`${name} ${after}`) ?? true))
    )
      continue;
    const [old, id] = [before, after].map((value) => (isId(value) ? value : undefined));
    const rewrites = old !== undefined && (!id || (await listCommits(git, [old], [id], "-1")).length > 0);
    const ref = { name, before: old, after: id, rewrites, unknown: after !== id };
    moves.push({
      git,
      ref,
      present: [...readStoredRefs(common, common).values()].filter(isId),
      checkout: project.launched,
    });
  }
  return judgeMoves(watched, asked, moves);
}
