import type { Attempt } from "../../../evaluate/operation.ts";
import { AT, CLONE, F, IOCTL, O } from "../../../system/constants.ts";
import { ERRNO } from "../../../system/libc.ts";
import { PTRACE } from "../../../system/ptrace.ts";
import type { SyscallName } from "../../../system/syscalls.ts";
import { REQUEST, REQUEST_PRCTL } from "../../engine.ts";
import type { Coverage } from "../coverage.ts";
import { fail } from "../failure.ts";
import { type Call, PROCEED, TRAPS_UMASK } from "../notify/call.ts";
import { AFFINITY_CALLS } from "../notify/same-processor.ts";
import { holdsCapabilities } from "../process/credentials.ts";
import { pidfdKeepsStatus } from "../process/exit-status.ts";
import { TRAIT } from "../process/tracee.ts";
import { needsTracer } from "../process/tracing.ts";
import { accept } from "./accept.ts";
import * as file from "./attributes.ts";
import { bind } from "./bind.ts";
import { connect } from "./connect.ts";
import { getsockname, setFilter, socket } from "./datagrams.ts";
import { link, mkdir, mknod, rename, symlink, unlink } from "./entries.ts";
import { exec } from "./exec.ts";
import * as guard from "./guard.ts";
import { open } from "./open.ts";
import { openat2 } from "./openat2.ts";
import type { Parts } from "./parts.ts";
import { getpeername, recvfrom, recvmsg } from "./receive.ts";
import { createTimer, followRecipients, sigaction, yieldToDebugger } from "./restart.ts";
import { sendmmsg, sendmsg, sendto } from "./send.ts";
import { exposeMemory } from "./trusted-memory.ts";

/** Returns the call's value, a negative errno, or one of the outcomes in call.ts. */
export type Handler = (run: Parts, call: Call) => number;
type Handlers = Partial<Record<SyscallName, Handler>>;

const CWD = AT.FDCWD;
const NOFOLLOW = AT.SYMLINK_NOFOLLOW;

// The file that a call names, in each of the ways that calls do.
const named = (run: Parts, call: Call, flags = 0) => file.byPath(run, call, CWD, call.path(0), flags);
const namedAt = (run: Parts, call: Call, flags = 0) => file.byPath(run, call, call.int(0), call.path(1), flags);
const opened = (run: Parts, call: Call) => file.byDescriptor(run, call, call.int(0));
const eitherAt = (run: Parts, call: Call, flags = 0) =>
  call.long(1) ? namedAt(run, call, flags) : flags ? fail(ERRNO.EINVAL) : opened(run, call);
const entry = (run: Parts, call: Call, index: number) => run.resolver.locate(call, CWD, call.path(index));
const entryAt = (run: Parts, call: Call, index: number) =>
  run.resolver.locate(call, call.int(index), call.path(index + 1));

const OPENING: Handlers = {
  openat2,
  openat: (run, call) => open(run, call, call.int(0), call.path(1), call.int(2), call.int(3)),
  open: (run, call) => open(run, call, CWD, call.path(0), call.int(1), call.int(2)),
};

const CREATING: Handlers = {
  creat: (run, call) => open(run, call, CWD, call.path(0), O.CREAT | O.WRONLY | O.TRUNC, call.int(1)),
  mkdir: (run, call) => mkdir(run, call, CWD, call.path(0), call.int(1)),
  mkdirat: (run, call) => mkdir(run, call, call.int(0), call.path(1), call.int(2)),
  mknod: (run, call) => mknod(run, call, CWD, call.path(0), call.int(1), call.int(2)),
  mknodat: (run, call) => mknod(run, call, call.int(0), call.path(1), call.int(2), call.int(3)),
  symlink: (run, call) => symlink(run, call, call.path(0), CWD, call.path(1)),
  symlinkat: (run, call) => symlink(run, call, call.path(0), call.int(1), call.path(2)),
  link: (run, call) => link(run, call, CWD, call.path(0), () => entry(run, call, 1), 0),
  linkat: (run, call) => link(run, call, call.int(0), call.path(1), () => entryAt(run, call, 2), call.int(4)),
  bind,
};

const REMOVING: Handlers = {
  unlink: (run, call) => unlink(run, call, CWD, call.path(0), 0),
  rmdir: (run, call) => unlink(run, call, CWD, call.path(0), AT.REMOVEDIR),
  unlinkat: (run, call) => unlink(run, call, call.int(0), call.path(1), call.int(2)),
};

const CHANGING: Handlers = {
  rename: (run, call) => rename(run, call, entry(run, call, 0), entry(run, call, 1), 0),
  renameat: (run, call) => rename(run, call, entryAt(run, call, 0), entryAt(run, call, 2), 0),
  renameat2: (run, call) => rename(run, call, entryAt(run, call, 0), entryAt(run, call, 2), call.int(4)),
  truncate: (run, call) => file.truncate(run, call, named(run, call), call.long(1)),
  chmod: (run, call) => file.chmod(run, call, named(run, call), call.int(1)),
  fchmod: (run, call) => file.chmod(run, call, opened(run, call), call.int(1)),
  fchmodat: (run, call) => file.chmod(run, call, namedAt(run, call), call.int(2)),
  fchmodat2: (run, call) => file.chmod(run, call, namedAt(run, call, call.int(3)), call.int(2)),
  chown: (run, call) => file.chown(run, call, named(run, call), call.int(1), call.int(2)),
  lchown: (run, call) => file.chown(run, call, named(run, call, NOFOLLOW), call.int(1), call.int(2)),
  fchown: (run, call) => file.chown(run, call, opened(run, call), call.int(1), call.int(2)),
  fchownat: (run, call) => file.chown(run, call, namedAt(run, call, call.int(4)), call.int(2), call.int(3)),
  utime: (run, call) => file.setTimes(run, call, named(run, call), "utime", 1),
  utimes: (run, call) => file.setTimes(run, call, named(run, call), "utimes", 1),
  futimesat: (run, call) => file.setTimes(run, call, eitherAt(run, call), "utimes", 2),
  utimensat: (run, call) => file.setTimes(run, call, eitherAt(run, call, call.int(3)), "utimensat", 2),
  setxattr: (run, call) => file.setAttribute(run, call, named(run, call)),
  lsetxattr: (run, call) => file.setAttribute(run, call, named(run, call, NOFOLLOW)),
  fsetxattr: (run, call) => file.setAttribute(run, call, opened(run, call)),
  removexattr: (run, call) => file.removeAttribute(run, call, named(run, call)),
  lremovexattr: (run, call) => file.removeAttribute(run, call, named(run, call, NOFOLLOW)),
  fremovexattr: (run, call) => file.removeAttribute(run, call, opened(run, call)),
  ioctl(run, call) {
    const command = call.int(1);
    if (command === IOCTL.SETFLAGS || command === IOCTL.FSSETXATTR)
      return file.setFlags(run, call, command === IOCTL.SETFLAGS ? 4 : 28);
    return command === IOCTL.FIOSETOWN || command === IOCTL.SIOCSPGRP
      ? guard.setOwner(run, call, "pointer")
      : guard.typeIntoTerminal(call);
  },
};

const RUNNING: Handlers = {
  execve: (run, call) => exec(run, call, CWD, 0, 0),
  execveat: (run, call) => exec(run, call, call.int(0), 1, call.int(4)),
  // A static program may open nothing, but its C library makes this call first, and so its exec gets checked.
  set_tid_address: () => PROCEED,
};

const CONNECTING: Handlers = { connect, sendto, sendmsg, sendmmsg };
const RECEIVING: Handlers = {
  recvfrom,
  recvmsg,
  getpeername,
  getsockname,
  socket,
  setsockopt: setFilter,
};
const ACCEPTING: Handlers = {
  accept: (run, call) => accept(run, call, 0),
  accept4: (run, call) => accept(run, call, call.int(3)),
};

const signalThread: Handler = (run, call) => guard.signal(run, call, call.int(0), call.int(2));
const sendSignal: Handler = (run, call) => {
  const result = guard.signal(run, call, call.int(0), call.int(1));
  if (result === PROCEED && guard.seesOutside(call)) followRecipients(run, call, call.int(0), call.int(1));
  return result;
};
const SIGNALLING: Handlers = {
  kill: sendSignal,
  tkill: sendSignal,
  tgkill: signalThread,
  rt_sigqueueinfo: sendSignal,
  rt_tgsigqueueinfo: signalThread,
  pidfd_send_signal: guard.signalByDescriptor,
  fcntl(run, call) {
    const command = call.int(1);
    if (command !== F.SETOWN && command !== F.SETOWN_EX) return PROCEED;
    return guard.setOwner(run, call, command === F.SETOWN ? "value" : "struct");
  },
};

// A test for a lock or a lease, here or by `fcntl`, only has to wait until the supervisor has closed what it handed over.
const LOCKING: Handlers = { flock: () => PROCEED };

const TRACING: Handlers = {
  ptrace(run, call) {
    if (call.int(0) === PTRACE.TRACEME) return yieldToDebugger(run, call, call.tid);
    guard.trace(run, call, call.int(1));
    return yieldToDebugger(run, call, guard.outerTid(run, call, call.int(1)));
  },
  process_vm_readv: (run, call) => guard.trace(run, call, call.int(0)),
  process_vm_writev(run, call) {
    const result = guard.trace(run, call, call.int(0));
    exposeMemory(run, call);
    return result;
  },
  // An asynchronous read lands in memory at a time of its own.
  io_setup(_, call) {
    call.tracee.memoryExposed = true;
    return PROCEED;
  },
  pidfd_getfd: guard.takeDescriptor,
};

const reroot: Handler = (run, call) => guard.alter(run, call, TRAIT.ownCredentials | TRAIT.ownRoot);
const MOUNTING: Handlers = {
  mount: (_, call) => guard.mount(call),
  fsopen: (_, call) => guard.openFilesystem(call),
  unshare: reroot,
  setns: reroot,
  chroot: reroot,
  pivot_root: reroot,
};

const alter: Handler = (run, call) => guard.alter(run, call);
const ALTERING: Handlers = {
  prctl(run, call) {
    if (call.int(0) !== REQUEST_PRCTL) return alter(run, call);
    if (call.int(1) === REQUEST.separate) return guard.offerLandlockDomain(run, call);
    return call.int(1) === REQUEST.open ? run.reports.openControl(call.tracee, call.int(2)) : -ERRNO.EINVAL;
  },
  capset: alter,
  landlock_restrict_self: guard.restrictSelf,
  prlimit64: (_, call) => guard.setLimit(call),
};

const MASKING: Handlers = {
  umask({ tree }, { tracee }) {
    tree.addTraits(tracee, TRAIT.ownUmask);
    return PROCEED;
  },
};

const CHANGING_IDS: Handlers = Object.fromEntries(
  ["setuid", "setgid", "setreuid", "setregid", "setresuid", "setresgid", "setfsuid", "setfsgid", "setgroups"].map(
    (name) => [name, alter],
  ),
);

/** `sched_getaffinity` is also the first call of Go's runtime, which has no C library, and so gets its exec checked. */
const SCHEDULING: Handlers = {
  ...Object.fromEntries(AFFINITY_CALLS.map((name) => [name, () => PROCEED])),
  clone(run, call) {
    const flags = call.int(0);
    const shares = (flags & CLONE.FILES ? TRAIT.sharesDescriptors : 0) | (flags & CLONE.FS ? TRAIT.ownUmask : 0);
    const traits = shares | (flags & CLONE.NAMESPACES ? TRAIT.ownCredentials | TRAIT.ownRoot : 0);
    return traits && !(flags & CLONE.THREAD) ? guard.alter(run, call, traits) : PROCEED;
  },
};

const EXITING: Handlers = {
  exit_group(_, call) {
    call.tracee.exitStatus ??= call.int(0) & 0xff;
    return PROCEED;
  },
};

/** The calls to trap, each with what a report calls it if it cannot be judged. */
export function trappedCalls({ reads, network }: Coverage): [name: SyscallName, handler: Handler, op: Attempt][] {
  const groups: [Handlers, Attempt][] = [
    [OPENING, "read"],
    [CREATING, "create"],
    [REMOVING, "unlink"],
    [CHANGING, "write"],
    [RUNNING, "exec"],
    [CONNECTING, "connect"],
    [network ? RECEIVING : {}, "recv"],
    [network || reads ? ACCEPTING : {}, "recv"],
    [SIGNALLING, "signal"],
    [TRACING, "trace"],
    [MOUNTING, "mount"],
    [ALTERING, "tamper"],
    // Under no_new_privs, only a process that starts with capabilities has other ids to take.
    [holdsCapabilities() ? CHANGING_IDS : {}, "tamper"],
    [LOCKING, "read"],
    [TRAPS_UMASK ? MASKING : {}, "tamper"],
    [needsTracer() ? { rt_sigaction: sigaction, timer_create: createTimer } : {}, "signal"],
    [SCHEDULING, "exec"],
    // An exec is checked at the next trapped call. Without reads, one with no C library might otherwise make none.
    [reads && pidfdKeepsStatus() ? {} : EXITING, "exec"],
  ];
  return groups.flatMap(([handlers, op]) =>
    Object.entries(handlers).map(([name, handler]): [SyscallName, Handler, Attempt] => [
      name as SyscallName,
      handler,
      op,
    ]),
  );
}
