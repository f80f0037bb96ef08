import { AT, O } from "./constants.ts";
import { attempt } from "./libc.ts";

const TIOCGPGRP = 0x540f;
const TIOCSPGRP = 0x5410;

/** The controlling terminal, or undefined if there is none. */
export function openTerminal(): number | undefined {
  const fd = attempt("openat", AT.FDCWD, "/dev/tty", O.RDWR | O.CLOEXEC | O.NONBLOCK);
  return fd < 0 ? undefined : fd;
}

export function setForegroundGroup(terminal: number, group: number): void {
  attempt("ioctl", terminal, TIOCSPGRP, Int32Array.of(group));
}

export function foregroundGroup(terminal: number): number | undefined {
  const group = new Int32Array(1);
  return attempt("ioctl", terminal, TIOCGPGRP, group) < 0 ? undefined : group[0];
}

const TCGETS = 0x5401;

/** `isatty`, without the cost of loading `node:tty`. */
export const isTerminal = (fd: number): boolean => attempt("ioctl", fd, TCGETS, new Uint8Array(64)) === 0;
