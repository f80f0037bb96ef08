import { AT, O, POLL, S } from "../../../system/constants.ts";
import { openFlagsOf } from "../../../system/descriptors.ts";
import { kernelIsAtLeast } from "../../../system/kernel.ts";
import { close } from "../../../system/libc.ts";
import { pidfdGetfd, pidfdOpen, pollOne } from "../../../system/pidfd.ts";
import type { InterruptedCall } from "../../../system/ptrace.ts";
import { MSG } from "../../../system/socket.ts";
import { statPath } from "../../../system/stat.ts";
import { NR } from "../../../system/syscalls.ts";
import { readString } from "../process/memory.ts";

/** The trapped calls that can wait on a socket: for what, and which argument has their flags. */
const SOCKET_CALLS = new Map<number, { events: number; flagsAt?: number }>([
  [NR.accept, { events: POLL.IN }],
  [NR.accept4, { events: POLL.IN }],
  [NR.connect, { events: POLL.OUT }],
  [NR.recvfrom, { events: POLL.IN, flagsAt: 3 }],
  [NR.recvmsg, { events: POLL.IN, flagsAt: 2 }],
  [NR.sendto, { events: POLL.OUT, flagsAt: 3 }],
  [NR.sendmsg, { events: POLL.OUT, flagsAt: 2 }],
  [NR.sendmmsg, { events: POLL.OUT, flagsAt: 3 }],
]);

const intOf = (call: InterruptedCall, index: number): number => Number(BigInt.asIntN(32, call.arguments[index] ?? 0n));

/**
 * Whether the call would be waiting without actplane too, so that EINTR is its due. It may have been interrupted in
 * the kernel, once the supervisor had let it through, or before Linux 5.19 while the supervisor waited for it.
 */
export function waitsNatively(pid: number, tid: number, call: InterruptedCall): boolean {
  return call.number === NR.openat ? opensFifo(tid, call) : waitsOnSocket(pid, call);
}

function waitsOnSocket(pid: number, call: InterruptedCall): boolean {
  const { events, flagsAt } = SOCKET_CALLS.get(call.number) ?? {};
  if (!events || (flagsAt && intOf(call, flagsAt) & MSG.DONTWAIT)) return false;
  const pidfd = pidfdOpen(pid);
  const socket = pidfdGetfd(pidfd, intOf(call, 0));
  const waits = socket >= 0 && !(openFlagsOf(socket) & O.NONBLOCK) && !pollOne(socket, events);
  for (const fd of [socket, pidfd]) close(fd);
  return waits;
}

function opensFifo(tid: number, call: InterruptedCall): boolean {
  const [dirfd, flags] = [intOf(call, 0), intOf(call, 2)];
  if (kernelIsAtLeast(5, 19) || flags & (O.NONBLOCK | O.RDWR)) return false;
  try {
    const path = readString(tid, Number(call.arguments[1]));
    const start = path[0] === "/" ? "root" : dirfd === AT.FDCWD ? "cwd" : `fd/${dirfd}`;
    return statPath(`/proc/${tid}/${start}/${path}`)?.type === S.IFIFO;
  } catch {
    // Made again, the call will fail for its bad path.
    return false;
  }
}
