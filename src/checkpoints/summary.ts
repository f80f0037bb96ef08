/** What a run changed, in few enough words for its log, which outlasts the checkpoints. */

import { join } from "node:path";
import { fromBytes, toBytes } from "../evaluate/operation.ts";
import { linesOf } from "../git/files.ts";
import type { Oid } from "../git/git.ts";
import type { RefUpdate } from "../git/ref-updates.ts";
import { BRANCHES, type Refs } from "../git/refs.ts";
import { AT } from "../system/constants.ts";
import { statPath } from "../system/stat.ts";
import { shorten } from "../text/display.ts";
import { compare, isNotable, verbOf } from "./compare.ts";
import { keptGit } from "./contents.ts";
import { compareRefs, refsOf } from "./plan-repository.ts";
import type { Checkpoint, State, Store } from "./store.ts";

const MOST_LISTED = 1000;
const LONGEST_SUBJECT = 200;

export interface ChangedFile {
  /** From `top`. */
  path: string;
  change: "added" | "changed" | "deleted";
  ignored?: true;
  /** When it was last written. */
  timeMs?: number;
}

interface CommitSummary {
  id: Oid;
  subject: string;
  timeMs: number;
}

/** Each list is cut short, with the files that git does not ignore first. The counts are whole. */
export interface Changes {
  top: string;
  counts: Record<ChangedFile["change"] | "ignored" | "commits", number>;
  files: ChangedFile[];
  refs: RefUpdate[];
  /** Oldest first. */
  commits: CommitSummary[];
}

const tipsOf = (refs: Refs, wanted: (name: string) => boolean = () => true): Oid[] =>
  [...refs].flatMap(([name, value]) => (wanted(name) && !value.startsWith("ref: ") ? value : []));

const changedMs = (path: string): number | undefined => statPath(path, AT.SYMLINK_NOFOLLOW)?.changedMs;

/** Those that HEAD or a branch has gained, less the older ones that came from a remote. */
async function commitsBetween(store: Store, first: Checkpoint, before: Refs, after: Refs): Promise<CommitSummary[]> {
  const known = new Set(tipsOf(before));
  const tips = tipsOf(after, (name) => name === "HEAD" || name.startsWith(BRANCHES)).filter((id) => !known.has(id));
  const git = tips.length ? keptGit(store, first.subject) : undefined;
  if (!git) return [];
  const list = async (without: Oid[], ...options: string[]): Promise<string[]> => {
    const input = [...tips, ...[...known, ...without].map((id) => `^${id}`), ""].join("\n");
    return linesOf(await git.run(["rev-list", "--ignore-missing", ...options, "--stdin"], { input }));
  };
  const [lines, local] = await Promise.all([
    list([], "--topo-order", "--reverse", "--format=%H %ct %s"),
    list(tipsOf(after, (name) => name.startsWith("refs/remotes/"))).then((ids) => new Set(ids)),
  ]);
  return lines.flatMap((line) => {
    const [, id = "", seconds, subject = ""] = /^([0-9a-f]+) (\d+) (.*)$/s.exec(line) ?? [];
    const statedMs = Number(seconds) * 1000;
    if (!id || !(local.has(id) || statedMs + 1000 > first.timeMs)) return [];
    // A commit states its time in whole seconds, and as its maker pleases.
    const file = statPath(toBytes(join(store.gitFolder, "objects", id.slice(0, 2), id.slice(2))));
    return { id, subject: shorten(fromBytes(subject), LONGEST_SUBJECT), timeMs: file?.modifiedMs ?? statedMs };
  });
}

export async function summariseChanges(store: Store, first: Checkpoint, last: State): Promise<Changes> {
  const { top } = first.subject;
  const changes = compare(store, first.files, last.files).filter((change) => isNotable(store, change));
  const { ignored = [], plain = [] } = Object.groupBy(changes, ({ before, after }) =>
    (after ?? before)?.ignored ? "ignored" : "plain",
  );
  const files = [...plain, ...ignored].slice(0, MOST_LISTED).map((change, index): ChangedFile => {
    const timeMs = changedMs(`${toBytes(top)}/${change.path}`);
    return {
      path: fromBytes(change.path),
      change: verbOf(change),
      ignored: index >= plain.length || undefined,
      timeMs,
    };
  });
  const [before, after] = [refsOf(store, first), refsOf(store, last)];
  const commits = await commitsBetween(store, first, before, after);
  const counts = { added: 0, changed: 0, deleted: 0, ignored: ignored.length, commits: commits.length };
  for (const change of plain) counts[verbOf(change)]++;
  const refs = compareRefs(before, after).slice(0, MOST_LISTED);
  return {
    top,
    counts,
    files,
    refs: refs.map((ref) => ({ ...ref, name: fromBytes(ref.name) })),
    commits: commits.slice(-MOST_LISTED),
  };
}
