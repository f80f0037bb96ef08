import { O, POLL } from "../../../system/constants.ts";
import { openFlagsOf } from "../../../system/descriptors.ts";
import { close } from "../../../system/libc.ts";
import { pidfdGetfd, pidfdOpen, pollOne } from "../../../system/pidfd.ts";
import type { InterruptedCall } from "../../../system/ptrace.ts";
import { MSG } from "../../../system/socket.ts";
import { NR } from "../../../system/syscalls.ts";

/** The trapped calls that the kernel may be left to make, and that can wait there: for what, and where their flags are. */
const WAITING_CALLS = new Map<number, { events: number; flagsAt?: number }>([
  [NR.accept, { events: POLL.IN }],
  [NR.accept4, { events: POLL.IN }],
  [NR.recvfrom, { events: POLL.IN, flagsAt: 3 }],
  [NR.recvmsg, { events: POLL.IN, flagsAt: 2 }],
  [NR.sendto, { events: POLL.OUT, flagsAt: 3 }],
  [NR.sendmsg, { events: POLL.OUT, flagsAt: 2 }],
  [NR.sendmmsg, { events: POLL.OUT, flagsAt: 3 }],
]);

/** Whether the process's call would be waiting on its socket without actplane too, so that EINTR is its due. */
export function waitsOnSocket(pid: number, call: InterruptedCall): boolean {
  const { events, flagsAt } = WAITING_CALLS.get(call.number) ?? {};
  const int = (index: number): number => Number(BigInt.asIntN(32, call.arguments[index] ?? 0n));
  if (!events || (flagsAt && int(flagsAt) & MSG.DONTWAIT)) return false;
  const pidfd = pidfdOpen(pid);
  const socket = pidfdGetfd(pidfd, int(0));
  const waits = socket >= 0 && !(openFlagsOf(socket) & O.NONBLOCK) && !pollOne(socket, events);
  for (const fd of [socket, pidfd]) close(fd);
  return waits;
}
