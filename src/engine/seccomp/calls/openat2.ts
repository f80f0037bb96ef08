import { O, OPEN_HOW_BYTES, OPENAT2_REGULAR, RESOLVE, S } from "../../../system/constants.ts";
import { ERRNO } from "../../../system/libc.ts";
import { checkOpenHow, decodeOpenHow } from "../../../system/open.ts";
import { fail, must } from "../failure.ts";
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

const MOST_HOW_BYTES = 4096;
const KNOWN_FLAGS = BigInt(0o37777703 + OPENAT2_REGULAR);
const KNOWN_RESOLVE = BigInt(Object.values(RESOLVE).reduce((all: number, each) => all | each, 0));

export function openat2(run: Needs, call: Call): number {
  const dirfd = call.int(0);
  const { flags, mode, resolve } = readHow(call);
  if (flags & O.PATH && trustMemory(run, call, call.long(2), 8)) {
    // Another thread could have changed the flags and ended since they were read.
    if (readHow(call).flags === flags) return PROCEED;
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
function readHow(call: Call): Record<"flags" | "mode" | "resolve", number> {
  const size = call.long(3);
  if (size < OPEN_HOW_BYTES || size > MOST_HOW_BYTES) fail(size < OPEN_HOW_BYTES ? ERRNO.EINVAL : ERRNO.E2BIG);
  const how = readMemory(call.tid, call.long(2), size);
  must(checkOpenHow(how));
  if (how.bytes.subarray(OPEN_HOW_BYTES).some(Boolean)) fail(ERRNO.E2BIG);
  const { flags, mode, resolve } = decodeOpenHow(how);
  if (flags & ~KNOWN_FLAGS || resolve & ~KNOWN_RESOLVE) fail(ERRNO.EINVAL);
  return { flags: Number(flags), mode: Number(mode), resolve: Number(resolve) };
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
