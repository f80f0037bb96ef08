import { closeSync, fchmodSync, futimesSync, readFileSync, writeFileSync } from "node:fs";
import { AT, O, PATH_MAX, S } from "./constants.ts";
import { check, close, ERRNO, Memory, SystemError, syscall } from "./libc.ts";
import { listFolder, readLink } from "./proc.ts";
import { haveStamps, type Stat, statAt } from "./stat.ts";
import { NR } from "./syscalls.ts";

const first = new Memory(PATH_MAX);
const second = new Memory(PATH_MAX);
const RENAME_NOREPLACE = 1;
const READ_AND_SEARCH = 5;
const NOT_A_FOLDER: number[] = [ERRNO.ENOENT, ERRNO.ENOTDIR, ERRNO.ELOOP];

/**
 * An open folder, through which its entries are read and changed without following any symlink. Names are bytes, one
 * per character. A failure throws a `SystemError`.
 */
export class Folder {
  private constructor(private readonly fd: number) {}

  /** Undefined unless every name of the absolute path is a real folder. With `create`, missing ones are made. */
  static open(path: string, create = false): Folder | undefined {
    using root = new Folder(check(syscall(NR.openat, AT.FDCWD, first.setString("/"), O.PATH | O.CLOEXEC), "open"));
    return root.descend(path, create);
  }

  /** The same, for a path below this folder. The result is the caller's to close, even for an empty path. */
  descend(path: string, create = false): Folder | undefined {
    let reached: Folder | undefined;
    for (const name of path.split("/").filter(Boolean)) {
      using above = reached;
      const parent = above ?? this;
      if (create && !parent.stat(name)) parent.makeFolder(name, 0o777);
      reached = parent.child(name);
      if (!reached) return undefined;
    }
    return reached ?? this.child(".");
  }

  child(name: string): Folder | undefined {
    const fd = syscall(NR.openat, this.fd, first.setString(name), O.PATH | O.DIRECTORY | O.NOFOLLOW | O.CLOEXEC);
    return NOT_A_FOLDER.includes(-fd) ? undefined : new Folder(check(fd, "open"));
  }

  [Symbol.dispose](): void {
    close(this.fd);
  }

  /** Undefined if this user may not list it. */
  names(): string[] | undefined {
    const names = listFolder(".", this.fd);
    return names.length || syscall(NR.faccessat, this.fd, first.setString("."), READ_AND_SEARCH) === 0
      ? names
      : undefined;
  }

  /** Without a name, of the folder itself. */
  stat(name = ""): Stat | undefined {
    return statAt(this.fd, name, AT.SYMLINK_NOFOLLOW);
  }

  /** See `haveStamps`. */
  hasStamps(names: string, expected: Float64Array): boolean {
    return haveStamps(this.fd, names, expected);
  }

  readLink(name: string): string | undefined {
    return readLink(name, this.fd);
  }

  /** Undefined unless it is a regular file of at most `mostBytes` that this user may read. */
  read(name: string, mostBytes: number): Buffer | undefined {
    const flags = O.RDONLY | O.NOFOLLOW | O.NONBLOCK | O.NOCTTY | O.CLOEXEC;
    const fd = syscall(NR.openat, this.fd, first.setString(name), flags);
    if (fd < 0) return undefined;
    try {
      const stat = statAt(fd);
      return stat?.type === S.IFREG && stat.size <= mostBytes ? readFileSync(fd) : undefined;
    } finally {
      close(fd);
    }
  }

  /** The name must be free. */
  create(name: string, content: Buffer, mode: number, modifiedMs?: number): void {
    const flags = O.WRONLY | O.CREAT | O.EXCL | O.CLOEXEC;
    const fd = check(syscall(NR.openat, this.fd, first.setString(name), flags, 0o600), "create");
    try {
      writeFileSync(fd, content);
      fchmodSync(fd, mode);
      if (modifiedMs !== undefined) futimesSync(fd, modifiedMs / 1000, modifiedMs / 1000);
    } finally {
      closeSync(fd);
    }
  }

  makeLink(name: string, target: string): void {
    check(syscall(NR.symlinkat, first.setString(target), this.fd, second.setString(name)), "symlink");
  }

  makeFolder(name: string, mode: number): void {
    check(syscall(NR.mkdirat, this.fd, first.setString(name), mode), "mkdir");
  }

  /** Gives the file its name in another folder too. Returns 0, or a negative errno. */
  linkInto(other: Folder, name: string): number {
    return syscall(NR.linkat, this.fd, first.setString(name), other.fd, first.address, 0);
  }

  rename(from: string, to: string, replace: boolean): void {
    const [old, wanted] = [first.setString(from), second.setString(to)];
    let result = syscall(NR.renameat2, this.fd, old, this.fd, wanted, replace ? 0 : RENAME_NOREPLACE);
    // Network file systems do not know the flag.
    if (result === -ERRNO.EINVAL && !this.stat(to)) result = syscall(NR.renameat2, this.fd, old, this.fd, wanted, 0);
    check(result, "rename");
  }

  /** Removes a file, link or empty folder, if it is there. */
  remove(name: string): void {
    let result = syscall(NR.unlinkat, this.fd, first.setString(name), 0);
    if (result === -ERRNO.EISDIR) result = syscall(NR.unlinkat, this.fd, first.address, AT.REMOVEDIR);
    if (result !== -ERRNO.ENOENT) check(result, "remove");
  }

  /** Without a name, of the folder itself. */
  setMode(name: string, mode: number): void {
    const flags = O.PATH | O.NOFOLLOW | O.CLOEXEC;
    const fd = name ? check(syscall(NR.openat, this.fd, first.setString(name), flags), "open") : this.fd;
    try {
      if (statAt(fd)?.type === S.IFLNK) throw new SystemError(ERRNO.ELOOP, "chmod");
      check(syscall(NR.fchmodat, AT.FDCWD, first.setString(`/proc/self/fd/${fd}`), mode), "chmod");
    } finally {
      if (name) close(fd);
    }
  }
}
