import { readFileSync, statSync } from "node:fs";
import { join, relative } from "node:path";
import { listFiles } from "../project/listing.ts";
import { findRoot } from "../project/site.ts";

/** What `init` knows of a project. Paths are relative to `root`. */
export interface ScannedProject {
  root: string;
  /** Without what git ignores. */
  files: string[];
  /** The text of a file, or undefined if there is no such file. */
  read(path: string): string | undefined;
  /** The remote's default branch, where git knows it. */
  defaultBranch?: string;
}

const MOST_FILES = 20_000;
const INSTALLED = /(^|\/)(node_modules|\.venv|venv|target|vendor|third_party)\//;

function git(cwd: string, ...args: string[]): string | undefined {
  if (!Bun.which("git")) return undefined;
  const { success, stdout } = Bun.spawnSync(["git", ...args], { cwd, stderr: "ignore" });
  return success ? stdout.toString().replace(/\n$/, "") : undefined;
}

/** The git repository around `cwd`, or outside one the folder itself. */
export function readRepository(cwd: string): ScannedProject {
  const root = findRoot(cwd, []);
  const listed = git(root, "ls-files", "-z", "--cached", "--others", "--exclude-standard");
  // Outside git the folder may be a whole home, so only its first levels are looked at.
  const files = listed?.split("\0") ?? listFiles(root, MOST_FILES).files.map((file) => relative(root, file));
  return {
    root,
    files: files.filter((file) => file && !INSTALLED.test(file)).sort(),
    read(path) {
      const file = join(root, path);
      if (!statSync(file, { throwIfNoEntry: false })?.isFile()) return undefined;
      return new TextDecoder().decode(readFileSync(file));
    },
    defaultBranch: git(root, "symbolic-ref", "--quiet", "refs/remotes/origin/HEAD")?.replace(
      "refs/remotes/origin/",
      "",
    ),
  };
}

/** A subfolder, seen as a project of its own. */
export function within(repository: ScannedProject, folder: string): ScannedProject {
  const prefix = `${folder}/`;
  return {
    root: join(repository.root, folder),
    files: repository.files.filter((file) => file.startsWith(prefix)).map((file) => file.slice(prefix.length)),
    read: (path) => repository.read(prefix + path),
  };
}
