import { constants } from "node:os";
import type { Domain } from "../../../evaluate/monitor.ts";
import { O, RLIMIT_LOCKS } from "../../../system/constants.ts";
import { threadKey } from "../../../system/credentials.ts";
import { duplicate, isSameOpenFile } from "../../../system/descriptors.ts";
import { ERRNO } from "../../../system/libc.ts";
import { listNumbers, procField, readLink, readProcFile, readStat } from "../../../system/proc.ts";
import { processGroupOf } from "../../../system/process-control.ts";
import { NR } from "../../../system/syscalls.ts";
import { fail, Guarded } from "../failure.ts";
import { linkTo } from "../files/target.ts";
import { type Call, PROCEED } from "../notify/call.ts";
import { FIXED_LIMITS } from "../process/fixed-limits.ts";
import { readInt, readString, writeMemory } from "../process/memory.ts";
import { isSupervisor } from "../process/supervisor-tasks.ts";
import { TRAIT } from "../process/tracee.ts";
import type { Parts } from "./parts.ts";

type Needs = Pick<Parts, "coverage" | "tree" | "openObjects" | "judge">;

// The calls that `actplane-self` stops whatever the policy says. A pid in a register cannot be changed once it is
// judged, so the kernel can be left to make most of those that are allowed.

const LANDLOCK_LOG_FLAGS = 7;
const F_OWNER_PGRP = 2;
const PIDFD_SIGNAL_PROCESS_GROUP = 4;
/** Flags of `mount` that act on a mount that exists, and make the kernel ignore the type. */
const MS_NO_NEW_FILESYSTEM = 0x20 | 0x1000 | 0x2000 | 0x20000 | 0x40000 | 0x80000 | 0x100000;
const MS_MAGIC = { mask: 0xffff0000, value: 0xc0ed0000 } as const;

const describe = (pid: number): string => `process ${pid} (${readStat(pid)?.name ?? "gone"})`;

/** In a pid namespace of the run's making, a number can only mean a process of the run. */
export const seesOutside = ({ credentials }: Call): boolean => credentials.innerPids.length === 0;

/** A group whose leader is in the run is the run's own. A process that has ended feels no signal. */
function judgeOutsiders(run: Needs, call: Call, pid: number): number {
  if (pid === 0 || run.tree.find(Math.abs(pid))) return PROCEED;
  const recipients = pid > 0 ? [pid] : listNumbers("/proc").filter((each) => processGroupOf(each) === -pid);
  for (const recipient of recipients) {
    const stat = readStat(recipient);
    if (!stat || stat.state === "Z" || run.tree.find(recipient)) continue;
    const result = run.judge.carryOut(call, { operation: { op: "signal", name: stat.name }, perform: () => 0 });
    if (result < 0) return result;
  }
  return PROCEED;
}

/** `pid` is as `kill` takes it. The signal 0 only asks whether the process exists. */
export function signal(run: Needs, call: Call, pid: number, number: number): number {
  const group = pid === 0 ? processGroupOf(call.tid) : seesOutside(call) ? -pid : 0;
  const everyone = pid === -1 && seesOutside(call);
  if (everyone || group === processGroupOf(0) || (seesOutside(call) && isSupervisor(pid))) {
    throw new Guarded("signal", describe(process.pid));
  }
  return number !== 0 && seesOutside(call) ? judgeOutsiders(run, call, pid) : PROCEED;
}

/** The owner of a descriptor is sent SIGIO, or any other signal that the caller picks. */
export function setOwner(run: Needs, call: Call, by: "value" | "pointer" | "struct"): number {
  const first = by === "value" ? call.int(2) : readInt(call.tid, call.long(2));
  // A `struct f_owner_ex` is the kind of owner, and then its number.
  const pid = by === "struct" ? readInt(call.tid, call.long(2) + 4) * (first === F_OWNER_PGRP ? -1 : 1) : first;
  return pid === 0 ? PROCEED : signal(run, call, pid, constants.signals.SIGIO);
}

/** The process behind a pidfd or an open /proc/PID. */
function pidOf(copy: number): number {
  const info = procField(readProcFile(`/proc/self/fdinfo/${copy}`) ?? "", "Pid");
  return Number(info ?? /^\/proc\/(\d+)$/.exec(readLink(linkTo(copy)) ?? "")?.[1] ?? 0);
}

export function signalByDescriptor(run: Needs, call: Call): number {
  // Negative numbers stand for the caller itself.
  const pid = call.int(0) < 0 || call.int(1) === 0 ? 0 : pidOf(call.descriptor(call.int(0)));
  const toGroup = call.int(3) & PIDFD_SIGNAL_PROCESS_GROUP && pid === processGroupOf(0);
  if (toGroup || isSupervisor(pid)) throw new Guarded("signal", describe(process.pid));
  return pid > 0 ? judgeOutsiders(run, call, call.int(3) & PIDFD_SIGNAL_PROCESS_GROUP ? -pid : pid) : PROCEED;
}

function isWithin(domain: Domain | undefined, outer: Domain): boolean {
  return domain !== undefined && (domain === outer || isWithin(domain.parent, outer));
}

/** A process may take control only of one that is under all of its rules. */
export function mayTrace(run: Pick<Parts, "tree">, { tracee }: Call, pid: number): boolean {
  return isWithin(run.tree.find(pid)?.state.domain, tracee.state.domain);
}

export function guardTrace(run: Pick<Parts, "tree">, call: Call, pid: number, target?: string): void {
  if (!mayTrace(run, call, pid)) throw new Guarded("trace", target ?? describe(pid));
}

/** The threads of the run that have this number in some pid namespace at the caller's depth, and are in its. */
function withInnerPid(run: Needs, call: Call, pid: number): number[] {
  const namespace = readLink(`/proc/${call.tid}/ns/pid`);
  return run.tree.list().flatMap((each) => {
    if (readLink(`/proc/${each.pid}/ns/pid`) !== namespace) return [];
    const innerId = (tid: number) =>
      procField(readProcFile(`/proc/${tid}/status`) ?? "", "NSpid")
        ?.split("\t")
        .at(-1);
    return listNumbers(`/proc/${each.pid}/task`).filter((tid) => innerId(tid) === `${pid}`);
  });
}

/** The supervisor's number for the thread that the caller knows as `pid`, or 0. */
export function outerTid(run: Needs, call: Call, pid: number): number {
  return seesOutside(call) ? pid : (withInnerPid(run, call, pid)[0] ?? 0);
}

export function trace(run: Needs, call: Call, pid: number): number {
  if (seesOutside(call)) {
    if (pid > 0 && processGroupOf(pid) >= 0) guardTrace(run, call, pid);
  } else if (call.tracee.state.domain.parent) {
    for (const tid of withInnerPid(run, call, pid)) guardTrace(run, call, tid);
  }
  return PROCEED;
}

/** Taking the supervisor's listener would let the run answer for itself, so this must not be open to a race. */
export function takeDescriptor(run: Needs, call: Call): number {
  const pidfd = call.descriptor(call.int(0));
  const pid = pidOf(pidfd);
  if (pid > 0) guardTrace(run, call, pid);
  else fail(pid < 0 ? ERRNO.ESRCH : ERRNO.EBADF);
  if (call.int(2) !== 0) fail(ERRNO.EINVAL);
  const { credentials, tracee } = call;
  const copy = call.keep(credentials.performInside(NR.pidfd_getfd, pidfd, call.int(1)));
  const result = run.judge.carryOut(call, {
    perform: () => 0,
    connect(propagation) {
      const objects = run.openObjects.passed(tracee, copy);
      propagation.objectsOf(tracee, false).push(...objects);
      for (const object of objects) propagation.moveOnRead(tracee, object);
      propagation.startFrom(tracee);
    },
  });
  return result < 0 ? result : call.give(copy, O.CLOEXEC);
}

/** Only a call that sets a limit is trapped: another process's, or one that the engine keeps fixed. */
export function setLimit(call: Call): number {
  if (seesOutside(call) && isSupervisor(call.int(0))) throw new Guarded("tamper", describe(process.pid));
  if (!FIXED_LIMITS.includes(call.int(1))) return PROCEED;
  const old = BigInt64Array.of(call.int(1) === RLIMIT_LOCKS ? -1n : 0n, -1n);
  if (call.long(3) !== 0) writeMemory(call.tid, call.long(3), old);
  return 0;
}

export function typeIntoTerminal(call: Call): never {
  throw new Guarded("type", readLink(`/proc/${call.tid}/fd/${call.int(0)}`) ?? fail(ERRNO.EBADF));
}

function refuseOverlay(call: Call, type: number, target: () => string): number {
  if (type !== 0 && readString(call.tid, type) === "overlay") throw new Guarded("mount", target());
  return PROCEED;
}

export function mount(call: Call): number {
  const given = call.int(3);
  const flags = (given & MS_MAGIC.mask) >>> 0 === MS_MAGIC.value ? given & ~MS_MAGIC.mask : given;
  return flags & MS_NO_NEW_FILESYSTEM ? PROCEED : refuseOverlay(call, call.long(2), () => call.path(1));
}

export const openFilesystem = (call: Call): number => refuseOverlay(call, call.long(0), () => "overlay");

/**
 * Lets through a call that changes the process's credentials, namespaces or root, and notes that they must be read
 * anew.
 */
export function alter(run: Needs, { tracee }: Call, traits: number = TRAIT.ownCredentials): number {
  tracee.credentials = undefined;
  run.tree.addTraits(tracee, traits);
  return PROCEED;
}

/**
 * Tells a process that is about to start a domain's command whether to enter a Landlock domain. Where reads are not
 * trapped, only that keeps the command from opening the memory of processes outside its domain.
 */
export function offerLandlockDomain(run: Needs, { tracee }: Call): number {
  tracee.enteringLandlockDomain = !run.coverage.reads;
  return tracee.enteringLandlockDomain ? 0 : -ERRNO.EINVAL;
}

export function restrictSelf(run: Needs, call: Call): number {
  const { tracee } = call;
  // That domain forbids only binding a TCP port, which the supervisor does for the process and must be free to.
  if (tracee.enteringLandlockDomain) {
    tracee.enteringLandlockDomain = false;
    return PROCEED;
  }
  if (call.int(0) < 0) return PROCEED;
  const ruleset = call.descriptor(call.int(0));
  if (readLink(linkTo(ruleset)) !== "anon_inode:[landlock-ruleset]") return PROCEED;
  // Some runtimes put the same ruleset on each thread in turn.
  let kept = tracee.rulesets.find((fd) => isSameOpenFile(process.pid, fd, ruleset));
  if (kept === undefined) {
    kept = duplicate(ruleset);
    run.tree.addRuleset(tracee, kept);
    tracee.unrestrictedThreads.set(kept, new Set(listNumbers(`/proc/${tracee.pid}/task`).map(threadKey)));
  }
  // Any flag but those about logging may reach every thread.
  if (call.int(1) & ~LANDLOCK_LOG_FLAGS) tracee.unrestrictedThreads.clear();
  else tracee.unrestrictedThreads.get(kept)?.delete(threadKey(call.tid));
  return alter(run, call);
}
