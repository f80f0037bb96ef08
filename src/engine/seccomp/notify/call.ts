import type { Bytes, ObjectId } from "../../../evaluate/operation.ts";
import { AT, O, PATH_MAX, POLL, RESOLVE } from "../../../system/constants.ts";
import { close, ERRNO, Memory } from "../../../system/libc.ts";
import { RLIMIT, softLimitOf } from "../../../system/limits.ts";
import { openAt, pinFile } from "../../../system/open.ts";
import { isDescriptorFree } from "../../../system/other-process.ts";
import { pidfdGetfd, pidfdOpenThread } from "../../../system/pidfd.ts";
import { listNumbers } from "../../../system/proc.ts";
import type { Listener, Notification } from "../../../system/seccomp-listener.ts";
import { statPath } from "../../../system/stat.ts";
import type { SyscallProcess } from "../../../system/syscall-process.ts";
import { umaskOf, underUmask } from "../../../system/umask.ts";
import { Fault, fail, must, type RetryLater } from "../failure.ts";
import type { CallerCredentials } from "../process/credentials.ts";
import { readMemory, readString } from "../process/memory.ts";
import { TRAIT, type Tracee } from "../process/tracee.ts";
import { needsTracer } from "../process/tracing.ts";

/**
 * A handler returns the call's value, a negative errno, or one of these. PROCEED: the kernel makes the call itself.
 * GIVEN: it has called `give`. WAITING: it has called `suspend`, and the answer comes later.
 */
export const PROCEED = -5000;
export const GIVEN = -5001;
export const WAITING = -5002;

export const DENIED = -ERRNO.EPERM;

/** What a call that would block is waiting for. */
export interface Wait {
  /** Without a descriptor, `resume` is simply tried again after a moment. */
  fd?: number;
  events?: number;
  /** The call's result, which may be WAITING again. */
  resume(): number;
  /** Without a descriptor: the earliest time to try. */
  retryAtMs?: number;
  /** Without a descriptor: names what it waits for. Once one such call must go on waiting, the others are not tried. */
  queue?: string;
  deadlineMs?: number;
  /** The call would not be waiting without actplane, so a signal must not fail it. */
  uninterruptible?: boolean;
  /** If it is abandoned with no result of its own, the call can be handled again from its start. */
  repeatable?: boolean;
  /**
   * Called instead of `resume` after a signal, the deadline or the thread's death. Returns the call's result, which is
   * `otherwise` by default.
   */
  abandon?(otherwise: number): number;
}

/** Not where a signal could fail it: the C library would return the errno as the old mask, and a caller restore that. */
export const TRAPS_UMASK = !needsTracer();

/** Buffers of PATH_MAX bytes from calls that have ended, for later calls to use. */
const spare: Memory[] = [];
const SPARES = 8;
/** Long enough for a shell to finish setting up a pipeline. */
const RETRY_LIMIT_MS = 1000;

/** A trapped system call, from its notification to its answer. It owns the descriptors that are opened to serve it. */
export class Call {
  readonly tid: number;
  wait: Wait | undefined;
  /** When its handler first threw `RetryLater`. */
  private firstRetryMs: number | undefined;
  /** The subject of the latest question that the launcher has said yes to. */
  allowed: string | undefined;
  /** Where that yes leads its connection instead. */
  relayPort: number | undefined;
  /** Runs after such a yes in place of the whole handler, once that has done something which must not be repeated. */
  afterAnswer: (() => number) | undefined;
  /** The last path read from it, for a report. */
  subject: Bytes = "";
  /** The `RESOLVE` flags that its paths are under. */
  resolve = 0;
  /** One of its paths went through a link in /proc. */
  crossedProc = false;
  /** A signal for its whole process was pending when that was last checked. */
  sawSharedSignal = false;
  /** For an open of a FIFO, which waits for one of the other end. */
  fifoEnd: { id: ObjectId; writes: boolean } | undefined;
  /** The earliest of its waits' deadlines. */
  deadlineMs = Infinity;
  private readonly descriptors: number[] = [];
  private given: { fd: number; closeOnExec: boolean; file: boolean } | undefined;
  private readonly pinned: Memory[] = [];
  private rootFd: number | undefined;

  constructor(
    private readonly listener: Listener,
    public notification: Notification,
    readonly tracee: Tracee,
    readonly credentials: CallerCredentials,
  ) {
    this.tid = notification.tid;
  }

  /** Whether its handler may still throw `RetryLater`, or must now decide. */
  get canRetry(): boolean {
    return this.firstRetryMs === undefined || performance.now() - this.firstRetryMs < RETRY_LIMIT_MS;
  }

  int(index: number): number {
    return this.notification.int(index);
  }

  long(index: number): number {
    return this.notification.long(index);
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
    const thread = tid === tracee.pid ? -1 : pidfdOpenThread(tid);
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
    if (this.tracee.traits & TRAIT.ownRoot) this.rootFd ??= this.openOwn("root");
    return this.rootFd;
  }

  /**
   * Whether the process has one thread and a descriptor table of its own, so that its descriptors cannot be swapped
   * while it waits. Ask before looking at them: a thread could swap one and then end.
   */
  get alone(): boolean {
    // That folder has two links, and one more for each thread.
    return !(this.tracee.traits & TRAIT.sharesDescriptors) && statPath(`/proc/${this.tracee.pid}/task`)?.links === 3;
  }

  /**
   * Fails unless the thread still waits. Call it before acting on what was read by its id, which may since be
   * another's.
   */
  confirm(): void {
    if (!this.listener.isWaiting(this.notification)) fail(ERRNO.ESRCH);
  }

  /** Fails with EMFILE as the kernel would. Call it before doing anything that cannot be undone for a new descriptor. */
  requireFreeDescriptor(): void {
    const { tid } = this;
    const limit = softLimitOf(tid, RLIMIT.NOFILE) ?? fail(ERRNO.ESRCH);
    if (limit > 0 && isDescriptorFree(tid, limit - 1)) return;
    if (listNumbers(`/proc/${tid}/fd`).filter((fd) => fd < limit).length >= limit) fail(ERRNO.EMFILE);
  }

  /** Runs something that creates a file under the thread's umask. */
  withUmask<Result>(create: () => Result): Result {
    if (TRAPS_UMASK && !(this.tracee.traits & TRAIT.ownUmask)) return create();
    return underUmask(umaskOf(this.tid) ?? fail(ERRNO.ESRCH), create);
  }

  /** The address of a NUL-terminated copy, which stays valid until the call is answered. */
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

  /** Makes a descriptor the call's result. Of `flags`, only O_CLOEXEC counts. */
  give(fd: number, flags: number): number {
    this.given = { fd, closeOnExec: Boolean(flags & O.CLOEXEC), file: false };
    return GIVEN;
  }

  /**
   * As `give`, for a regular file or a folder. It saves a round trip by letting the thread go on while the supervisor
   * still has its copy. Only a lock, a lease or an exec could show that, and their calls are trapped, and so come after.
   */
  giveFile(fd: number, flags: number): number {
    this.given = { fd, closeOnExec: Boolean(flags & O.CLOEXEC), file: true };
    return GIVEN;
  }

  /** Replaces one of the thread's descriptors with /dev/null, open for reading only. */
  revoke(fd: number): void {
    const nothing = this.keep(openAt(AT.FDCWD, "/dev/null", O.RDONLY | O.CLOEXEC));
    must(this.listener.replace(this.notification, fd, nothing));
  }

  suspend(wait: Wait): number {
    this.notification = this.notification.copy();
    this.wait = wait;
    this.deadlineMs = Math.min(this.deadlineMs, wait.deadlineMs ?? Infinity);
    return WAITING;
  }

  /** Waits, with no descriptor open for it, until `handle` starts it again. */
  retry({ delayMs }: RetryLater, handle: () => number): number {
    if (!delayMs) this.firstRetryMs ??= performance.now();
    this.release();
    return this.suspend({ resume: handle, retryAtMs: performance.now() + delayMs, uninterruptible: !delayMs });
  }

  /** Waits for a `SyscallProcess`, and goes on with its result. */
  waitFor(child: SyscallProcess, then: (result: number) => number): number {
    const abandon = (otherwise: number): number => {
      const result = child.cancel();
      return result === -ERRNO.EINTR ? otherwise : then(result);
    };
    const resume = (): number => then(child.finish());
    return this.suspend({ fd: must(child.pidfd), events: POLL.IN, resume, abandon, repeatable: true });
  }

  /** The supervisor's descriptors are closed first, so that a `close` by the thread is the last, and ends the stream. */
  finish(result: number): void {
    const { listener, notification } = this;
    const given = result === GIVEN ? this.given : undefined;
    if (given?.file) listener.give(notification, given.fd, given.closeOnExec);
    const value = given && !given.file ? listener.add(notification, given.fd, given.closeOnExec) : result;
    this.release();
    if (value === PROCEED) listener.proceed(notification);
    else if (value !== GIVEN) listener.answer(notification, value);
  }

  /** Closes what was opened to serve it, without answering. */
  release(): void {
    for (const fd of this.descriptors) close(fd);
    for (const memory of this.pinned) if (memory.size === PATH_MAX && spare.length < SPARES) spare.push(memory);
    this.descriptors.length = 0;
    this.pinned.length = 0;
    this.rootFd = undefined;
  }

  private openOwn(entry: string): number {
    const fd = pinFile(`/proc/${this.tid}/${entry}`);
    return fd === -ERRNO.ENOENT ? fail(ERRNO.EBADF) : this.keep(fd);
  }
}
