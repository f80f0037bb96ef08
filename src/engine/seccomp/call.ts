import type { Bytes } from "../../evaluate/operation.ts";
import { AT, O, PATH_MAX, POLL } from "../../system/constants.ts";
import type { Errand } from "../../system/errand.ts";
import { close, ERRNO, Memory, syscall } from "../../system/libc.ts";
import { pidfdGetfd } from "../../system/pidfd.ts";
import { procField, readProcFile } from "../../system/proc.ts";
import { statPath } from "../../system/stat.ts";
import { NR } from "../../system/syscalls.ts";
import { Fault, fail, must } from "./failure.ts";
import { type Listener, Notice } from "./listener.ts";
import { readMemory, readString } from "./memory.ts";
import { RESOLVE } from "./numbers.ts";
import type { Persona } from "./persona.ts";
import { TRAIT, type Tracee } from "./tree.ts";

/** Besides a call's value or negative errno, a handler can return these. */
export const PROCEED = -5000;
export const ANSWERED = -5001;
export const PARKED = -5002;

/** What a call that would block is waiting for. */
export interface Wait {
  /** Without a descriptor, `resume` is simply tried again after a moment. */
  fd?: number;
  events?: number;
  /** The call's result, which may be PARKED again. */
  resume(): number;
  deadlineMs?: number;
  /** Gives up, for a signal, the deadline or the thread's death. Returns the result, which by default is `otherwise`. */
  abandon?(otherwise: number): number;
}

const PIDFD_THREAD = O.EXCL;
const procPath = new Memory(64);
/** Room for a path, which calls that have ended leave to the next. */
const spare: Memory[] = [];
const SPARES = 8;

/** A trapped system call, from its notice to its answer. It owns the descriptors that are opened to serve it. */
export class Call {
  readonly tid: number;
  wait: Wait | undefined;
  /** When it first had to be tried again for a label's sake. */
  deferredMs: number | undefined;
  /** The last path read from it, for a report. */
  subject: Bytes = "";
  /** The `RESOLVE` flags that its paths are under. */
  resolve = 0;
  /** One of its paths went through a link in /proc. */
  crossedProc = false;
  private readonly descriptors: number[] = [];
  private readonly pinned: Memory[] = [];
  private rootFd: number | undefined;

  constructor(
    private readonly listener: Listener,
    public notice: Notice,
    readonly tracee: Tracee,
    readonly persona: Persona,
  ) {
    this.tid = notice.tid;
  }

  int(index: number): number {
    return this.notice.int(index);
  }

  long(index: number): number {
    return this.notice.long(index);
  }

  path(index: number): Bytes {
    this.subject = readString(this.tid, this.long(index));
    return this.subject;
  }

  /** Closes the result of a system call once this call is answered. A failure becomes this call's. */
  keep(fd: number): number {
    if (fd === -ERRNO.EMFILE) throw new Fault("the supervisor has too many files open");
    this.descriptors.push(must(fd));
    return fd;
  }

  /** The open file behind one of the thread's descriptors. */
  descriptor(fd: number): number {
    const { tid, tracee } = this;
    // Before Linux 6.9 there is only the leader's table, which other threads nearly always share.
    const thread = tid === tracee.pid ? -1 : syscall(NR.pidfd_open, tid, PIDFD_THREAD);
    return this.keep(pidfdGetfd(thread < 0 ? tracee.pidfd : this.keep(thread), fd));
  }

  /** The folder that a relative path starts from. */
  start(dirfd: number): number {
    if (dirfd === AT.FDCWD) return this.openOwn("cwd");
    return this.tid === this.tracee.pid ? this.descriptor(dirfd) : this.openOwn(`fd/${dirfd}`);
  }

  /** Puts its paths under the flags of `openat2`, two of which make `dirfd` their root. */
  confine(dirfd: number, resolve: number): void {
    this.resolve = resolve;
    if (resolve & (RESOLVE.BENEATH | RESOLVE.IN_ROOT)) this.rootFd = this.start(dirfd);
  }

  /** The folder that an absolute path starts from, or undefined if that is the supervisor's root. */
  get root(): number | undefined {
    if (this.tracee.traits & TRAIT.rooted) this.rootFd ??= this.openOwn("root");
    return this.rootFd;
  }

  /** Nothing else can change what the process's descriptors refer to while it waits. Ask before looking at them. */
  get alone(): boolean {
    // That folder has two links, and one more for each thread.
    return !(this.tracee.traits & TRAIT.sharesDescriptors) && statPath(`/proc/${this.tracee.pid}/task`)?.links === 3;
  }

  /** Call before acting on what was read from the thread, in case it died and its id is another's. */
  confirm(): void {
    if (!this.listener.isWaiting(this.notice)) fail(ERRNO.ESRCH);
  }

  /** Runs something that creates a file under the thread's umask. */
  masked<Result>(create: () => Result): Result {
    if (!(this.tracee.traits & TRAIT.masked)) return create();
    const umask = procField(readProcFile(`/proc/${this.tid}/status`) ?? "", "Umask") ?? fail(ERRNO.ESRCH);
    const own = syscall(NR.umask, Number.parseInt(umask, 8));
    try {
      return create();
    } finally {
      syscall(NR.umask, own);
    }
  }

  /** The address of a copy that lasts as long as the call. */
  pin(bytes: Bytes | Buffer): number {
    const memory = bytes.length < PATH_MAX ? (spare.pop() ?? new Memory(PATH_MAX)) : new Memory(bytes.length + 1);
    this.pinned.push(memory);
    if (typeof bytes === "string") return memory.setString(bytes);
    memory.bytes.set(bytes);
    memory.bytes[bytes.length] = 0;
    return memory.address;
  }

  /** The address of a lasting copy of the struct that an argument points to, or 0 for a null pointer. */
  copy(index: number, length: number): number {
    if (this.long(index) === 0) return 0;
    const memory = readMemory(this.tid, this.long(index), length);
    this.pinned.push(memory);
    return memory.address;
  }

  /** Answers with a descriptor. Of `flags`, only O_CLOEXEC counts. */
  give(fd: number, flags: number): number {
    this.listener.give(this.notice, fd, Boolean(flags & O.CLOEXEC));
    return ANSWERED;
  }

  /** Leaves the thread's descriptor with nothing to read, and closed to writing. */
  revoke(fd: number): void {
    const nothing = this.keep(syscall(NR.openat, AT.FDCWD, procPath.setString("/dev/null"), O.RDONLY | O.CLOEXEC));
    must(this.listener.replace(this.notice, fd, nothing));
  }

  park(wait: Wait): number {
    this.notice = new Notice(this.notice.words.slice());
    this.wait = wait;
    return PARKED;
  }

  /** Waits for an errand, and goes on with its result. */
  waitFor(errand: Errand, then: (result: number) => number): number {
    const abandon = (otherwise: number): number => {
      const result = errand.cancel();
      return result === -ERRNO.EINTR ? otherwise : then(result);
    };
    return this.park({ fd: must(errand.pidfd), events: POLL.IN, resume: () => then(errand.finish()), abandon });
  }

  finish(result: number): void {
    if (result === PROCEED) this.listener.proceed(this.notice);
    else if (result !== ANSWERED) this.listener.answer(this.notice, result);
    for (const fd of this.descriptors) close(fd);
    for (const memory of this.pinned) if (memory.size === PATH_MAX && spare.length < SPARES) spare.push(memory);
  }

  private openOwn(entry: string): number {
    const fd = syscall(NR.openat, AT.FDCWD, procPath.setString(`/proc/${this.tid}/${entry}`), O.PATH | O.CLOEXEC);
    return fd === -ERRNO.ENOENT ? fail(ERRNO.EBADF) : this.keep(fd);
  }
}
