import { O, S } from "../../../system/constants.ts";
import { ERRNO, syscall } from "../../../system/libc.ts";
import { readProcFile } from "../../../system/proc.ts";
import { NR } from "../../../system/syscalls.ts";
import { type Call, PROCEED } from "../call.ts";
import { fail } from "../failure.ts";
import { readMemory } from "../memory.ts";
import { OPEN_HOW_BYTES, RESOLVE } from "../numbers.ts";
import type { Supervisor } from "../supervisor.ts";
import { open } from "./open.ts";

const HOW = { flags: 0, mode: 8, resolve: 16, mostBytes: 4096 } as const;
const KCMP_VM = 1;
const PRIVATE_ANONYMOUS = /^([0-9a-f]+)-([0-9a-f]+) ...p \S+ 00:00 0 /gm;

export function openat2(run: Supervisor, call: Call): number {
  const [dirfd, size] = [call.int(0), call.long(3)];
  if (size < OPEN_HOW_BYTES || size > HOW.mostBytes) fail(size < OPEN_HOW_BYTES ? ERRNO.EINVAL : ERRNO.E2BIG);
  const how = readMemory(call.tid, call.long(2), size);
  // The kernel checks the struct before the path, so an empty path fails in another way only if the struct is good.
  const checked = syscall(NR.openat2, -1, call.pin(""), how.address, size);
  if (checked !== -ERRNO.ENOENT && checked !== -ERRNO.EBADF) return checked;
  const [flags, mode, resolve] = [how.get64(HOW.flags), how.get64(HOW.mode), how.get64(HOW.resolve)];
  if (flags & O.PATH && isUntouchable(run, call, call.long(2))) {
    call.tracee.trusted = true;
    return PROCEED;
  }
  const path = call.path(1);
  call.confine(dirfd, resolve & ~RESOLVE.CACHED);
  if (!(flags & O.PATH)) return open(run, call, dirfd, path, flags, mode);
  // The kernel will not hand over an O_PATH descriptor. For a folder, an ordinary one does as well.
  const { stat } = run.resolver.find(call, dirfd, path, !(flags & O.NOFOLLOW));
  if (stat.type !== S.IFDIR) fail(flags & O.DIRECTORY ? ERRNO.ENOTDIR : ERRNO.ENOSYS);
  return open(run, call, dirfd, path, (flags & ~O.PATH) | O.DIRECTORY, 0);
}

/** Whether nothing can change the flags at `address` before the kernel reads them again. */
function isUntouchable(run: Supervisor, call: Call, address: number): boolean {
  const { tracee } = call;
  if (tracee.exposed || !call.alone) return false;
  const maps = readProcFile(`/proc/${tracee.pid}/maps`) ?? "";
  const isPrivate = maps
    .matchAll(PRIVATE_ANONYMOUS)
    .some(
      ([, start = "", end = ""]) => Number.parseInt(start, 16) <= address && address + 8 <= Number.parseInt(end, 16),
    );
  const mayShare = (other: number): boolean => {
    const order = syscall(NR.kcmp, tracee.pid, other, KCMP_VM);
    return order <= 0 && order !== -ERRNO.ESRCH;
  };
  return isPrivate && !run.tree.census().some((other) => other !== tracee && mayShare(other.pid));
}
