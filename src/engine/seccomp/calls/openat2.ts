import { O, OPEN_HOW_BYTES, OPENAT2_REGULAR, RESOLVE, S } from "../../../system/constants.ts";
import { ERRNO, type Memory, syscall } from "../../../system/libc.ts";
import { NR } from "../../../system/syscalls.ts";
import { fail } from "../failure.ts";
import type { Target } from "../files/target.ts";
import { type Call, PROCEED } from "../notify/call.ts";
import { readMemory } from "../process/memory.ts";
import { open } from "./open.ts";
import type { Parts } from "./parts.ts";
import { trustMemory } from "./trusted-memory.ts";

type Needs = Pick<
  Parts,
  "monitor" | "tree" | "paths" | "resolver" | "regularPaths" | "records" | "openObjects" | "writeWatcher" | "judge"
>;

const HOW = { flags: 0, mode: 8, resolve: 16, mostBytes: 4096 } as const;
const KNOWN_FLAGS = BigInt(0o37777703 + OPENAT2_REGULAR);
const KNOWN_RESOLVE = BigInt(Object.values(RESOLVE).reduce((all: number, each) => all | each, 0));

export function openat2(run: Needs, call: Call): number {
  const dirfd = call.int(0);
  const how = readHow(call);
  const [flags, mode, resolve] = [how.get64(HOW.flags), how.get64(HOW.mode), how.get64(HOW.resolve)];
  if (flags & O.PATH && trustMemory(run, call, call.long(2), 8)) {
    // Another thread could have changed the flags and ended since they were read.
    if (readMemory(call.tid, call.long(2), 8).get64(0) === flags) return PROCEED;
  }
  const path = call.path(1);
  call.confine(dirfd, resolve & ~RESOLVE.CACHED);
  if (!(flags & O.PATH)) return open(run, call, dirfd, path, flags, mode);
  // The kernel will not hand over an O_PATH descriptor. One for reading does as well, where no rule minds that.
  const target = run.resolver.find(call, dirfd, path, !(flags & O.NOFOLLOW));
  if (target.stat.type === S.IFDIR) return open(run, call, dirfd, path, (flags & ~O.PATH) | O.DIRECTORY, 0);
  if (flags & O.DIRECTORY) fail(ERRNO.ENOTDIR);
  if (!isFreeToRead(run, call, target)) fail(ERRNO.ENOSYS);
  const result = open(run, call, dirfd, path, (flags & ~O.PATH) + OPENAT2_REGULAR, 0);
  return result === -ERRNO.EACCES ? -ERRNO.ENOSYS : result;
}

/** Refuses what this kernel refuses, and what a later one takes and the supervisor would not act on. */
function readHow(call: Call): Memory {
  const size = call.long(3);
  if (size < OPEN_HOW_BYTES || size > HOW.mostBytes) fail(size < OPEN_HOW_BYTES ? ERRNO.EINVAL : ERRNO.E2BIG);
  const how = readMemory(call.tid, call.long(2), size);
  // The kernel checks the struct before the path, so an empty path fails in another way only if the struct is good.
  const checked = syscall(NR.openat2, -1, call.pin(""), how.address, size);
  if (checked !== -ERRNO.ENOENT && checked !== -ERRNO.EBADF) fail(-checked);
  if (how.bytes.subarray(OPEN_HOW_BYTES).some(Boolean)) fail(ERRNO.E2BIG);
  const field = (offset: number): bigint => how.bytes.readBigUInt64LE(offset);
  if (field(HOW.flags) & ~KNOWN_FLAGS || field(HOW.resolve) & ~KNOWN_RESOLVE) fail(ERRNO.EINVAL);
  return how;
}

/** Whether opening it for reading would fire no rule, bring no label and move no gate. */
function isFreeToRead({ monitor, records }: Needs, { tracee }: Call, target: Target): boolean {
  if (target.stat.type !== S.IFREG || target.proc) return false;
  const file = records.refer(target, true);
  const { firings, rulings } = monitor.judge(tracee.state, {
    op: "open",
    file,
    read: true,
    write: false,
    create: false,
  });
  const labelled = [target.stat.id, ...(file.ancestors ?? [])].some((id) => monitor.isLabelled(id));
  return !labelled && !firings.length && rulings.every(({ actions, spends }) => !actions.length && !spends.length);
}
