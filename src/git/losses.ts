/** Works out whether a git command, or the deletion of a file of git's, would lose anything. What is unknown would. */
import { existsSync, lstatSync, rmSync } from "node:fs";
import { dirname, join, relative, resolve } from "node:path";
import { type Bytes, fromBytes, toBytes } from "../evaluate/operation.ts";
import { ancestorsOf, isWithin } from "../project/files.ts";
import { findRepository, type Repository } from "../project/git.ts";
import { adoptIgnoreLists, changedFiles, statOf } from "./checkout.ts";
import type { PlainCommand } from "./command-line.ts";
import { linesOf, splitAtNul } from "./files.ts";
import { Git, type Oid } from "./git.ts";
import { copyIndex } from "./index-file.ts";
import { BRANCHES, type Refs, readRefs, resolveRef } from "./refs.ts";

/** For each subcommand that is examined, the flags whose effect is known. */
const KNOWN_FLAGS: Record<string, RegExp> = {
  reset: /^(--hard|-q|--quiet)$/,
  checkout: /^(-[fqbB]|--(force|quiet|detach))$/,
  switch: /^(-[fqcCd]|--(force|discard-changes|quiet|detach))$/,
  restore: /^(-[qSW]|--(quiet|staged|worktree))$/,
  clean: /^(-[fdxXq]|--(force|quiet))$/,
  branch: /^(-[dDfq]|--(delete|force|quiet))$/,
  stash: /^$/,
};
const WHOLE_TREE = /^(\.\/?|:\/\.?|\*)$/;
const MOST_COMMITS = 1000;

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

/** That of a submodule or a worktree. Its HEAD may be gone already, if it is being deleted. */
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
    if (changed.some(({ before, after }) => before && after)) return true;
    const revisions = operands.filter((operand) => !WHOLE_TREE.test(operand));
    const isFromIndex = revisions.length < operands.length && !revisions.length && subcommand !== "reset";
    if (isFromIndex && !flags.some((flag) => flag === "-S" || flag === "--staged")) return false;

    const head = resolveRef(this.refs, "HEAD").id;
    if (!head || (await this.inCheckout(["diff-index", "--cached", "--name-only", head])).length) return true;
    const untracked = new Set(changed.flatMap(({ path, before }) => (before ? [] : path)));
    const newBranches = flags.filter((flag) => /^-[bBcC]$/.test(flag)).length;
    const revision = revisions[newBranches];
    if (!revision || !untracked.size) return false;
    const commit = this.resolve(revision);
    if (!commit) return true;
    const arriving = splitAtNul(await this.git.run(["diff-tree", "-r", "-z", "--name-only", head, commit]));
    // A file is also in the way of a folder of its name, and the other way round.
    const withFolders = (path: Bytes): Bytes[] => ancestorsOf(`/${path}`).map((each) => each.slice(1));
    const taken = new Set([...untracked].flatMap(withFolders));
    return arriving.some((path) => taken.has(path) || withFolders(path).some((each) => untracked.has(each)));
  }

  /** The revision with its name replaced by an id, if it is a plain one such as `origin/main~2`. */
  private resolve(revision: string): string | undefined {
    const [, name = "", steps = ""] = /^([^~^:{]+)((?:[~^]\d*)*)$/.exec(revision) ?? [];
    const written = toBytes(name === "@" ? "HEAD" : name);
    const places = ["", "refs/", "refs/tags/", BRANCHES, "refs/remotes/"];
    const id = places.map((place) => resolveRef(this.refs, place + written).id).find(Boolean);
    return (id ?? /^[0-9a-f]{7,}$/.exec(name)?.[0])?.concat(steps);
  }

  /** What the run made is its own to delete, if git ignores it or the command names it. */
  private async deletesFiles(): Promise<boolean> {
    const { cwd, flags, operands } = this.command;
    const { top } = this.repository;
    if (operands.some((operand) => /^:|[*?[]/.test(operand))) return true;
    const paths = (operands.length ? operands : ["."]).map((operand) => relative(top, resolve(cwd, operand)) || ".");
    if (paths.some((path) => path.startsWith(".."))) return true;
    const list = async (...options: string[]): Promise<Bytes[]> =>
      splitAtNul(
        await this.inCheckout(["ls-files", "-z", "--others", "--exclude-standard", ...options, "--", ...paths]),
      );
    const isOld = (path: Bytes): boolean => (statOf(top, path)?.birthtimeMs ?? 0) <= this.startedMs;
    // A nested repository is listed as a folder, and takes a second `--force`.
    const forces = flags.filter((flag) => flag === "-f" || flag === "--force").length;
    const goes = (path: Bytes): boolean => forces > 1 || !path.endsWith("/");
    if (flags.some((flag) => /^-[xX]$/.test(flag)) && (await list("--ignored")).filter(goes).some(isOld)) return true;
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
