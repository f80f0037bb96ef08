import { O, OPEN_HOW_BYTES, RESOLVE, S } from "../../../system/constants.ts";
import { ERRNO, syscall } from "../../../system/libc.ts";
import { NR } from "../../../system/syscalls.ts";
import { fail } from "../failure.ts";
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

export function openat2(run: Needs, call: Call): number {
  const [dirfd, size] = [call.int(0), call.long(3)];
  if (size < OPEN_HOW_BYTES || size > HOW.mostBytes) fail(size < OPEN_HOW_BYTES ? ERRNO.EINVAL : ERRNO.E2BIG);
  const how = readMemory(call.tid, call.long(2), size);
  // The kernel checks the struct before the path, so an empty path fails in another way only if the struct is good.
  const checked = syscall(NR.openat2, -1, call.pin(""), how.address, size);
  if (checked !== -ERRNO.ENOENT && checked !== -ERRNO.EBADF) return checked;
  const [flags, mode, resolve] = [how.get64(HOW.flags), how.get64(HOW.mode), how.get64(HOW.resolve)];
  if (flags & O.PATH && trustMemory(run, call, call.long(2), 8)) {
    // Another thread could have changed the flags and ended since they were read.
    if (readMemory(call.tid, call.long(2), 8).get64(0) === flags) return PROCEED;
  }
  const path = call.path(1);
  call.confine(dirfd, resolve & ~RESOLVE.CACHED);
  if (!(flags & O.PATH)) return open(run, call, dirfd, path, flags, mode);
  // The kernel will not hand over an O_PATH descriptor. For a folder, an ordinary one does as well.
  const { stat } = run.resolver.find(call, dirfd, path, !(flags & O.NOFOLLOW));
  if (stat.type !== S.IFDIR) fail(flags & O.DIRECTORY ? ERRNO.ENOTDIR : ERRNO.ENOSYS);
  return open(run, call, dirfd, path, (flags & ~O.PATH) | O.DIRECTORY, 0);
}
