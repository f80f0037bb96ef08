import { O } from "../../../system/constants.ts";
import type { Notification } from "../../../system/seccomp-listener.ts";
import { NR } from "../../../system/syscalls.ts";

/** The open flags, besides O_RDONLY, that change nothing about what is opened. */
export const PLAIN_READ_FLAGS = O.CLOEXEC | O.NOCTTY | O.NONBLOCK | O.NOFOLLOW | O.LARGEFILE;

export const isPlainRead = (notification: Notification): boolean =>
  notification.number === NR.openat && !(notification.int(2) & ~PLAIN_READ_FLAGS);
