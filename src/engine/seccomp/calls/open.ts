import type { Verdict } from "../../../evaluate/monitor.ts";
import type { Bytes, Operation } from "../../../evaluate/operation.ts";
import { AT, O, PATH_MAX, S } from "../../../system/constants.ts";
import { ERRNO, Memory, syscall } from "../../../system/libc.ts";
import type { Stat } from "../../../system/stat.ts";
import { NR } from "../../../system/syscalls.ts";
import { ANSWERED, type Call, PROCEED } from "../call.ts";
import { Failure, fail } from "../failure.ts";
import { movesGates } from "../held-writes.ts";
import { guardSupervisorEntry, subjectOf } from "../procfs.ts";
import { linkTo, type Place, type Target } from "../resolve.ts";
import type { Spread } from "../spread.ts";
import type { Plan, Supervisor } from "../supervisor.ts";
import { exposeMemory } from "../trust.ts";
import { linkText, MAX_SYMLINKS } from "../walk.ts";
import { isDevTty, isHarmlessDevice, isSlowDevice, mayTakeTerminal, openTerminal } from "./devices.ts";
import { isFixed } from "./entries.ts";
import { guardTrace, mayTrace } from "./guard.ts";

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

export function open(run: Supervisor, call: Call, dirfd: number, path: Bytes, flags: number, mode: number): number {
  // Its runtime reads /proc when it collects garbage, which no rule is about.
  if (call.tracee.held) return PROCEED;
  const follow = !(flags & O.NOFOLLOW);
  if (flags & O.TMPFILE) return createNameless(run, call, run.resolver.find(call, dirfd, path, follow), flags, mode);
  if (!(flags & O.CREAT)) {
    const target = run.familiar.open(call, path, flags) ?? run.resolver.search(call, dirfd, path, follow);
    if (typeof target === "number") return target;
    const result = openExisting(run, call, target, flags);
    if (result === ANSWERED && !target.readable) run.familiar.note(call, path, flags, target);
    return result;
  }
  if (flags & O.DIRECTORY) fail(ERRNO.EINVAL);
  let place = run.resolver.locate(call, dirfd, path);
  for (let tries = 0; tries < MAX_SYMLINKS; tries++) {
    const { folder, name, target } = place;
    if (name.endsWith("/") && !isFixed(place)) fail(ERRNO.EISDIR);
    if (!target) {
      const result = create(run, call, place, flags, mode);
      if (result !== -ERRNO.EEXIST || flags & O.EXCL) return result;
      // A process outside the run got there first.
      place = run.resolver.locateFrom(call, folder.fd, name);
    } else if (flags & O.EXCL) fail(ERRNO.EEXIST);
    else if (target.stat.type !== S.IFLNK || !follow) return openExisting(run, call, target, flags, place);
    else {
      const linked = findUnlessMissing(run, call, place);
      if (linked) return openExisting(run, call, linked, flags);
      place = run.resolver.locateFrom(call, folder.fd, linkText(call, folder.stat, target, true));
    }
  }
  return -ERRNO.ELOOP;
}

function findUnlessMissing(run: Supervisor, call: Call, { folder, name }: Place): Target | undefined {
  try {
    return run.resolver.findFrom(call, folder.fd, name, true);
  } catch (error) {
    if (error instanceof Failure && error.errno === ERRNO.ENOENT && !folder.proc) return undefined;
    throw error;
  }
}

function create(run: Supervisor, call: Call, { folder, name, path }: Place, flags: number, mode: number): number {
  const { persona } = call;
  const read = readsBy(flags);
  let fd = -1;
  let stat: Stat;
  const result = run.carryOut(call, {
    operation: { op: "open", file: { path }, read, write: true, create: true },
    perform() {
      call.confirm();
      const how = ownFlags(flags) | O.EXCL;
      fd = call.masked(() => persona.perform(NR.openat, folder.fd, text.setString(name), how, mode));
      return fd < 0 ? fd : call.keep(fd);
    },
    created() {
      stat = run.ledger.created(fd);
      return stat.id;
    },
    after: (verdict) => noteWriter(run, call, verdict, fd, stat, flags | O.TRUNC),
  });
  return result < 0 ? result : call.give(fd, flags);
}

/** A file from O_TMPFILE is judged when it is given a name, but it holds labels and a maker from the start. */
function createNameless(run: Supervisor, call: Call, folder: Target, flags: number, mode: number): number {
  const { tracee, persona } = call;
  const fd = call.keep(
    call.masked(() => persona.perform(NR.openat, folder.fd, text.setString("."), ownFlags(flags), mode)),
  );
  const stat = run.ledger.created(fd);
  run.monitor.flow.spill(tracee.state, stat.id, "file", "");
  run.ledger.remember(stat);
  run.ledger.mark(tracee, stat);
  return call.give(fd, flags);
}

function noteWriter(run: Supervisor, call: Call, verdict: Verdict, fd: number, stat: Stat, flags: number): void {
  run.ledger.remember(stat);
  run.ledger.mark(call.tracee, stat, Boolean(flags & O.TRUNC));
  if (writesBy(flags) && movesGates(verdict)) run.heldWrites.watch(call.tracee.state, call.tid, fd, readsBy(flags));
}

function openExisting(run: Supervisor, call: Call, target: Target, flags: number, place?: Place): number {
  const { stat } = target;
  const changes = writesBy(flags) || Boolean(flags & O.TRUNC);
  if (stat.type === S.IFLNK) fail(ERRNO.ELOOP);
  if (stat.type === S.IFSOCK) fail(ERRNO.ENXIO);
  if (stat.type === S.IFDIR && (changes || flags & O.CREAT)) fail(ERRNO.EISDIR);
  if (target.proc) guardSupervisorEntry(target, changes);
  if (stat.type === S.IFDIR) return call.give(call.keep(reopen(run, call, target, flags)), flags);
  const read = readsBy(flags);
  const write = changes && stat.type !== S.IFIFO && isWritable(target);
  const operation: Operation = { op: "open", file: run.ledger.refer(target, read), read, write, create: false };
  const plan: Plan = {
    operation,
    perform() {
      if (target.readable) return target.fd;
      if (changes) call.confirm();
      const fd = reopen(run, call, target, flags, place);
      if (fd >= 0) call.keep(fd);
      if (fd >= 0 && target.proc) guardMemory(run, call, target, changes);
      return fd;
    },
    after(verdict) {
      if (stat.type === S.IFREG && changes)
        noteWriter(run, call, verdict, target.fd, run.ledger.changed(target), flags);
      else if (run.monitor.hasLabels) run.ledger.remember(stat);
    },
  };
  if (write && stat.type === S.IFREG) plan.written = target;
  else if (changes && operation.file.id) plan.connect = (spread) => spillInto(spread, call, target);
  if (mayBlock(target, flags)) return openSlowly(run, call, target, flags, plan);
  const fd = run.carryOut(call, plan);
  if (fd < 0) return fd;
  return mayTakeTerminal(run, call, target, flags) ? PROCEED : call.give(fd, flags);
}

/** Writing to a pipe or a nameless file is no `write`, but labels go there all the same. */
function spillInto(spread: Spread, { tracee }: Call, { stat, path }: Target): void {
  spread.spill(tracee, stat.type === S.IFIFO ? "pipe" : "file", { writes: [stat.id], stat, name: path });
}

/** Checked once the open has succeeded, so that a refusal by the kernel is not blamed on actplane. */
function guardMemory(run: Supervisor, call: Call, target: Target, writing: boolean): void {
  const subject = subjectOf(target);
  if (subject?.holds === "mem") guardTrace(run, call, subject.pid, target.seen);
  // `ps` tries this for every process that it lists, and copes, so it earns no report.
  if (subject?.holds === "environ" && !mayTrace(run, call, subject.pid)) fail(ERRNO.EACCES);
  if (writing && (target.seen.endsWith("/mem") || target.stat.isMountRoot)) exposeMemory(run, call);
}

const reopenFlags = (flags: number): number => ownFlags(flags) & ~(O.CREAT | O.NOFOLLOW);

/** Opens the very file that was judged. */
function reopen(run: Supervisor, call: Call, target: Target, flags: number, place?: Place): number {
  const { persona } = call;
  const { fd, stat, proc, seen } = target;
  // Only an open by name meets the kernel's protection against files that others planted in /tmp.
  if (place && place.folder.stat.mode & STICKY && stat.uid !== persona.uid && stat.type !== S.IFCHR) {
    return persona.perform(NR.openat, place.folder.fd, text.setString(place.name), ownFlags(flags) | O.NOFOLLOW);
  }
  const how = reopenFlags(flags);
  if (isDevTty(stat)) return openTerminal(run, call, fd, how);
  const direct = proc ? proc === "self" && !(persona.nested && BY_OPENER.test(seen)) : persona.direct;
  if (direct) return syscall(NR.openat, run.names.descriptors, text.setString(`${fd}`), how);
  return persona.inspect(NR.openat, AT.FDCWD, text.setString(linkTo(fd)), how);
}

/** A FIFO waits for its other end. */
function mayBlock({ stat, seen }: Target, flags: number): boolean {
  if (stat.type === S.IFIFO) return seen[0] === "/" && !(flags & O.NONBLOCK) && (flags & O.ACCMODE) !== O.RDWR;
  return isSlowDevice(stat);
}

/** Judged before the open begins, and again when it ends, since labels may have arrived meanwhile. */
function openSlowly(run: Supervisor, call: Call, { fd }: Target, flags: number, plan: Plan): number {
  const verdict = plan.operation && run.monitor.judge(call.tracee.state, plan.operation);
  if (verdict?.denied) return run.deny(call.tracee, verdict);
  call.confirm();
  const errand = call.persona.begin([NR.openat, AT.FDCWD, call.pin(linkTo(fd)), reopenFlags(flags)]);
  return call.waitFor(errand, (opened) => {
    call.keep(opened);
    const result = run.carryOut(call, { ...plan, perform: () => opened, begun: true });
    return result < 0 ? result : call.give(opened, flags);
  });
}
