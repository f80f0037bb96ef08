// A plain model of a repository under the rules of test/host/git-sessions.test.ts. It copies whole trees, and knows
// nothing of hashes, file times or git's index format.

/** The lines of each file. */
export type Tree = Record<string, string[]>;

export interface Commit {
  tree: Tree;
  parents: Commit[];
  message: string;
  /** No other commit is a version of it. */
  single: boolean;
}

export const isCode = (path: string): boolean => path.startsWith("src/");

export const differing = (a: Tree, b: Tree): string[] =>
  Object.keys({ ...a, ...b }).filter((path) => JSON.stringify(a[path]) !== JSON.stringify(b[path]));

export const ancestorsOf = (commit?: Commit): Set<Commit> =>
  new Set(commit ? [commit, ...commit.parents.flatMap((parent) => [...ancestorsOf(parent)])] : []);

/** `tree`, with these paths as `source` has them. */
export function withFiles(tree: Tree, source: Tree, paths: string[]): Tree {
  const entries = Object.entries({ ...tree, ...Object.fromEntries(paths.map((path) => [path, source[path]])) });
  return structuredClone(Object.fromEntries(entries.filter(([, lines]) => lines))) as Tree;
}

/** Undefined if both sides changed one file, where git might find a conflict. */
export function merged(base: Tree, ours: Tree, theirs: Tree): Tree | undefined {
  const [mine, others] = [differing(base, ours), differing(base, theirs)];
  return others.some((path) => mine.includes(path)) ? undefined : withFiles(ours, theirs, others);
}

/** Whether code gains a `nolint` line that none of the paths had. No two lines of a session are alike. */
export function addsSuppression(before: Tree, after: Tree, paths = differing(before, after)): boolean {
  const has = (tree: Tree, path: string, line: string) => tree[path]?.includes(line) ?? false;
  const left = (line: string) => paths.some((path) => has(before, path, line) && !has(after, path, line));
  const isNew = (path: string, line: string) => line.includes("nolint") && !has(before, path, line) && !left(line);
  return paths.filter(isCode).some((path) => after[path]?.some((line) => isNew(path, line)));
}

export class Checkout {
  files: Tree;
  index: Tree;
  /** A copy of the files at each pass. */
  readonly passes: Tree[] = [];

  constructor(
    readonly folder: string,
    public branch: string,
    tree: Tree,
  ) {
    this.files = structuredClone(tree);
    this.index = structuredClone(tree);
  }

  checkOut(tree: Tree): void {
    this.files = structuredClone(tree);
    this.index = structuredClone(tree);
  }

  /** The tests passed on the code as it is, and `tree` holds that code wherever it changes any. */
  isTested(tree: Tree, changed: string[]): boolean {
    const passed = this.passes.some((pass) => !differing(pass, this.files).some(isCode));
    return passed && !differing(tree, this.files).some((path) => isCode(path) && changed.includes(path));
  }

  /** The rules that stop a commit of `tree` on `parent`, in place of `amended` if that is given. */
  objectionsToCommit(parent: Tree, tree: Tree, message: string, amended?: Commit): string[] {
    const changed = differing(parent, tree);
    const edited = amended ? differing(amended.tree, tree).filter((path) => changed.includes(path)) : changed;
    const verdicts = {
      tested: edited.some(isCode) && !this.isTested(tree, edited),
      suppressed: addsSuppression(amended?.tree ?? parent, tree, edited),
      subject: message !== amended?.message && !message.startsWith("ok"),
    };
    return Object.entries(verdicts).flatMap(([rule, fires]) => (fires ? rule : []));
  }

  /** The same for a push of `tip` to a branch of a remote that has these commits. */
  objectionsToPush(tip: Commit, branch: string, present: Set<Commit>): string[] {
    const pushed = [...ancestorsOf(tip).difference(present)].filter(({ parents }) => parents.length === 1);
    const changed = pushed.flatMap(({ parents: [parent], tree }) => differing(parent?.tree ?? {}, tree));
    const verdicts = { main: branch === "main", shipped: changed.some(isCode) && !this.isTested(tip.tree, changed) };
    return Object.entries(verdicts).flatMap(([rule, fires]) => (fires ? rule : []));
  }
}
