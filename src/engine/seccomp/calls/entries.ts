import type { Bytes, FileRef } from "../../../evaluate/operation.ts";
import { AT, O, S } from "../../../system/constants.ts";
import { ERRNO, syscall } from "../../../system/libc.ts";
import type { Stat } from "../../../system/stat.ts";
import { NR } from "../../../system/syscalls.ts";
import type { Call } from "../call.ts";
import { fail } from "../failure.ts";
import { movesGates } from "../held-writes.ts";
import { linkTo, type Place, type Target } from "../resolve.ts";
import type { Supervisor } from "../supervisor.ts";

// Calls that add, remove or move a name. Each is made in the folder that was judged. The run's own calls of this
// kind all come through here, one at a time, so nothing in the run can change a name between verdict and use.

const RENAME = { NOREPLACE: 1, EXCHANGE: 2, ALL: 7 } as const;

/** A name such as `.`, which the kernel refuses to remove or move, each in its own words. */
export const isFixed = ({ name }: Place): boolean => /^\.{0,2}\/*$/.test(name);

/** The kernel would stop the caller at a mount point of its namespace, and would not stop the supervisor. */
function refuseMountPoint({ folder, target }: Place): void {
  if (target && target.stat.mount !== folder.stat.mount) fail(ERRNO.EBUSY);
}

/** Judges and makes a new name, and returns the result of `make`. */
export function createEntry(
  run: Supervisor,
  call: Call,
  place: Place,
  make: () => number,
  after?: (stat: Stat) => void,
): number {
  const { folder, name, path } = place;
  if (place.target) fail(ERRNO.EEXIST);
  return run.carryOut(call, {
    operation: { op: "create", file: { path } },
    perform() {
      call.confirm();
      return make();
    },
    after() {
      const fd = syscall(NR.openat, folder.fd, call.pin(name), O.PATH | O.NOFOLLOW | O.CLOEXEC);
      const stat = fd >= 0 && run.ledger.created(call.keep(fd));
      if (stat) after?.(stat);
    },
  });
}

export function mkdir(run: Supervisor, call: Call, dirfd: number, path: Bytes, mode: number): number {
  const place = run.resolver.locate(call, dirfd, path);
  const make = () => call.persona.perform(NR.mkdirat, place.folder.fd, call.pin(place.name), mode);
  return createEntry(run, call, place, () => call.masked(make));
}

export function mknod(run: Supervisor, call: Call, dirfd: number, path: Bytes, mode: number, device: number): number {
  const place = run.resolver.locate(call, dirfd, path);
  run.familiar.clear();
  const make = () => call.persona.perform(NR.mknodat, place.folder.fd, call.pin(place.name), mode, device);
  return createEntry(
    run,
    call,
    place,
    () => call.masked(make),
    (stat) => run.ledger.mark(call.tracee, stat),
  );
}

export function symlink(run: Supervisor, call: Call, text: Bytes, dirfd: number, path: Bytes): number {
  if (text === "") fail(ERRNO.ENOENT);
  const place = run.resolver.locate(call, dirfd, path);
  const make = () => call.persona.perform(NR.symlinkat, call.pin(text), place.folder.fd, call.pin(place.name));
  return createEntry(run, call, place, make, (stat) => run.ledger.mark(call.tracee, stat));
}

export function unlink(run: Supervisor, call: Call, dirfd: number, path: Bytes, flags: number): number {
  if (flags & ~AT.REMOVEDIR) fail(ERRNO.EINVAL);
  const place = run.resolver.locate(call, dirfd, path);
  const perform = (): number => {
    call.confirm();
    return call.persona.perform(NR.unlinkat, place.folder.fd, call.pin(place.name), flags);
  };
  if (isFixed(place)) return perform();
  const target = place.target ?? fail(ERRNO.ENOENT);
  if ((target.stat.type === S.IFDIR) !== Boolean(flags)) fail(flags ? ERRNO.ENOTDIR : ERRNO.EISDIR);
  refuseMountPoint(place);
  const after = () => run.ledger.unlinked(target.stat);
  return run.carryOut(call, { operation: { op: "unlink", file: run.ledger.refer(target) }, perform, after });
}

/** A file that gets a new name keeps the labels that it had from the folders above its old one. */
function renamed(run: Supervisor, call: Call, target: Target, { id, ancestors = [] }: FileRef): void {
  if (target.stat.type !== S.IFREG) run.familiar.clear();
  if (id) for (const folder of ancestors) run.monitor.copyLabels(folder, id);
  run.ledger.mark(call.tracee, run.ledger.changed(target));
}

export function rename(run: Supervisor, call: Call, from: Place, to: Place, flags: number): number {
  if (flags & ~RENAME.ALL) fail(ERRNO.EINVAL);
  if (from.folder.stat.mount !== to.folder.stat.mount) fail(ERRNO.EXDEV);
  const perform = (): number => {
    call.confirm();
    return call.persona.perform(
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
  const source = run.ledger.refer(moving, true);
  const destination = other ? run.ledger.refer(other, exchange) : { path: to.path };
  return run.carryOut(call, {
    operation: { op: "rename", from: source, to: destination, replaces: other !== undefined, exchange },
    perform,
    after(verdict) {
      renamed(run, call, moving, source);
      if (other && exchange) renamed(run, call, other, destination);
      else if (other && other.stat.id !== moving.stat.id) run.ledger.unlinked(other.stat);
      if (movesGates(verdict)) run.heldWrites.follow(call.tracee, moving);
    },
  });
}

export function link(
  run: Supervisor,
  call: Call,
  dirfd: number,
  path: Bytes,
  locate: () => Place,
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
  const source = run.ledger.refer(target.stat.links ? target : { ...target, path: undefined }, true);
  return run.carryOut(call, {
    operation: { op: "link", from: source, to: { path: to.path } },
    perform() {
      call.confirm();
      const [from, name] = [call.pin(linkTo(target.fd)), call.pin(to.name)];
      return call.persona.perform(NR.linkat, AT.FDCWD, from, to.folder.fd, name, AT.SYMLINK_FOLLOW);
    },
    after(verdict) {
      renamed(run, call, target, source);
      if (movesGates(verdict)) run.heldWrites.follow(call.tracee, target);
    },
  });
}
