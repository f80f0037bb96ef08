/** Separates what a commit's maker edited from what git replayed or merged out of existing commits. */

import { join } from "node:path";
import type { Difference } from "./checkout.ts";
import { type Commit, diffTrees, listCommits, readCommits } from "./commits.ts";
import { linesOf, readBytes } from "./files.ts";
import type { Git, Oid } from "./git.ts";

export interface Work {
  commit: Commit;
  /** Against its first parent. */
  differences: Difference[];
  /** Against what git would have made by itself. For a commit that replays nothing, all of its differences. */
  edits: Difference[];
  /** It merges or replays existing commits, and nothing was edited on the way. */
  clean: boolean;
  /** The existing commit that it is a new version of. */
  original?: Commit;
}

/** How many commits are tried as another's original. A script can make many with one author and one time. */
const MOST_ORIGINALS = 4;

/** With conflict markers where there are conflicts. Undefined if git cannot tell, as in a partial clone. */
async function mergedTree(git: Git, ours: Oid, theirs: Oid): Promise<Oid | undefined> {
  const args = ["merge-tree", "--write-tree", "--no-messages", "--allow-unrelated-histories", ours, theirs];
  return linesOf(await git.run(args, { answers: [1, 128, 129] }))[0];
}

/**
 * The tree of a cherry-pick, worked out as a merge. A stand-in for `onto` makes the picked commit's parent the base.
 */
async function pickedTree(git: Git, picked: Commit, onto: Oid): Promise<Oid | undefined> {
  const parent = picked.parents.slice(0, 1).flatMap((id) => ["-p", id]);
  const [sibling] = linesOf(await git.run(["commit-tree", ...parent, "-m", "sibling", onto], { answers: [1, 128] }));
  return sibling && mergedTree(git, sibling, picked.id);
}

/** What each commit changes. Of a merge, only what git would not have merged by itself is an edit. */
export async function readWork(git: Git, commits: Commit[]): Promise<Work[]> {
  const parents = await readCommits(
    git,
    commits.flatMap((commit) => commit.parents),
  );
  const trees = new Map(parents.map(({ id, tree }) => [id, tree]));
  const diffs = await diffTrees(
    git,
    commits.map(({ parents: [first = ""], tree }) => [trees.get(first), tree]),
  );
  const works: Work[] = [];
  for (const [at, commit] of commits.entries()) {
    const differences = diffs[at] as Difference[];
    const [first = "", ...others] = commit.parents;
    let edits = differences;
    if (others.length > 0) {
      const merged = others.length === 1 ? await mergedTree(git, first, others[0] as Oid) : undefined;
      const sides = merged ? [merged] : others.map((id) => trees.get(id));
      const [against = [], ...more] = await diffTrees(
        git,
        sides.map((tree) => [tree, commit.tree]),
      );
      edits = merged ? against : [against, ...more].reduce(withinPaths, differences);
    }
    works.push({ commit, differences, edits, clean: others.length > 0 && edits.length === 0 });
  }
  return works;
}

function withinPaths(differences: Difference[], others: Difference[]): Difference[] {
  const paths = new Set(others.map(({ path }) => path));
  return differences.filter(({ path }) => paths.has(path));
}

async function originalsOf(git: Git, commit: Commit, existing: Oid[]): Promise<Commit[]> {
  const { authoredSeconds, parents, author, message } = commit;
  const options = [`--max-age=${authoredSeconds}`, "--no-commit-header", "--format=%at %H"];
  const lines = await listCommits(git, existing, parents, ...options);
  const ids = lines.filter((line) => line.startsWith(`${authoredSeconds} `)).map((line) => line.split(" ")[1] as Oid);
  const similarity = (other: Commit): number => Number(other.message === message) + Number(other.tree === commit.tree);
  const found = (await readCommits(git, ids.reverse())).filter((other) => other.author === author);
  return found.sort((a, b) => similarity(b) - similarity(a)).slice(0, MOST_ORIGINALS);
}

/** The existing commit that a rebase is folding into the last one, or that `git merge --squash` brought in. */
async function squashedCommit(git: Git, own: string, existing: Oid[]): Promise<Commit | undefined> {
  const step = linesOf(readBytes(join(own, "rebase-merge/done"))).at(-1) ?? "";
  const named =
    /^[fs]\w* (?:-[cC] )?([0-9a-f]{40,})/.exec(step) ?? /^commit (\w+)/m.exec(readBytes(join(own, "SQUASH_MSG")));
  const [commit] = await readCommits(git, named?.[1]?.match(/^[0-9a-f]{40,64}$/) ?? []);
  return commit && (await listCommits(git, [commit.id], existing)).length === 0 ? commit : undefined;
}

/** Each tree that git could have made for the commit out of existing ones, the likeliest first. */
async function* replaysOf(git: Git, commit: Commit, existing: Oid[], own: string) {
  const originals = await originalsOf(git, commit, existing);
  const amended = originals.filter(({ parents }) => parents.join() === commit.parents.join());
  for (const original of amended) yield { original, tree: original.tree };
  if (commit.parents.length !== 1) return;
  const squashed = await squashedCommit(git, own, existing);
  const picked = originals.filter((original) => !amended.includes(original));
  const [parent] = squashed || picked.length ? await readCommits(git, commit.parents) : [];
  if (!parent) return;
  for (const original of picked) yield { original, tree: await pickedTree(git, original, parent.tree) };
  if (!squashed) return;
  for (const original of amended) yield { original, tree: await pickedTree(git, squashed, original.tree) };
  yield { original: undefined, tree: await mergedTree(git, parent.id, squashed.id) };
}

/** The same work, less what it replays of the commits that `existing` reach. `own` is its worktree's git folder. */
export async function withoutReplayed(git: Git, work: Work, existing: Oid[], own: string): Promise<Work> {
  const { commit, differences } = work;
  let best = work;
  for await (const { original, tree } of replaysOf(git, commit, existing, own)) {
    if (!tree) continue;
    const [against = []] = tree === commit.tree ? [] : await diffTrees(git, [[tree, commit.tree]]);
    // Leaving a part of the original out changes nothing.
    const edits = commit.parents.length > 1 ? against : withinPaths(against, differences);
    const related = original?.message === commit.message || original?.parents.join() === commit.parents.join();
    if (edits.length < best.edits.length || (edits.length === best.edits.length && related && !best.original)) {
      best = { ...work, edits, clean: edits.length === 0, original };
    }
    if (best.clean) break;
  }
  return best;
}
