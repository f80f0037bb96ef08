import type { Memory } from "./libc.ts";

/** Byte offsets in the kernel's `struct sigaction`, as far as its flags. */
export const SIGACTION = { handler: 0, flags: 8, size: 16 } as const;
const SA_RESTART = 0x10000000;
const SIG_IGN = 1;

/** Whether the action has a handler, after which an interrupted call fails with EINTR. */
export const interruptsCalls = (action: Memory): boolean =>
  action.get64(SIGACTION.handler) > SIG_IGN && !((action.u32[SIGACTION.flags / 4] as number) & SA_RESTART);

/** Adds SA_RESTART to the action's flags. */
export function makeRestarting(action: Memory): void {
  action.u32[SIGACTION.flags / 4] = (action.u32[SIGACTION.flags / 4] as number) | SA_RESTART;
}
