import { AT, O, PATH_MAX } from "./constants.ts";
import { close, Memory, syscall } from "./libc.ts";
import { NR } from "./syscalls.ts";

// Paths and contents here are bytes, one per character. A process can end at any moment, so every
// reader answers `undefined`, or an empty list, for what is gone or may not be read.

const path = new Memory(PATH_MAX);
const chunk = new Memory(65536);

export function readProcFile(file: string, folder: number = AT.FDCWD): string | undefined {
  const fd = syscall(NR.openat, folder, path.setString(file), O.RDONLY | O.CLOEXEC);
  if (fd < 0) return undefined;
  let text = "";
  for (;;) {
    const length = syscall(NR.read, fd, chunk.address, chunk.size);
    if (length <= 0) {
      close(fd);
      return length < 0 ? undefined : text;
    }
    text += chunk.bytes.toString("latin1", 0, length);
  }
}

export function readLink(link: string, folder: number = AT.FDCWD): string | undefined {
  const length = syscall(NR.readlinkat, folder, path.setString(link), chunk.address, chunk.size);
  return length < 0 ? undefined : chunk.bytes.toString("latin1", 0, length);
}

const DIRENT = { length: 16, name: 19 } as const;

/** The names in a folder, without `.` and `..`. */
export function listFolder(name: string, folder: number = AT.FDCWD): string[] {
  const fd = syscall(NR.openat, folder, path.setString(name), O.RDONLY | O.DIRECTORY | O.CLOEXEC);
  if (fd < 0) return [];
  const names: string[] = [];
  for (;;) {
    const end = syscall(NR.getdents64, fd, chunk.address, chunk.size);
    if (end <= 0) break;
    for (let at = 0; at < end; at += chunk.bytes.readUInt16LE(at + DIRENT.length)) {
      const entry = chunk.bytes.toString("latin1", at + DIRENT.name, chunk.bytes.indexOf(0, at + DIRENT.name));
      if (entry !== "." && entry !== "..") names.push(entry);
    }
  }
  close(fd);
  return names;
}

/** The numbered entries of a folder such as `/proc`, `/proc/PID/fd` or `/proc/PID/task`. */
export function listNumbers(name: string): number[] {
  return listFolder(name).map(Number).filter(Number.isInteger);
}

interface ProcessStat {
  name: string;
  /** `R`, `S`, `Z` and so on. */
  state: string;
  parent: number;
  group: number;
  session: number;
  /** The device number of the controlling terminal, or 0. */
  terminal: number;
  /** The kernel's `PF_` bits. */
  flags: number;
  threads: number;
  /** In clock ticks since boot. With the pid, it names a process for good. */
  startTime: number;
  /** The stack pointer with which its program began. */
  stackStart: number;
  /** As `wait` reports it, once the process is exiting. */
  waitStatus: number;
}

/** Whether the process that started then still has this pid, and has not ended. */
export function isRunning(pid: number, startTime: number | undefined): boolean {
  const stat = readStat(pid);
  return stat?.startTime === startTime && stat?.state !== "Z";
}

export function readStat(pid: number): ProcessStat | undefined {
  const text = readProcFile(`/proc/${pid}/stat`);
  if (!text) return undefined;
  const nameEnd = text.lastIndexOf(")");
  const fields = text.slice(nameEnd + 2).split(" ");
  // Numbered as in proc(5), where the state is field 3.
  const field = (number: number): number => Number(fields[number - 3]);
  return {
    name: text.slice(text.indexOf("(") + 1, nameEnd),
    state: fields[0] as string,
    parent: field(4),
    group: field(5),
    session: field(6),
    terminal: field(7),
    flags: field(9),
    threads: field(20),
    startTime: field(22),
    stackStart: field(28),
    waitStatus: field(52),
  };
}

/** Whether the thread sleeps in one of these system calls, or is running, and so could be in any. */
export function mayBeInCall(tid: number, numbers: number[]): boolean {
  const [call = ""] = readProcFile(`/proc/${tid}/syscall`)?.split(/\s/) ?? [];
  return call === "running" || (/^\d/.test(call) && numbers.includes(Number(call)));
}

/** The value of a `Name: value` line, in the text of a `status` or `fdinfo` file. */
export function procField(text: string, name: string): string | undefined {
  const start = `\n${text}`.indexOf(`\n${name}:`);
  return start < 0 ? undefined : text.slice(start + name.length + 1, text.indexOf("\n", start)).trim();
}

/** The entries of `cmdline` or `environ`. */
export function readStrings(pid: number, file: "cmdline" | "environ"): string[] | undefined {
  return readProcFile(`/proc/${pid}/${file}`)?.split("\0").slice(0, -1);
}

/** The children of all of a process's threads. */
export function readChildren(pid: number): number[] {
  return listNumbers(`/proc/${pid}/task`).flatMap((tid) => readThreadChildren(pid, tid));
}

/** The children of one thread, oldest first. */
export function readThreadChildren(pid: number, tid: number): number[] {
  return (readProcFile(`/proc/${pid}/task/${tid}/children`) ?? "").split(" ").slice(0, -1).map(Number);
}

const KTHREADD = 2;
const PF_KTHREAD = 0x200000;

/** Every process but the kernel's own threads, which on most machines outnumber the rest. */
export function listUserProcesses(): number[] {
  // In a pid namespace, that pid is an ordinary process's.
  const showsKernel = (readStat(KTHREADD)?.flags ?? 0) & PF_KTHREAD;
  const threads = new Set(showsKernel ? readThreadChildren(KTHREADD, KTHREADD) : []);
  return listNumbers("/proc").filter((pid) => !threads.has(pid));
}
