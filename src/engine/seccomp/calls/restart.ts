import { readLink } from "../../../system/proc.ts";
import { type Call, PROCEED } from "../notify/call.ts";
import { readMemory, writeMemory } from "../process/memory.ts";

/** Byte offsets in the kernel's `struct sigaction`. */
const ACTION = { handler: 0, flags: 8 } as const;
const SA_RESTART = 0x10000000;
const SIG_IGN = 1;
/** These wait with `sigsuspend` and `poll`, which no flag restarts, so they lose nothing by the flag. */
const SHELLS = /\/(dash|ash|busybox)$/;

/**
 * Before Linux 7.4, a signal that arrives before the supervisor has received a call makes it fail with EINTR, unless
 * the handler asks for a restart. The usual /bin/sh does not ask, and gets SIGCHLD all the time: its `kill` and `exec`
 * would fail at random. So the flag is added for it, in the C library's temporary copy of the action.
 */
export function setChildHandler(call: Call): number {
  const action = readMemory(call.tid, call.long(1), 16);
  const flags = action.u32[ACTION.flags / 4] as number;
  const interrupts = action.get64(ACTION.handler) > SIG_IGN && !(flags & SA_RESTART);
  if (interrupts && SHELLS.test(readLink(`/proc/${call.tid}/exe`) ?? "")) {
    writeMemory(call.tid, call.long(1) + ACTION.flags, Uint32Array.of(flags | SA_RESTART));
  }
  return PROCEED;
}
