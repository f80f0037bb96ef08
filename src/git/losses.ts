/** Works out whether a git command, or the deletion of a file of git's, would lose anything. In doubt, it would. */
import { existsSync, lstatSync, rmSync } from "node:fs";
import { dirname, join, relative, resolve } from "node:path";
import { type Bytes, fromBytes, toBytes } from "../evaluate/operation.ts";
import { ancestorsOf, isWithin } from "../project/files.ts";
import { findRepository, type Repository } from "../project/git.ts";
import { adoptIgnoreLists, changedFiles, type Difference, holds, parseRawDiff, statOf } from "./checkout.ts";
import type { PlainCommand } from "./command-line.ts";
import { readConfig } from "./config.ts";
import { linesOf, readBytes, splitAtNul } from "./files.ts";
import { Git, type Oid } from "./git.ts";
import { copyIndex } from "./index-file.ts";
import { BRANCHES, type Refs, readRefs, resolveRef } from "./refs.ts";

/** For each subcommand that is examined, the flags whose effect is known. */
const KNOWN_FLAGS: Record<string, RegExp> = {
  reset: /^(--hard|-q|--quiet)$/,
  checkout: /^(-[fqbB]|--(force|quiet|detach))$/,
  switch: /^(-[fqcCd]|--(force|discard-changes|quiet|detach))$/,
  restore: /^(-[qsSW]|--(quiet|staged|worktree|source(=.+)?))$/,
  clean: /^(-[fdxXq]|--(force|quiet))$/,
  branch: /^(-[dDfq]|--(delete|force|quiet))$/,
  stash: /^$/,
};
const WHOLE_TREE = /^(\.\/?|:\/\.?|\*)$/;
const RAW_DIFF = ["--raw", "-z", "--no-renames"];
const MOST_COMMITS = 1000;
/** How many of the latest commits are searched for an uncommitted version of a file. */
const SEARCHED_COMMITS = 100;

/** False where the file system keeps no times of birth. */
const isBornAfter = (path: string, timeMs: number): boolean =>
  (lstatSync(path, { throwIfNoEntry: false })?.birthtimeMs ?? 0) > timeMs;

/** Whether the path is, or lies in, the git folder of a repository that is older than the run, or holds the project. */
export function deletionLosesHistory(path: string, root: string, startedMs: number): boolean {
  const owner = ancestorsOf(path).find(
    (folder) => folder.endsWith("/.git") || (folder.includes("/.git/") && isGitFolder(folder)),
  );
  if (!owner) return isWithin(root, path);
  return !isBornAfter(owner, startedMs);
}

/** Whether this is a submodule's or a worktree's git folder. HEAD cannot tell, since a deletion may have taken it. */
const isGitFolder = (folder: string): boolean =>
  /\/\.git\/(modules|worktrees)$/.test(dirname(folder)) ||
  (folder.includes("/.git/modules/") && existsSync(join(folder, "objects")));

/** `makeScratch` makes an empty folder that no run can write. */
export async function commandLosesWork(
  command: PlainCommand,
  startedMs: number,
  makeScratch: () => string,
): Promise<boolean> {
  const repository = findRepository(command.cwd);
  if (!repository) return true;
  if (isBornAfter(repository.common, startedMs) && repository.common === join(repository.top, ".git")) return false;
  const known = Object.hasOwn(KNOWN_FLAGS, command.subcommand) ? KNOWN_FLAGS[command.subcommand] : undefined;
  if (!known || !command.flags.every((flag) => known.test(flag))) return true;
  const scratch = makeScratch();
  try {
    return await new Losses(command, repository, new Git(repository.common, scratch), startedMs).any();
  } finally {
    rmSync(scratch, { recursive: true, force: true });
  }
}

class Losses {
  private readonly refs: Refs;
  private readonly index: string;

  constructor(
    private readonly command: PlainCommand,
    private readonly repository: Repository,
    private readonly git: Git,
    private readonly startedMs: number,
  ) {
    this.refs = readRefs(repository);
    this.index = join(git.folder, "index");
  }

  async any(): Promise<boolean> {
    const { subcommand } = this.command;
    if (subcommand === "stash") return this.refs.has("refs/stash");
    if (subcommand === "branch") return this.dropsCommits();
    // A worktree that the run has added shares the refs, and has only files of its own.
    const { top, own, common } = this.repository;
    if (own !== common && [top, own].every((folder) => isBornAfter(folder, this.startedMs))) return false;
    await Promise.all([
      copyIndex(this.git, this.repository.own, this.index),
      adoptIgnoreLists(this.git, this.repository),
    ]);
    return subcommand === "clean" ? this.deletesFiles() : this.overwritesFiles();
  }

  private inCheckout(args: string[]): Promise<Buffer> {
    return this.git.run(args, { top: this.repository.top, index: this.index });
  }

  /** Uncommitted changes, and untracked files that the commit to be checked out has too. */
  private async overwritesFiles(): Promise<boolean> {
    const { subcommand, flags, operands } = this.command;
    const changed = await changedFiles(this.git, this.repository.top, this.index);
    if (!(await this.areCommitted(changed.filter(({ before, after }) => before && after)))) return true;
    const sources = flags.flatMap((flag) => /^--source=(.+)/s.exec(flag)?.[1] ?? []);
    const revisions = [...sources, ...operands.filter((operand) => !WHOLE_TREE.test(operand))];
    const isFromIndex = operands.length > 0 && !revisions.length && subcommand !== "reset";
    if (isFromIndex && !flags.some((flag) => flag === "-S" || flag === "--staged")) return false;

    const head = resolveRef(this.refs, "HEAD").id;
    if (!head) return true;
    const staged = parseRawDiff(splitAtNul(await this.inCheckout(["diff-index", "--cached", ...RAW_DIFF, head])));
    // A file that is in conflict, or gone only from the index, has no entry there.
    if (staged.some(({ path, after }) => !after && statOf(this.repository.top, path))) return true;
    if (!(await this.areCommitted(staged.filter(({ after }) => after)))) return true;
    const untracked = new Set(changed.flatMap(({ path, before }) => (before ? [] : path)));
    const newBranches = flags.filter((flag) => /^-[bBcC]$/.test(flag)).length;
    const revision = revisions[newBranches];
    if (!revision || !untracked.size) return false;
    const commit = await this.resolve(revision);
    if (!commit) return true;
    const arriving = splitAtNul(await this.git.run(["diff-tree", "-r", "-z", "--name-only", head, commit]));
    // A file is also in the way of a folder of its name, and the other way round.
    const withFolders = (path: Bytes): Bytes[] => ancestorsOf(`/${path}`).map((each) => each.slice(1));
    const taken = new Set([...untracked].flatMap(withFolders));
    return arriving.some((path) => taken.has(path) || withFolders(path).some((each) => untracked.has(each)));
  }

  /** Whether each file's new version is also in a recent commit or the stash, as after `git checkout HEAD~ -- FILE`. */
  private async areCommitted(changes: Difference[]): Promise<boolean> {
    if (changes.length === 0) return true;
    // Finding the content in a commit does not show that a change of mode is saved there too.
    if (changes.some(({ before, after }) => before && before.mode !== after?.mode)) return false;
    const tips = [...this.refs.keys()].flatMap((name) => resolveRef(this.refs, name).id ?? []);
    const listing = ["rev-list", "--ignore-missing", `--max-count=${SEARCHED_COMMITS}`, "--stdin"];
    const commits = await this.git.run(listing, { input: tips.map((id) => `${id}\n`).join("") });
    const diff = ["diff-tree", "--stdin", "-r", "-m", "--no-commit-id", ...RAW_DIFF];
    const versions = parseRawDiff(splitAtNul(await this.git.run(diff, { input: commits })));
    const byPath = Map.groupBy(versions, ({ path }) => path);
    return changes.every(({ path, after: now }) =>
      byPath.get(path)?.some(({ before, after }) => holds(now, before) || holds(now, after)),
    );
  }

  /** The revision with its name replaced by an id, if it is a usual one such as `origin/main~2` or `@{u}`. */
  private async resolve(revision: string): Promise<string | undefined> {
    const [, name = "", mark, steps = ""] = /^([^~^:{]*?)(?:@\{(\w+)\})?((?:[~^]\d*)*)$/.exec(revision) ?? [];
    const id = mark ? await this.resolveMark(name, mark) : this.resolveName(name);
    return id?.concat(steps);
  }

  private resolveName(name: string): Oid | undefined {
    if (/^(ORIG|FETCH)_HEAD$/.test(name)) return /^[0-9a-f]+/.exec(readBytes(join(this.repository.own, name)))?.[0];
    const written = toBytes(name === "@" ? "HEAD" : name);
    const places = ["", "refs/", "refs/tags/", BRANCHES, "refs/remotes/"];
    const id = places.map((place) => resolveRef(this.refs, place + written).id).find(Boolean);
    return id ?? /^[0-9a-f]{7,}$/.exec(name)?.[0];
  }

  /** `HEAD@{N}`, and the current branch's upstream. */
  private async resolveMark(name: string, mark: string): Promise<Oid | undefined> {
    const { own } = this.repository;
    if (name === "HEAD" && /^\d+$/.test(mark))
      return linesOf(readBytes(join(own, "logs/HEAD")))
        .at(-1 - Number(mark))
        ?.match(/^\w+ ([0-9a-f]+) /)?.[1];
    if (!/^(HEAD|)$/.test(name) || !/^u(pstream)?$/.test(mark)) return undefined;
    const config = await readConfig(own);
    const branch = fromBytes(resolveRef(this.refs, "HEAD").name).slice(BRANCHES.length);
    const [remote, merge = ""] = ["remote", "merge"].map((key) => config.get(`branch.${branch}.${key}`));
    return this.resolveName(`refs/remotes/${remote}/${merge.slice(BRANCHES.length)}`);
  }

  /** What the run made is its own to delete, if git ignores it or the command names it. */
  private async deletesFiles(): Promise<boolean> {
    const { cwd, flags, operands, excludes } = this.command;
    const { top } = this.repository;
    // With `-X`, or a `!`, a pattern adds to what goes.
    if (excludes.some((pattern) => flags.includes("-X") || pattern.startsWith("!"))) return true;
    if (operands.some((operand) => /^:|[*?[]/.test(operand))) return true;
    const paths = (operands.length ? operands : ["."]).map((operand) => relative(top, resolve(cwd, operand)) || ".");
    if (paths.some((path) => path.startsWith(".."))) return true;
    const others = async (...options: string[]): Promise<Bytes[]> =>
      splitAtNul(await this.inCheckout(["ls-files", "-z", "--others", ...options, "--", ...paths]));
    const excluding = excludes.map((pattern) => `--exclude=${pattern}`);
    const list = (...options: string[]): Promise<Bytes[]> => others("--exclude-standard", ...excluding, ...options);
    const isOld = (path: Bytes): boolean => (statOf(top, path)?.birthtimeMs ?? 0) <= this.startedMs;
    // A nested repository is listed as a folder, and takes a second `--force`.
    const forces = flags.filter((flag) => flag === "-f" || flag === "--force").length;
    const goes = (path: Bytes): boolean => forces > 1 || !path.endsWith("/");
    if (flags.some((flag) => /^-[xX]$/.test(flag))) {
      const spared = new Set(excluding.length ? await others("--ignored", ...excluding) : []);
      if ((await list("--ignored")).some((path) => goes(path) && !spared.has(path) && isOld(path))) return true;
    }
    if (flags.includes("-X")) return false;
    const entersFolders = flags.includes("-d") || operands.length > 0;
    const untracked = entersFolders ? await list() : await list("--directory");
    const isNamed = operands.length > 0 && !operands.some((operand) => isWithin(cwd, resolve(cwd, operand)));
    return untracked.filter(goes).some((path) => !isNamed || isOld(path));
  }

  /** Commits from before the run that only the deleted branches hold. */
  private async dropsCommits(): Promise<boolean> {
    const names = this.command.operands.map((name) => BRANCHES + toBytes(name));
    if (names.some((name) => fromBytes(name).includes("@{"))) return true;
    const tips = [...this.refs.keys()]
      .filter((name) => name.startsWith("refs/") || name === "HEAD")
      .flatMap((name) => {
        const ref = resolveRef(this.refs, name);
        return ref.id ? `${names.includes(ref.name) ? "" : "^"}${ref.id}\n` : [];
      });
    const listing = ["rev-list", "--timestamp", `--max-count=${MOST_COMMITS}`, "--stdin"];
    const commits = linesOf(await this.git.run(listing, { input: tips.join("") })).map((line) => line.split(" "));
    return commits.length === MOST_COMMITS || commits.some(([time, id = ""]) => !this.isNew(id, Number(time)));
  }

  /** A commit's own time is in whole seconds, so its file decides where it has one. */
  private isNew(id: Oid, seconds: number): boolean {
    const loose = lstatSync(join(this.repository.common, "objects", id.slice(0, 2), id.slice(2)), {
      throwIfNoEntry: false,
    });
    return (loose?.birthtimeMs || seconds * 1000) > this.startedMs;
  }
}
