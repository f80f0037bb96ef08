/** For `why`: what the rules would say to the commit or the push that a git command is about to make. */

import type { Exec, Firing } from "../../evaluate/operation.ts";
import { invokedAs } from "../../evaluate/whole-command.ts";
import { changedFiles, type Difference, parseRawDiff } from "../../git/checkout.ts";
import { pathIn, readRegularFile, splitAtNul } from "../../git/files.ts";
import { emptyTree } from "../../git/git.ts";
import { copyIndex } from "../../git/index-file.ts";
import { type GitCommand, readGitCommand } from "../../git/push-command.ts";
import { readRefs, resolveRef } from "../../git/refs.ts";
import { type Content, lazily } from "./change.ts";
import { type ActorState, judgeChange } from "./clauses.ts";
import { shortRef } from "./findings.ts";
import { judgeMoves, judgeUnknown, movesOf, UNREADABLE } from "./push-moves.ts";
import type { WatchedLayer } from "./watched-layer.ts";
import type { Checkout, WatchedProject } from "./watched-project.ts";

/** What is staged, and with `--all` every change to a tracked file. */
async function stagedIn(
  { git, scratch }: WatchedProject,
  checkout: Checkout,
  head: string | undefined,
  args: string[],
): Promise<Content> {
  const index = `${scratch}/foreseen`;
  await copyIndex(git, checkout.own, index);
  const diff = ["diff-index", "--cached", "--raw", "-z", "--no-renames", head ?? emptyTree(git.hash)];
  const staged = parseRawDiff(splitAtNul(await git.run(diff, { index })));
  const all = args.some((word) => /^(--all|-[qsv]*a\w*)$/.test(word));
  const unstaged = all ? (await changedFiles(git, checkout.top, index)).filter(({ before }) => before) : [];
  const byPath = new Map<string, Difference>(staged.map((each) => [each.path, each]));
  for (const each of unstaged) byPath.set(each.path, { ...each, ...byPath.get(each.path), after: each.after });
  const edits = [...byPath.values()];
  const onDisk = new Map(
    unstaged.flatMap(({ path, after }) => (after ? [[after.id, pathIn(checkout.top, path)] as const] : [])),
  );
  const read: Content["read"] = async (ids) => {
    const files = ids.flatMap((id) =>
      onDisk.has(id) ? [[id, { content: readRegularFile(onDisk.get(id) as Buffer) ?? Buffer.alloc(0) }] as const] : [],
    );
    return new Map<string, { content: Buffer }>([...files, ...(await git.read(ids))]);
  };
  const paragraphs = args.flatMap((word, at) => (/^(--message|-[aqsv]*m)$/.test(args[at - 1] ?? "") ? word : []));
  const messages = paragraphs.length > 0 ? [paragraphs.join("\n\n")] : [];
  const committed = async () => new Map(edits.map(({ path, after }) => [path, after]));
  return { edits: [edits], read, paths: [...byPath.keys()], messages, clean: false, committed, checkout };
}

function predictCommit(
  watched: WatchedLayer,
  state: ActorState,
  { cwd, args }: GitCommand,
): Promise<Firing[]> | Firing[] {
  const { project } = watched;
  const checkout = project.checkoutAround(cwd);
  if (!checkout) return [];
  const { name, id } = resolveRef(readRefs({ own: checkout.own, common: project.git.common }), "HEAD");
  const content = lazily(() => stagedIn(project, checkout, id, args));
  return judgeChange(watched, state, { op: "commit", target: shortRef(name), ref: name, content });
}

export async function predictChange(watched: WatchedLayer, state: ActorState, exec: Exec): Promise<Firing[]> {
  const invoked = invokedAs(exec.argv, exec.environment(), exec.cwd);
  if (!/(^|\/)git$/.test(invoked.argv[0] ?? "")) return [];
  const command = readGitCommand(invoked);
  if (command.subcommand === "commit") return predictCommit(watched, state, command);
  if (command.subcommand !== "push") return [];
  const moves = await movesOf(watched.project, command);
  return moves ? judgeMoves(watched, state, moves) : judgeUnknown(watched, state, UNREADABLE);
}
