import { AT, PATH_MAX, S } from "./constants.ts";
import { Memory, syscall } from "./libc.ts";
import { NR } from "./syscalls.ts";

export interface Stat {
  /** The device and inode numbers, which a later file may have again. */
  id: string;
  device: number;
  inode: number;
  /** The birth time, which tells such a file apart. It is 0 where the filesystem keeps none. */
  bornMs: number;
  modifiedMs: number;
  changedMs: number;
  /** One of `S`. */
  type: number;
  mode: number;
  uid: number;
  links: number;
  size: number;
  /** For a device node. */
  major: number;
  minor: number;
  mount: number;
  isMountRoot: boolean;
}

const STATX = {
  mask: 0,
  attributes: 8,
  links: 16,
  uid: 20,
  mode: 28,
  inode: 32,
  size: 40,
  born: 80,
  changed: 96,
  modified: 112,
  major: 128,
  minor: 132,
  deviceMajor: 136,
  deviceMinor: 140,
  mount: 144,
} as const;
/** The basic fields, the birth time and the mount. */
const WANTED = 0x1fff;
/** The change time, the inode number and the size. */
const STAMP = 0x380;
const HAS_BIRTH_TIME = 0x800;
const MOUNT_ROOT = 0x2000;
/** A network filesystem may answer from its cache. */
const DONT_SYNC = 0x4000;

const name = new Memory(PATH_MAX);
const result = new Memory(256);
const word = (offset: number): number => result.u32[offset >> 2] as number;
const timeMs = (offset: number): number => result.get64(offset) * 1e3 + word(offset + 8) / 1e6;

export const deviceNumber = (major: number, minor: number): number => major * 2 ** 20 + minor;

/** Of `path` in the folder `fd`, or of `fd` itself. The path is bytes, one per character. */
export function statAt(fd: number, path = "", flags = 0): Stat | undefined {
  if (path.length >= PATH_MAX) return undefined;
  const how = flags | AT.EMPTY_PATH | DONT_SYNC;
  if (syscall(NR.statx, fd, name.setString(path), how, WANTED, result.address) < 0) return undefined;
  const device = deviceNumber(word(STATX.deviceMajor), word(STATX.deviceMinor));
  const inode = result.get64(STATX.inode);
  const exact = word(STATX.inode + 4) < 2 ** 21 ? inode : result.bytes.readBigUInt64LE(STATX.inode);
  const mode = word(STATX.mode) & 0xffff;
  return {
    id: `${device}:${exact}`,
    device,
    inode,
    bornMs: word(STATX.mask) & HAS_BIRTH_TIME ? timeMs(STATX.born) : 0,
    modifiedMs: timeMs(STATX.modified),
    changedMs: timeMs(STATX.changed),
    type: mode & S.IFMT,
    mode,
    uid: word(STATX.uid),
    links: word(STATX.links),
    size: result.get64(STATX.size),
    major: word(STATX.major),
    minor: word(STATX.minor),
    mount: word(STATX.mount),
    isMountRoot: (word(STATX.attributes) & MOUNT_ROOT) !== 0,
  };
}

let manyNames = new Memory(PATH_MAX);

/**
 * Whether each of the names, which are joined by `/`, has the inode number, size and change time that `expected` lists
 * for it. It allocates nothing for a name, since a checkpoint asks this of every file.
 */
export function haveStamps(fd: number, names: string, expected: Float64Array): boolean {
  if (names.length >= manyNames.size) manyNames = new Memory(2 * names.length);
  const { address } = manyNames;
  manyNames.setString(names.replaceAll("/", "\0"));
  for (let at = 0, start = 0; at < expected.length; at += 3, start = names.indexOf("/", start) + 1) {
    if (syscall(NR.statx, fd, address + start, AT.SYMLINK_NOFOLLOW | DONT_SYNC, STAMP, result.address) < 0)
      return false;
    if (result.get64(STATX.inode) !== expected[at] || result.get64(STATX.size) !== expected[at + 1]) return false;
    if (timeMs(STATX.changed) !== expected[at + 2]) return false;
  }
  return true;
}

export const statPath = (path: string, flags = 0): Stat | undefined => statAt(AT.FDCWD, path, flags);

export const FILESYSTEM = { PROC: 0x9fa0, OVERLAY: 0x794c7630, BTRFS: 0x9123683e } as const;

/** The magic number of the filesystem that `fd` is on. */
export function filesystemOf(fd: number): number {
  return syscall(NR.fstatfs, fd, result.address) < 0 ? 0 : word(0);
}
