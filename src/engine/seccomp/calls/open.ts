import type { Verdict } from "../../../evaluate/monitor.ts";
import type { Bytes, Operation } from "../../../evaluate/operation.ts";
import { AT, EFTYPE, O, OPENAT2_REGULAR, PATH_MAX, S } from "../../../system/constants.ts";
import { ERRNO, Memory } from "../../../system/libc.ts";
import { openAt, setOpenFlags } from "../../../system/open.ts";
import type { Stat } from "../../../system/stat.ts";
import { NR } from "../../../system/syscalls.ts";
import { Failure, fail, waitForLease } from "../failure.ts";
import { requireShortPath } from "../files/launcher-paths.ts";
import { guardSupervisorEntry, subjectOf } from "../files/procfs.ts";
import { type FolderEntry, linkTo, type Target } from "../files/target.ts";
import { linkText, MAX_SYMLINKS } from "../files/walk.ts";
import { labelProcessFile } from "../labels/process-files.ts";
import type { LabelPropagation } from "../labels/propagation.ts";
import { type Call, GIVEN, PROCEED } from "../notify/call.ts";
import type { Plan } from "../verdicts/judge.ts";
import { requireAnswer } from "../verdicts/questions.ts";
import { movesGates } from "../verdicts/write-watcher.ts";
import { isDevTty, isHarmlessDevice, isSlowDevice, mayTakeTerminal, openTerminal } from "./devices.ts";
import { isFixed } from "./entries.ts";
import { guardTrace, mayTrace } from "./guard.ts";
import type { Parts } from "./parts.ts";
import { exposeMemory } from "./trusted-memory.ts";

type Needs = Pick<
  Parts,
  "monitor" | "tree" | "paths" | "resolver" | "regularPaths" | "records" | "openObjects" | "writeWatcher" | "judge"
>;

const ID_MAPS = /\/(uid_map|gid_map|projid_map|setgroups)$/;
/** Entries of its own that the kernel renders, or checks, by the user namespace of whoever opened them. */
const BY_OPENER = /\/(uid_map|gid_map|projid_map|setgroups|status)$/;
const STICKY = 0o1000;

const text = new Memory(PATH_MAX);

const readsBy = (flags: number): boolean => (flags & O.ACCMODE) !== O.WRONLY;
const writesBy = (flags: number): boolean => (flags & O.ACCMODE) !== O.RDONLY;

/** The supervisor never takes a controlling terminal, and never leaks a descriptor to a child of its own. */
const ownFlags = (flags: number): number => flags | O.CLOEXEC | O.NOCTTY;

/** Whether changing it is what a policy calls a `write`. */
export function isWritable({ stat, proc, seen }: Target): boolean {
  return stat.links > 0 && !isHarmlessDevice(stat) && !(proc && ID_MAPS.test(seen));
}

export function open(run: Needs, call: Call, dirfd: number, path: Bytes, flags: number, mode: number): number {
  // Before the command starts, the only opens are Bun's own, which reads /proc when it collects garbage.
  if (call.tracee.beforeCommand) return PROCEED;
  const follow = !(flags & O.NOFOLLOW);
  if (flags & (O.CREAT | O.TRUNC)) call.requireFreeDescriptor();
  if (flags & O.TMPFILE) return createNameless(run, call, run.resolver.find(call, dirfd, path, follow), flags, mode);
  if (!(flags & O.CREAT)) {
    const target = run.regularPaths.open(call, path, flags) ?? run.resolver.search(call, dirfd, path, follow);
    if (typeof target === "number") return target;
    const result = openExisting(run, call, target, flags);
    if (result === GIVEN && !target.readable) run.regularPaths.add(call, path, flags, target);
    return result;
  }
  if (flags & O.DIRECTORY) fail(ERRNO.EINVAL);
  let entry = run.resolver.locate(call, dirfd, path);
  for (let tries = 0; tries < MAX_SYMLINKS; tries++) {
    const { folder, name, target } = entry;
    if (name.endsWith("/") && !isFixed(entry)) fail(ERRNO.EISDIR);
    if (!target) {
      const result = create(run, call, entry, flags, mode);
      if (result !== -ERRNO.EEXIST || flags & O.EXCL) return result;
      // A process outside the run got there first.
      entry = run.resolver.locateFrom(call, folder.fd, name);
    } else if (flags & O.EXCL) fail(ERRNO.EEXIST);
    else if (target.stat.type !== S.IFLNK || !follow) return openExisting(run, call, target, flags, entry);
    else {
      const linked = findUnlessMissing(run, call, entry);
      if (linked) return openExisting(run, call, linked, flags);
      entry = run.resolver.locateFrom(call, folder.fd, linkText(call, folder.stat, target, true));
    }
  }
  return -ERRNO.ELOOP;
}

function findUnlessMissing(run: Needs, call: Call, { folder, name }: FolderEntry): Target | undefined {
  try {
    return run.resolver.findFrom(call, folder.fd, name, true);
  } catch (error) {
    if (error instanceof Failure && error.errno === ERRNO.ENOENT && !folder.proc) return undefined;
    throw error;
  }
}

function create(run: Needs, call: Call, { folder, name, path }: FolderEntry, flags: number, mode: number): number {
  const { credentials } = call;
  requireShortPath(path);
  const read = readsBy(flags);
  let fd = -1;
  let stat: Stat;
  const result = run.judge.carryOut(call, {
    operation: { op: "open", file: { path }, read, write: true, create: true },
    perform() {
      call.confirm();
      const how = ownFlags(flags) | O.EXCL;
      fd = call.withUmask(() => credentials.perform(NR.openat, folder.fd, text.setString(name), how, mode));
      return fd < 0 ? fd : call.keep(fd);
    },
    created() {
      stat = run.records.created(fd);
      return stat.id;
    },
    after: (verdict) => noteWriter(run, call, verdict, fd, stat, flags | O.TRUNC),
  });
  return result < 0 ? result : call.giveFile(fd, flags);
}

/** A file from O_TMPFILE is judged when it is given a name, but its labels and origin are recorded from the start. */
function createNameless(run: Needs, call: Call, folder: Target, flags: number, mode: number): number {
  const { tracee, credentials } = call;
  const fd = call.keep(
    call.withUmask(() => credentials.perform(NR.openat, folder.fd, text.setString("."), ownFlags(flags), mode)),
  );
  const stat = run.records.created(fd);
  run.monitor.flow.moveOnWrite(tracee.state, stat.id, "file", "");
  run.records.remember(stat);
  run.records.mark(tracee, stat);
  return call.giveFile(fd, flags);
}

function noteWriter(run: Needs, call: Call, verdict: Verdict, fd: number, stat: Stat, flags: number): void {
  run.records.remember(stat);
  run.records.mark(call.tracee, stat, Boolean(flags & O.TRUNC));
  if (writesBy(flags) && movesGates(verdict)) run.writeWatcher.watch(call.tracee.state, call.tid, fd, readsBy(flags));
}

function openExisting(run: Needs, call: Call, target: Target, flags: number, entry?: FolderEntry): number {
  const { stat } = target;
  const changes = writesBy(flags) || Boolean(flags & O.TRUNC);
  requireOpenable(stat, flags);
  if (target.proc) guardSupervisorEntry(target, changes);
  if (stat.type === S.IFDIR) return call.giveFile(call.keep(reopen(run, call, target, flags)), flags);
  const read = readsBy(flags);
  if (read && target.proc && run.monitor.hasLabels) labelProcessFile(run, target);
  const write = changes && stat.type !== S.IFIFO && isWritable(target);
  const operation: Operation = { op: "open", file: run.records.refer(target, read), read, write, create: false };
  const plan: Plan = {
    operation,
    perform() {
      if (target.readable) return target.fd;
      if (changes) call.confirm();
      const fd = (stat.type === S.IFREG ? reopenRegular : reopen)(run, call, target, flags, entry);
      if (fd >= 0) call.keep(fd);
      if (fd >= 0 && target.proc) guardMemory(run, call, target, changes);
      return fd;
    },
    after(verdict) {
      if (stat.type === S.IFREG && changes)
        noteWriter(run, call, verdict, target.fd, run.records.changed(target), flags);
      else if (run.monitor.hasLabels) run.records.remember(stat);
    },
  };
  if (write && stat.type === S.IFREG) plan.written = target;
  else if (changes && operation.file.id) plan.connect = (propagation) => labelWrittenFile(propagation, call, target);
  // Opening a FIFO or a device has effects of its own.
  if (stat.type !== S.IFREG) call.requireFreeDescriptor();
  if (mayBlock(target, flags)) return openSlowly(run, call, target, flags, plan);
  const fd = run.judge.carryOut(call, plan);
  if (fd < 0) return fd;
  if (stat.type === S.IFREG) return call.giveFile(fd, flags);
  return mayTakeTerminal(run, call, target, flags) ? PROCEED : call.give(fd, flags);
}

/** Fails as the kernel would for a file of this type. */
function requireOpenable({ type }: Stat, flags: number): void {
  if (type === S.IFDIR && flags & O.CREAT) fail(ERRNO.EISDIR);
  if (type !== S.IFREG && flags >= OPENAT2_REGULAR) fail(EFTYPE);
  if (type === S.IFLNK) fail(ERRNO.ELOOP);
  if (type === S.IFSOCK) fail(ERRNO.ENXIO);
  if (type === S.IFDIR && (writesBy(flags) || flags & O.TRUNC)) fail(ERRNO.EISDIR);
}

/** Writing to a pipe or a nameless file is no `write`, but labels go there all the same. */
function labelWrittenFile(propagation: LabelPropagation, { tracee }: Call, { stat, path }: Target): void {
  propagation.moveOnWrite(tracee, stat.type === S.IFIFO ? "pipe" : "file", { writes: [stat.id], stat, name: path });
}

/** Checked once the open has succeeded, so that a refusal by the kernel is not blamed on actplane. */
function guardMemory(run: Needs, call: Call, target: Target, writing: boolean): void {
  const subject = subjectOf(target);
  if (subject?.holds === "mem") guardTrace(run, call, subject.pid, target.seen);
  // `ps` tries this for every process that it lists, and copes, so it earns no report.
  if (subject?.holds === "environ" && !mayTrace(run, call, subject.pid)) fail(ERRNO.EACCES);
  if (writing && (target.seen.endsWith("/mem") || target.stat.isMountRoot)) exposeMemory(run, call);
}

const reopenFlags = (flags: number): number => ownFlags(flags) & ~(O.CREAT | O.NOFOLLOW);

/** Opens the very file that was judged. */
function reopen(run: Needs, call: Call, target: Target, flags: number, entry?: FolderEntry): number {
  const { credentials } = call;
  const { fd, stat, proc, seen } = target;
  // The kernel's `protected_regular` and `protected_fifos`, for files that others planted in /tmp, apply only to an
  // open by name.
  if (entry && entry.folder.stat.mode & STICKY && stat.uid !== credentials.uid && stat.type !== S.IFCHR) {
    return credentials.perform(NR.openat, entry.folder.fd, text.setString(entry.name), ownFlags(flags) | O.NOFOLLOW);
  }
  const how = reopenFlags(flags);
  if (isDevTty(stat)) return openTerminal(run, call, fd, how);
  const direct = proc ? proc === "self" && !(credentials.nested && BY_OPENER.test(seen)) : credentials.direct;
  if (direct) return openAt(run.paths.descriptors, `${fd}`, how);
  return credentials.inspect(NR.openat, AT.FDCWD, text.setString(linkTo(fd)), how);
}

/** As `reopen`, but a lease on the file keeps only the caller waiting. */
function reopenRegular(run: Needs, call: Call, target: Target, flags: number, entry?: FolderEntry): number {
  const fd = reopen(run, call, target, flags | O.NONBLOCK, entry);
  if (flags & O.NONBLOCK) return fd;
  if (fd === -ERRNO.EAGAIN) waitForLease();
  if (fd >= 0) setOpenFlags(fd, flags);
  return fd;
}

/** A FIFO waits for its other end. */
function mayBlock({ stat, seen }: Target, flags: number): boolean {
  if (stat.type === S.IFIFO) return seen[0] === "/" && !(flags & O.NONBLOCK) && (flags & O.ACCMODE) !== O.RDWR;
  return isSlowDevice(stat);
}

/** Judged before the open begins, and again when it ends, since labels may have arrived meanwhile. */
function openSlowly(run: Needs, call: Call, { fd, stat }: Target, flags: number, plan: Plan): number {
  const verdict = plan.operation && run.monitor.judge(call.tracee.state, plan.operation);
  if (verdict?.denied) return run.judge.deny(call.tracee, verdict);
  if (verdict) requireAnswer(run.monitor, call, verdict);
  call.confirm();
  if (stat.type === S.IFIFO) call.fifoEnd = { id: stat.id, writes: writesBy(flags) };
  const child = call.credentials.beginWaiting([NR.openat, AT.FDCWD, call.pin(linkTo(fd)), reopenFlags(flags)]);
  return call.waitFor(child, (opened) => {
    call.keep(opened);
    const result = run.judge.carryOut(call, { ...plan, perform: () => opened, begun: true });
    return result < 0 ? result : call.give(opened, flags);
  });
}
