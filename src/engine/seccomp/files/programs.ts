import type { Bytes, Origin, Program } from "../../../evaluate/operation.ts";
import { AT, O, S } from "../../../system/constants.ts";
import { close, ERRNO, Memory } from "../../../system/libc.ts";
import { openAt, pinFile, readBuffer } from "../../../system/open.ts";
import { IS_ARM64, NR } from "../../../system/syscalls.ts";
import { SNAP_LAUNCHER, UNRUNNABLE } from "../../unrunnable.ts";
import { Failure, Fault, fail, must, waitForLease } from "../failure.ts";
import type { Call } from "../notify/call.ts";
import { type Chain, Command, type Strings } from "./command.ts";
import { joinPath, type LauncherPaths } from "./launcher-paths.ts";
import { type ObjectRecords, worstOf } from "./records.ts";
import type { PathResolver } from "./resolve.ts";
import type { Target } from "./target.ts";

interface Needs {
  resolver: PathResolver;
  paths: LauncherPaths;
  records: ObjectRecords;
}

interface ExecArguments {
  dirfd: number;
  path: Bytes;
  flags: number;
  /** What the kernel hands to a script's interpreter. */
  filename: Bytes;
}

/** The kernel's limits on a `#!` line, and on scripts that interpret scripts. */
const HEADER_BYTES = 256;
const MOST_INTERPRETERS = 5;
/** The machines are ARM, or i386 and x86-64, whose 32-bit programs are x32. */
const ELF = { magic32: "\x7fELF\x01", machineAt: 18, ownMachines: IS_ARM64 ? [40] : [3, 62] };
const X_OK = 1;
const SHEBANG = /^#![ \t]*([^ \t\n\0]+)[ \t]*([^\n\0]*)/;

/**
 * Filesystems round times to at most this, so a file changed more recently could change again and keep its change time.
 */
const COARSEST_CLOCK_MS = 2000;
const BINARIES_REMEMBERED = 1024;

/** The change time of each file that was found to have no `#!` line. */
const binaries = new Map<string, number>();
const text = new Memory(HEADER_BYTES);

/** Fails as the kernel would for a file that is missing or may not be run, so that a search of PATH is never judged. */
export function describeCommand(run: Needs, call: Call, invocation: ExecArguments, strings: Strings): Command {
  const { resolver, records } = run;
  const { dirfd, path, flags, filename } = invocation;
  const links = records.hasMarkedLinks ? [] : undefined;
  const byDescriptor = path === "" && flags & AT.EMPTY_PATH;
  const file = byDescriptor
    ? resolver.findOpen(call, dirfd)
    : resolver.find(call, dirfd, path, !(flags & AT.SYMLINK_NOFOLLOW), links);
  const chain = [requireExecutable(call, file)];
  const first = programOf(
    run,
    file,
    byDescriptor ? file.seen : path === filename ? path : joinPath(resolver.findOpen(call, dirfd).seen, path),
  );
  let program = first;
  const prefix: Bytes[] = [];
  for (let line = readShebang(run, file); line; line = readShebang(run, chain.at(-1) as Target)) {
    if (chain.length > MOST_INTERPRETERS) fail(ERRNO.ELOOP);
    const [name = ""] = line;
    const interpreter = requireExecutable(call, resolver.find(call, AT.FDCWD, name, true, links));
    chain.push(interpreter);
    prefix.unshift(...line);
    program = programOf(run, interpreter, name);
  }
  const origin = worstOf([
    ...chain.map((each) => originOf(run, each)),
    ...(links ?? []).map((each) => records.originOf(each)),
  ]);
  const script = prefix.length ? { ...first, index: prefix.length } : undefined;
  const argv = (): Bytes[] => {
    const given = strings.argv();
    return script ? [...prefix, filename, ...given.slice(1)] : given.length ? given : [""];
  };
  return new Command(resolver, call, { program, script, origin }, { argv, environment: strings.environment });
}

/** The program that a process is running now, which the kernel was given as `filename`. */
export function describeRunning(run: Needs, call: Call, filename: Bytes): Omit<Chain, "origin"> {
  const fd = call.keep(pinFile(`/proc/${call.tid}/exe`));
  const program = programOf(run, run.paths.describe(call.tid, fd), filename);
  try {
    const invocation = { dirfd: AT.FDCWD, path: filename, flags: 0, filename };
    const named = describeCommand(run, call, invocation, { argv: () => [], environment: () => [] });
    if (named.program.id === program.id) return { program: named.program, script: named.script };
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
  }
  return { program };
}

function programOf(run: Needs, { path, seen, stat }: Target, invoked: Bytes): Program {
  return { invoked, resolved: path ?? seen, id: run.records.identify(stat) };
}

/**
 * Two kinds of file count as the run's own work though no write was seen: one with no name, such as a memfd, and one
 * that the run bind-mounted onto a name of its choice.
 */
function originOf(run: Needs, file: Target): Origin {
  const { stat } = file;
  return stat.links === 0 || (stat.isMountRoot && !run.paths.isOwnMount(stat)) ? "forged" : run.records.originOf(file);
}

function requireExecutable(call: Call, file: Target): Target {
  const { type } = file.stat;
  if (type !== S.IFREG) fail(type === S.IFLNK ? ERRNO.ELOOP : ERRNO.EACCES);
  must(call.credentials.look(NR.faccessat2, file.fd, text.setString(""), X_OK, AT.EMPTY_PATH | AT.EACCESS));
  if (file.seen.endsWith(`/${SNAP_LAUNCHER}`)) throw new Fault(UNRUNNABLE.snap, file.seen);
  return file;
}

/** A program for another kind of processor does not count: it runs in an emulator, or not at all. */
const is32Bit = (header: Buffer): boolean =>
  header.toString("latin1", 0, ELF.magic32.length) === ELF.magic32 &&
  ELF.ownMachines.includes(header.readUInt16LE(ELF.machineAt));

/** The interpreter, and its one option if it has any. A 32-bit program is refused: the filter would fail all its calls. */
function readShebang(run: Needs, { fd, stat, path, seen }: Target): Bytes[] | undefined {
  if (binaries.get(stat.id) === stat.changedMs) return undefined;
  const file = openAt(run.paths.descriptors, `${fd}`, O.RDONLY | O.NONBLOCK | O.CLOEXEC);
  if (file === -ERRNO.EAGAIN) waitForLease();
  if (file < 0) return undefined;
  const length = readBuffer(file, text, HEADER_BYTES - 1);
  close(file);
  if (length >= ELF.machineAt + 2 && is32Bit(text.bytes)) throw new Fault(UNRUNNABLE.bits32, path ?? seen);
  const [, interpreter, rest = ""] = SHEBANG.exec(text.bytes.toString("latin1", 0, Math.max(length, 0))) ?? [];
  if (binaries.size >= BINARIES_REMEMBERED) binaries.clear();
  if (!interpreter && length > 0 && Date.now() - stat.changedMs > COARSEST_CLOCK_MS)
    binaries.set(stat.id, stat.changedMs);
  const option = rest.replace(/[ \t]+$/, "");
  return interpreter ? [interpreter, ...(option ? [option] : [])] : undefined;
}
