import type { Bytes, FileRef } from "../../../evaluate/operation.ts";
import { AT, O, S } from "../../../system/constants.ts";
import { ERRNO } from "../../../system/libc.ts";
import { openAt } from "../../../system/open.ts";
import type { Stat } from "../../../system/stat.ts";
import { NR } from "../../../system/syscalls.ts";
import { fail } from "../failure.ts";
import { requireShortPath } from "../files/launcher-paths.ts";
import { type FolderEntry, linkTo, type Target } from "../files/target.ts";
import type { Call } from "../notify/call.ts";
import { movesGates } from "../verdicts/write-watcher.ts";
import type { Parts } from "./parts.ts";

type Needs = Pick<Parts, "monitor" | "resolver" | "regularPaths" | "records" | "writeWatcher" | "judge">;

// Calls that add, remove or move a name. Each is made in the folder that was judged. The run's own calls of this
// kind all come through here, one at a time, so nothing in the run can change a name between verdict and use.

const RENAME = { NOREPLACE: 1, EXCHANGE: 2, ALL: 7 } as const;

/** A name such as `.`, which the kernel refuses to remove or move, with a different errno for each call. */
export const isFixed = ({ name }: FolderEntry): boolean => /^\.{0,2}\/*$/.test(name);

/** The kernel would stop the caller at a mount point of its namespace, and would not stop the supervisor. */
function refuseMountPoint({ folder, target }: FolderEntry): void {
  if (target && target.stat.mount !== folder.stat.mount) fail(ERRNO.EBUSY);
}

/** Judges and makes a new name, and returns the result of `make`. */
export function createEntry(
  run: Needs,
  call: Call,
  entry: FolderEntry & { makesFolder?: boolean },
  make: () => number,
  after?: (stat: Stat) => void,
): number {
  const { folder, name, path } = entry;
  if (entry.target) fail(ERRNO.EEXIST);
  return run.judge.carryOut(call, {
    operation: { op: "create", file: { path, folder: entry.makesFolder } },
    perform() {
      call.confirm();
      return make();
    },
    after() {
      const fd = openAt(folder.fd, name, O.PATH | O.NOFOLLOW | O.CLOEXEC);
      const stat = fd >= 0 && run.records.created(call.keep(fd));
      if (stat) after?.(stat);
    },
  });
}

export function mkdir(run: Needs, call: Call, dirfd: number, path: Bytes, mode: number): number {
  const entry = run.resolver.locate(call, dirfd, path);
  const make = () => call.credentials.perform(NR.mkdirat, entry.folder.fd, call.pin(entry.name), mode);
  return createEntry(run, call, { ...entry, makesFolder: true }, () => call.withUmask(make));
}

export function mknod(run: Needs, call: Call, dirfd: number, path: Bytes, mode: number, device: number): number {
  const entry = run.resolver.locate(call, dirfd, path);
  run.regularPaths.clear();
  const make = () => call.credentials.perform(NR.mknodat, entry.folder.fd, call.pin(entry.name), mode, device);
  return createEntry(
    run,
    call,
    entry,
    () => call.withUmask(make),
    (stat) => run.records.mark(call.tracee, stat),
  );
}

export function symlink(run: Needs, call: Call, text: Bytes, dirfd: number, path: Bytes): number {
  if (text === "") fail(ERRNO.ENOENT);
  const entry = run.resolver.locate(call, dirfd, path);
  const make = () => call.credentials.perform(NR.symlinkat, call.pin(text), entry.folder.fd, call.pin(entry.name));
  return createEntry(run, call, entry, make, (stat) => run.records.mark(call.tracee, stat));
}

export function unlink(run: Needs, call: Call, dirfd: number, path: Bytes, flags: number): number {
  if (flags & ~AT.REMOVEDIR) fail(ERRNO.EINVAL);
  const entry = run.resolver.locate(call, dirfd, path, false);
  const perform = (): number => {
    call.confirm();
    return call.credentials.perform(NR.unlinkat, entry.folder.fd, call.pin(entry.name), flags);
  };
  if (isFixed(entry)) return perform();
  const target = entry.target ?? fail(ERRNO.ENOENT);
  if ((target.stat.type === S.IFDIR) !== Boolean(flags)) fail(flags ? ERRNO.ENOTDIR : ERRNO.EISDIR);
  refuseMountPoint(entry);
  const after = () => run.records.unlinked(target.stat);
  return run.judge.carryOut(call, { operation: { op: "unlink", file: run.records.refer(target) }, perform, after });
}

/** A file that gets a new name keeps the labels that it had from the folders above its old one. */
function renamed(run: Needs, call: Call, target: Target, { id, ancestors = [] }: FileRef): void {
  if (target.stat.type !== S.IFREG) run.regularPaths.clear();
  if (id) for (const folder of ancestors) run.monitor.copyLabels(folder, id);
  run.records.mark(call.tracee, run.records.changed(target));
}

export function rename(run: Needs, call: Call, from: FolderEntry, to: FolderEntry, flags: number): number {
  if (flags & ~RENAME.ALL) fail(ERRNO.EINVAL);
  if (from.folder.stat.mount !== to.folder.stat.mount) fail(ERRNO.EXDEV);
  const perform = (): number => {
    call.confirm();
    return call.credentials.perform(
      NR.renameat2,
      from.folder.fd,
      call.pin(from.name),
      to.folder.fd,
      call.pin(to.name),
      flags,
    );
  };
  if (isFixed(from) || isFixed(to)) return perform();
  const exchange = Boolean(flags & RENAME.EXCHANGE);
  const [moving, other] = [from.target ?? fail(ERRNO.ENOENT), to.target];
  if (other ? flags === RENAME.NOREPLACE : exchange) fail(other ? ERRNO.EEXIST : ERRNO.ENOENT);
  refuseMountPoint(from);
  refuseMountPoint(to);
  requireShortPath(to.path);
  const source = run.records.refer(moving, true);
  const destination = other ? run.records.refer(other, exchange) : { path: to.path };
  return run.judge.carryOut(call, {
    operation: { op: "rename", from: source, to: destination, replaces: other !== undefined, exchange },
    perform,
    after(verdict) {
      renamed(run, call, moving, source);
      if (other && exchange) renamed(run, call, other, destination);
      else if (other && other.stat.id !== moving.stat.id) run.records.unlinked(other.stat);
      if (movesGates(verdict)) run.writeWatcher.follow(call.tracee, moving);
    },
  });
}

export function link(
  run: Needs,
  call: Call,
  dirfd: number,
  path: Bytes,
  locate: () => FolderEntry,
  flags: number,
): number {
  if (flags & ~(AT.SYMLINK_FOLLOW | AT.EMPTY_PATH)) fail(ERRNO.EINVAL);
  const { resolver } = run;
  const follow = Boolean(flags & AT.SYMLINK_FOLLOW);
  const target =
    path === "" && flags & AT.EMPTY_PATH ? resolver.findOpen(call, dirfd) : resolver.find(call, dirfd, path, follow);
  const to = locate();
  if (to.target) fail(ERRNO.EEXIST);
  if (target.stat.mount !== to.folder.stat.mount) fail(ERRNO.EXDEV);
  requireShortPath(to.path);
  const source = run.records.refer(target.stat.links ? target : { ...target, path: undefined }, true);
  return run.judge.carryOut(call, {
    operation: { op: "link", from: source, to: { path: to.path } },
    perform() {
      call.confirm();
      const [from, name] = [call.pin(linkTo(target.fd)), call.pin(to.name)];
      return call.credentials.perform(NR.linkat, AT.FDCWD, from, to.folder.fd, name, AT.SYMLINK_FOLLOW);
    },
    after(verdict) {
      renamed(run, call, target, source);
      if (movesGates(verdict)) run.writeWatcher.follow(call.tracee, target);
    },
  });
}
