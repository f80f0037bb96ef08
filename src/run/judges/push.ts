/**
 * Judges a push before it reaches the remote: when `git push` starts, or else when its transport does. A remote on
 * this machine is also watched itself, for whatever moves its refs in another way.
 */

import { basename } from "node:path";
import type { Firing } from "../../evaluate/operation.ts";
import { invokedAs } from "../../evaluate/whole-command.ts";
import { listCommits } from "../../git/commits.ts";
import { isId } from "../../git/origins.ts";
import { type GitCommand, readGitCommand } from "../../git/push-command.ts";
import { refFileIn, updatesByUnlink } from "../../git/ref-updates.ts";
import { readStoredRefs } from "../../git/refs.ts";
import { destinationOf } from "../../git/remotes.ts";
import { closest } from "../../policy/suggest.ts";
import { readLink, readStat, readStrings } from "../../system/proc.ts";
import { ancestry } from "../../system/process-tree.ts";
import type { Asked } from "../asked.ts";
import { judgeMoves, judgeUnknown, type Move, movesOf, UNREADABLE } from "../changes/push-moves.ts";
import type { WatchedLayer } from "../changes/watched-layer.ts";
import type { WatchedProject } from "../changes/watched-project.ts";
import type { Run } from "../run.ts";
import { unseenWrite, updatesOf } from "./commit.ts";

/** The subcommands that start a transport themselves. */
const CONNECTING = ["push", "send-pack", "fetch", "pull", "clone", "ls-remote", "remote", "archive", "fetch-pack"];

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
