import { IS_ARM64 } from "./syscalls.ts";

export const PATH_MAX = 4096;

export const O = {
  RDONLY: 0,
  WRONLY: 1,
  RDWR: 2,
  ACCMODE: 3,
  CREAT: 0o100,
  EXCL: 0o200,
  NOCTTY: 0o400,
  TRUNC: 0o1000,
  APPEND: 0o2000,
  NONBLOCK: 0o4000,
  DIRECTORY: IS_ARM64 ? 0o40000 : 0o200000,
  NOFOLLOW: IS_ARM64 ? 0o100000 : 0o400000,
  LARGEFILE: IS_ARM64 ? 0o400000 : 0o100000,
  CLOEXEC: 0o2000000,
  PATH: 0o10000000,
  /** The bit that `O_TMPFILE` adds to `O_DIRECTORY`. */
  TMPFILE: 0o20000000,
} as const;

/** The flag by which `openat2` opens only a regular file, and its errno for any other. */
export const OPENAT2_REGULAR = 2 ** 32;
export const EFTYPE = 134;

export const AT = {
  FDCWD: -100,
  SYMLINK_NOFOLLOW: 0x100,
  REMOVEDIR: 0x200,
  EACCESS: 0x200,
  SYMLINK_FOLLOW: 0x400,
  EMPTY_PATH: 0x1000,
  EXECVE_CHECK: 0x10000,
} as const;

/** The file types of `st_mode`. */
export const S = {
  IFMT: 0o170000,
  IFSOCK: 0o140000,
  IFLNK: 0o120000,
  IFREG: 0o100000,
  IFBLK: 0o060000,
  IFDIR: 0o040000,
  IFCHR: 0o020000,
  IFIFO: 0o010000,
} as const;

export const F = {
  DUPFD: 0,
  GETFD: 1,
  SETFD: 2,
  GETFL: 3,
  SETFL: 4,
  SETOWN: 8,
  SETOWN_EX: 15,
  OFD_GETLK: 36,
  OFD_SETLK: 37,
  SETLEASE: 1024,
  DUPFD_CLOEXEC: 1030,
} as const;

export const PROT = { READ: 1, WRITE: 2, EXEC: 4 } as const;
export const MAP = { SHARED: 1, PRIVATE: 2 } as const;

export const POLL = { IN: 1, PRI: 2, OUT: 4, ERR: 8, HUP: 16 } as const;

export const CLONE = {
  VM: 0x100,
  FS: 0x200,
  FILES: 0x400,
  PIDFD: 0x1000,
  THREAD: 0x10000,
  NEWUTS: 0x4000000,
  NEWIPC: 0x8000000,
  NEWUSER: 0x10000000,
  NEWNET: 0x40000000,
  /** Every `CLONE_NEW*` flag that `clone` takes. */
  NAMESPACES: 0x7e020000,
} as const;

/** The `ioctl` commands that the seccomp engine traps. */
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

/** The flags by which `openat2` limits the walk of a path. */
export const RESOLVE = {
  NO_XDEV: 1,
  NO_MAGICLINKS: 2,
  NO_SYMLINKS: 4,
  BENEATH: 8,
  IN_ROOT: 0x10,
  CACHED: 0x20,
} as const;
/** `struct open_how` is the open flags, the mode and the `RESOLVE` flags, in 64 bits each. */
export const OPEN_HOW_BYTES = 24;

/** Asks `kcmp` whether two descriptors share one open file. */
export const KCMP_FILE = 0;
