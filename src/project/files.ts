import {
  accessSync,
  chmodSync,
  chownSync,
  closeSync,
  constants,
  existsSync,
  lstatSync,
  openSync,
  readlinkSync,
  readSync,
  renameSync,
  rmSync,
  statSync,
  type WriteFileOptions,
  writeFileSync,
} from "node:fs";
import { basename, dirname, join } from "node:path";
import { PolicyError } from "../policy/error.ts";
import { LIMITS } from "../policy/limits.ts";
import { tooLarge } from "../policy/read-tree.ts";

/** The kernel's own limit on the symlinks in one path. */
const MOST_LINKS = 40;

const CAUSES: Record<string, string> = {
  ENOENT: "there is no such file or folder",
  ENOTDIR: "there is no such file or folder",
  EACCES: "permission denied",
  EPERM: "the operation is not permitted",
  ENOSPC: "the disk is full",
  EDQUOT: "the disk quota is used up",
  EROFS: "the file system is read-only",
  EISDIR: "it is a folder",
  ELOOP: "its symlinks form a loop",
};

/** A folder and every folder above it, nearest first. */
export function ancestorsOf(folder: string): string[] {
  const parent = dirname(folder);
  return parent === folder ? [folder] : [folder, ...ancestorsOf(parent)];
}

/** A name that is not UTF-8 reaches this process with its bytes replaced, and rules built on it would match nothing. */
export function requireExactName(folder: string): string {
  if (!folder.includes("\ufffd") || existsSync(folder)) return folder;
  throw new PolicyError(`the name of the folder ${folder} is not UTF-8`, undefined, "rename it");
}

/** For a policy that nobody named: opening a FIFO would wait for a writer that may never come. */
export function refusePipe(path: string): string {
  if (!existsSync(path) || !statSync(path).isFIFO()) return path;
  throw new PolicyError(`${path} is a named pipe`, undefined, "replace it with a file");
}

export function isWithin(path: string, folder: string): boolean {
  return path === folder || path.startsWith(folder.endsWith("/") ? folder : `${folder}/`);
}

/** Where an absolute path leads once its symlinks are followed, as far as it exists. A dangling one is followed too. */
export function followLinks(path: string, onLink?: (link: string) => void): string {
  // `realpath` would throw for the many patterns that name nothing yet, which costs more than this whole walk.
  const ahead = path.split("/").reverse();
  let reached = "";
  let links = 0;
  let missing: string | undefined;
  for (let name = ahead.pop(); name !== undefined; name = ahead.pop()) {
    if (name === "" || name === ".") continue;
    const next = name === ".." ? reached.slice(0, reached.lastIndexOf("/")) : `${reached}/${name}`;
    // Nothing lies below what does not exist, however deep the rest goes.
    if (missing && next.length < missing.length) missing = undefined;
    const target = links < MOST_LINKS && !missing ? linkTarget(next) : undefined;
    if (target === null) missing = next;
    if (!target) reached = next;
    else {
      links++;
      onLink?.(next);
      ahead.push(...target.split("/").reverse());
      if (target.startsWith("/")) reached = "";
    }
  }
  return reached || "/";
}

/** `followLinks` for many paths: each folder is walked once, and each answer stays as it was first given. */
export function linkFollower(): (path: string) => string {
  const known = new Map<string, string>();
  const remembered = (path: string, find: (path: string) => string): string => {
    if (!known.has(path)) known.set(path, find(path));
    return known.get(path) as string;
  };
  const fromFolder = (path: string): string => {
    const entry = join(remembered(dirname(path), followLinks), basename(path));
    return linkTarget(entry) ? followLinks(entry) : entry;
  };
  return (path) => remembered(path, fromFolder);
}

/** Null if the path cannot be reached, and undefined if it is no symlink. */
function linkTarget(path: string): string | null | undefined {
  try {
    const stat = lstatSync(path || "/", { throwIfNoEntry: false });
    if (!stat) return null;
    return stat.isSymbolicLink() ? readlinkSync(path) : undefined;
  } catch {
    return null;
  }
}

/** At most `limit` bytes of a file, which may be a pipe or endless. */
function readAtMost(path: string, limit: number, flags: string | number = "r"): Buffer {
  const descriptor = openSync(path, flags);
  try {
    const buffer = Buffer.allocUnsafe(limit);
    let size = 0;
    for (let count = 1; count > 0 && size < limit; size += count) {
      count = readSync(descriptor, buffer, size, limit - size, null);
    }
    return buffer.subarray(0, size);
  } finally {
    closeSync(descriptor);
  }
}

/** The start of a file, or nothing if it cannot be read. A run may have put a FIFO there, so this never waits. */
export function readSmallFile(path: string, limit: number): string {
  try {
    return readAtMost(path, limit, constants.O_RDONLY | constants.O_NONBLOCK).toString();
  } catch {
    return "";
  }
}

/** A policy file's text. `name` is what errors call it. */
export function readPolicyFile(path: string, name: string): string {
  let bytes: Buffer;
  try {
    bytes = readAtMost(path, LIMITS.policyBytes);
  } catch (error) {
    throw new PolicyError(`cannot read ${name}: ${causeOf(error)}`);
  }
  if (bytes.length >= LIMITS.policyBytes) throw tooLarge(name);
  try {
    return new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(bytes);
  } catch {
    const message = `${name} is not UTF-8 text: it may have been saved as UTF-16 or Latin-1`;
    throw new PolicyError(message, undefined, "save it as UTF-8");
  }
}

/** Writes a new file whole or not at all: half a policy might still parse. */
export function createFile(path: string, text: string): void {
  try {
    writeFileSync(path, text, { flag: "wx" });
  } catch (error) {
    if ((error as NodeJS.ErrnoException).syscall === "write") rmSync(path);
    throw new PolicyError(`cannot write ${path}: ${causeOf(error)}`);
  }
}

/** Gives a file new content in one step, so that a crash or a full disk leaves the old. Its mode and owner stay. */
export function replaceFile(path: string, text: string): void {
  const staged = join(dirname(path), `.actplane-${crypto.randomUUID()}`);
  try {
    const old = statSync(path);
    if (!old.isFile()) throw new Error("it is not a regular file");
    accessSync(path, constants.W_OK);
    writeFileSync(staged, text, { flag: "wx", mode: 0o600, flush: true });
    if (process.getuid?.() === 0) chownSync(staged, old.uid, old.gid);
    chmodSync(staged, old.mode & 0o777);
    renameSync(staged, path);
  } catch (error) {
    rmSync(staged, { force: true });
    throw new PolicyError(`cannot write ${path}: ${causeOf(error)}`);
  }
}

/** Writes the file under another name and renames it, so that no reader sees a part of it. */
export function writeAtomically(path: string, content: string | Buffer, options?: WriteFileOptions): void {
  writeFileSync(`${path}.${process.pid}`, content, options);
  renameSync(`${path}.${process.pid}`, path);
}

export function causeOf(error: unknown): string {
  const { code = "", message } = error as NodeJS.ErrnoException;
  return CAUSES[code] ?? message;
}
