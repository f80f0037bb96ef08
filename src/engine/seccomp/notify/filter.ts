import type { Block } from "../../../system/classic-bpf.ts";
import { F, IOCTL, O } from "../../../system/constants.ts";
import { ERRNO } from "../../../system/libc.ts";
import { PR } from "../../../system/process.ts";
import { PTRACE } from "../../../system/ptrace.ts";
import { ALLOW, answer, assembleFilter, ifHas, ifIs, ifNull, TRAP } from "../../../system/seccomp-filter.ts";
import { AF, FILTER_OPTIONS, SOCK, SOL_SOCKET } from "../../../system/socket.ts";
import { NR, type SyscallName } from "../../../system/syscalls.ts";
import { REQUEST, REQUEST_PRCTL } from "../../engine.ts";
import type { Coverage } from "../coverage.ts";
import { FIXED_LIMITS } from "../process/fixed-limits.ts";
import { WATCHED_SIGNALS } from "../process/tracing.ts";

/** A descriptor for a path or a folder gives access to nothing that a rule covers. */
const opening = (flags: number, trapsReads: boolean): Block => [
  ...ifHas(flags, O.PATH, ALLOW),
  ...ifHas(flags, O.CREAT | O.TMPFILE, TRAP),
  ...ifHas(flags, O.DIRECTORY, ALLOW),
  ...(trapsReads ? TRAP : ifHas(flags, O.ACCMODE | O.TRUNC, TRAP)),
];

/** A call that could go around the supervisor fails as on a kernel without it, so that programs fall back. */
const MISSING: SyscallName[] = [
  "clone3",
  "io_uring_setup",
  "io_uring_enter",
  "io_uring_register",
  "setxattrat",
  "removexattrat",
  "file_setattr",
  "uselib",
];
const FORBIDDEN: SyscallName[] = ["open_by_handle_at", "acct"];
/**
 * Later calls fail with ENOSYS, since they might go around the supervisor. So do the x32 calls, whose numbers are
 * higher.
 */
const LAST_KNOWN = NR.file_setattr;

const SECCOMP_NEW_LISTENER = 1 << 3;
const IPPROTO_SCTP = 132;
const SO_ZEROCOPY = 60;
const LOCK_NB = 4;

/** The calls that their arguments decide. One that falls through is allowed. */
function byArguments(coverage: Coverage, supervisor: number): Partial<Record<SyscallName, Block>> {
  const trapEach = (argument: number, values: number[]): Block => values.flatMap((each) => ifIs(argument, each, TRAP));
  return {
    openat: opening(2, coverage.reads),
    open: opening(1, coverage.reads),
    sendto: [...ifNull(4, ALLOW), ...TRAP],
    recvfrom: coverage.network ? [...ifNull(4, ALLOW), ...TRAP] : [],
    ioctl: trapEach(1, Object.values(IOCTL)),
    fcntl: trapEach(1, [F.SETOWN, F.SETOWN_EX, F.OFD_GETLK, F.OFD_SETLK, F.SETLEASE]),
    flock: ifHas(1, LOCK_NB, TRAP),
    prctl: [
      ...ifIs(0, REQUEST_PRCTL, [...ifIs(1, REQUEST.probe, answer(ERRNO.EPERM)), ...TRAP]),
      // A process that is not dumpable would hide its memory from the supervisor.
      ...ifIs(0, PR.SET_DUMPABLE, ifIs(1, 0, answer(0))),
      // This one rewrites what /proc says that the process runs.
      ...ifIs(0, PR.SET_MM, answer(ERRNO.EPERM)),
      ...trapEach(0, [PR.CAPBSET_DROP, PR.SET_SECUREBITS]),
    ],
    setrlimit: FIXED_LIMITS.flatMap((limit) => ifIs(0, limit, answer(0))),
    prlimit64: [...ifNull(2, ALLOW), ...trapEach(1, FIXED_LIMITS), ...ifIs(0, 0, ALLOW), ...TRAP],
    // Once the supervisor is gone, the kernel would let a new listener answer in its place.
    seccomp: ifHas(1, SECCOMP_NEW_LISTENER, answer(ERRNO.EBUSY)),
    socket: [
      // SCTP can connect through `setsockopt`.
      ...ifIs(2, IPPROTO_SCTP, answer(ERRNO.EPROTONOSUPPORT)),
      ...(coverage.network ? ifHas(1, SOCK.DGRAM, trapEach(0, [AF.INET, AF.INET6])) : []),
    ],
    setsockopt: ifIs(1, SOL_SOCKET, [
      // The supervisor sends a copy, so the sender would wait for ever to hear that its own pages are free.
      ...ifIs(2, SO_ZEROCOPY, answer(ERRNO.ENOPROTOOPT)),
      ...trapEach(2, coverage.network ? Object.values(FILTER_OPTIONS) : []),
    ]),
    rt_sigaction: [...ifNull(1, ALLOW), ...trapEach(0, WATCHED_SIGNALS)],
    kill: [...ifIs(1, 0, ALLOW), ...TRAP],
    tgkill: ifIs(0, supervisor, TRAP),
    rt_tgsigqueueinfo: ifIs(0, supervisor, TRAP),
    ptrace: trapEach(0, [PTRACE.TRACEME, PTRACE.ATTACH, PTRACE.SEIZE]),
  };
}

/** Traps the calls in `handled`, except where their arguments show that no rule could depend on them. */
export function buildFilter(handled: SyscallName[], coverage: Coverage, supervisor: number): Uint8Array {
  const blocks = new Map(Object.entries(byArguments(coverage, supervisor)) as [SyscallName, Block][]);
  for (const [name, block] of blocks) blocks.set(name, [...block, ...ALLOW]);
  if (!handled.includes("rt_sigaction")) blocks.delete("rt_sigaction");
  for (const name of handled) if (!blocks.has(name)) blocks.set(name, TRAP);
  for (const name of MISSING) blocks.set(name, answer(ERRNO.ENOSYS));
  for (const name of FORBIDDEN) blocks.set(name, answer(ERRNO.EPERM));
  return assembleFilter(blocks, LAST_KNOWN);
}
