// Argument values that both the filter and a handler look at.

export const CLONE = {
  FS: 0x200,
  FILES: 0x400,
  THREAD: 0x10000,
  NEWUTS: 0x4000000,
  NEWIPC: 0x8000000,
  NEWUSER: 0x10000000,
  NEWNET: 0x40000000,
  /** Every `CLONE_NEW*` flag that `clone` takes. */
  NAMESPACES: 0x7e020000,
} as const;

export const PRCTL = {
  SET_DUMPABLE: 4,
  SET_KEEPCAPS: 8,
  CAPBSET_DROP: 24,
  SET_SECUREBITS: 28,
  SET_MM: 35,
  SET_NO_NEW_PRIVS: 38,
} as const;

/** The requests that are trapped. */
export const IOCTL = {
  TIOCSTI: 0x5412,
  TIOCLINUX: 0x541c,
  FIOSETOWN: 0x8901,
  SIOCSPGRP: 0x8902,
  SETFLAGS: 0x40086602,
  FSSETXATTR: 0x401c5820,
} as const;

/** Linux has not enforced this limit since 2.4.25. */
export const RLIMIT_LOCKS = 10;

/** `struct open_how` is the flags, the mode and these, in 64 bits each. */
export const RESOLVE = {
  NO_XDEV: 1,
  NO_MAGICLINKS: 2,
  NO_SYMLINKS: 4,
  BENEATH: 8,
  IN_ROOT: 0x10,
  CACHED: 0x20,
} as const;
export const OPEN_HOW_BYTES = 24;
