/** A commit, a push or a turn, as the conditions on changes see it. */

import type { Bytes } from "../../evaluate/operation.ts";
import type { Edit, ReadBlobs } from "../../git/added-lines.ts";
import type { Entry } from "../../git/checkout.ts";
import { diffTrees } from "../../git/commits.ts";
import type { Git, Oid } from "../../git/git.ts";
import type { Work } from "../../git/replay.ts";
import type { Checkout } from "./watched-project.ts";

export interface Content {
  /** What was edited, commit by commit. */
  edits: Edit[][];
  read: ReadBlobs;
  /** Every path that differs, replayed or not. */
  paths: Bytes[];
  /** The messages that are new. */
  messages: string[];
  /** Git made all of it out of existing commits. */
  clean: boolean;
  /** What the last commit holds of each edited path. */
  committed(): Promise<Map<Bytes, Entry | undefined>>;
  checkout: Checkout;
}

/** Why a change cannot be read, and how to make one that can. */
export interface Unknown {
  why: string;
  next: string;
}

export interface Change {
  op: "commit" | "push" | "finish";
  target: Bytes;
  /** The full name of the ref that moves. Without one, it could be any. */
  ref?: Bytes;
  rewrites?: boolean;
  /** Those of the git that pushes, where there is one. */
  args?: string[];
  content: Unknown | (() => Promise<Content>);
}

function newMessage({ commit, original }: Work): string[] {
  const byGit = commit.parents.length > 1 && commit.message.startsWith("Merge ");
  return byGit || original?.message === commit.message ? [] : [commit.message];
}

/** `tip` is the tree in which the commits end up. */
export function contentOf(git: Git, works: Work[], tip: Oid | undefined, checkout: Checkout): Content {
  const committed = async (): Promise<Map<Bytes, Entry | undefined>> => {
    const entries = new Map(works.flatMap(({ edits }) => edits).map(({ path, after }) => [path, after]));
    if (!tip || (works.length === 1 && works[0]?.commit.tree === tip)) return entries;
    const [all = []] = await diffTrees(git, [[undefined, tip]]);
    const inTip = new Map(all.map(({ path, after }) => [path, after]));
    return new Map([...entries.keys()].map((path) => [path, inTip.get(path)]));
  };
  return {
    edits: works.map(({ edits }) => edits),
    read: (ids) => git.read(ids),
    paths: works.flatMap(({ differences, edits }) => [...differences, ...edits]).map(({ path }) => path),
    messages: works.flatMap(newMessage),
    clean: works.every(({ clean }) => clean),
    committed,
    checkout,
  };
}

/** The result of `make`, which is called when it is first needed. */
export function lazily<Result>(make: () => Promise<Result>): () => Promise<Result> {
  let result: Promise<Result> | undefined;
  return () => {
    result ??= make();
    return result;
  };
}
