import { RLIMIT, softLimitOf } from "../../../system/limits.ts";

const limit = softLimitOf(0, RLIMIT.NOFILE) ?? 0;

/**
 * For how many of each the supervisor keeps descriptors open. Its limit on open files is that of one process, while
 * these grow with the whole run, so beyond its share each is followed in a slower way that needs none.
 */
export const DESCRIPTOR_SHARES = {
  processes: Math.ceil(limit / 4),
  /** Each holds up to four. */
  waitingCalls: Math.ceil(limit / 16),
  watchedFiles: Math.ceil(limit / 8),
} as const;
