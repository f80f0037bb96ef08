import { O } from "./constants.ts";
import { readSome, writeAll } from "./descriptors.ts";
import { attempt, Memory, syscall } from "./libc.ts";
import { RET_USER_NOTIF } from "./seccomp-filter.ts";
import { NR } from "./syscalls.ts";

const NOTIF = {
  RECV: 0xc0502100,
  SEND: 0xc0182101,
  ID_VALID: 0x40082102,
  ADDFD: 0x40182103,
  SET_FLAGS: 0x40082104,
} as const;
const SYNC_WAKE_UP = 1;
const FLAG_CONTINUE = 1;
const ADDFD = { SETFD: 1, SEND: 2 } as const;

/** Indexes of 32-bit words in `struct seccomp_notif`. */
const FIELD = { tid: 2, number: 4, arguments: 8, size: 20 } as const;

/** One trapped system call, as the kernel describes it. */
export class Notification {
  constructor(readonly words: Int32Array) {}

  /** One that stands for no call. Its `tid` is 0. */
  static empty(): Notification {
    return new Notification(new Int32Array(FIELD.size));
  }

  /** Takes one from a pipe that `writeTo` filled. */
  static readFrom(pipe: number): Notification {
    const notification = Notification.empty();
    readSome(pipe, new Uint8Array(notification.words.buffer));
    return notification;
  }

  writeTo(pipe: number): void {
    writeAll(pipe, new Uint8Array(this.words.buffer));
  }

  /** One that the next `receive` does not overwrite. */
  copy(): Notification {
    return new Notification(this.words.slice());
  }

  get tid(): number {
    return this.words[FIELD.tid] as number;
  }

  get number(): number {
    return this.words[FIELD.number] as number;
  }

  /** An argument of type `int`. */
  int(index: number): number {
    return this.words[FIELD.arguments + 2 * index] as number;
  }

  /** An address, size or offset. */
  long(index: number): number {
    return (this.int(index) >>> 0) + (this.words[FIELD.arguments + 2 * index + 1] as number) * 2 ** 32;
  }
}

/** The supervisor's end of a seccomp filter: where trapped calls are received and answered. */
export class Listener {
  private readonly received = new Memory(FIELD.size * 4);
  private readonly current = new Notification(this.received.i32);
  private readonly reply = new Memory(24);

  constructor(readonly fd: number) {}

  /** Whether each side is woken on the other's processor. Kernels before 6.6 refuse, and never do so. */
  setSyncWakeUp(direct: boolean): void {
    syscall(NR.ioctl, this.fd, NOTIF.SET_FLAGS, direct ? SYNC_WAKE_UP : 0);
  }

  /** Waits for a call. The notification is overwritten by the next. Undefined if its thread gave up first. */
  receive(): Notification | undefined {
    this.received.i32.fill(0);
    return syscall(NR.ioctl, this.fd, NOTIF.RECV, this.received.address) < 0 ? undefined : this.current;
  }

  /** Whether the thread still waits, which proves that whatever was read by its id was its own. */
  isWaiting(notification: Notification): boolean {
    return this.tell(NOTIF.ID_VALID, notification, 0, 0, 0, 0) === 0;
  }

  /** `result` is the call's value, or a negative errno. */
  answer(notification: Notification, result: number): void {
    this.tell(NOTIF.SEND, notification, Math.max(result, 0), 0, Math.min(result, 0), 0);
  }

  /** Lets the kernel make the call, reading its arguments again. */
  proceed(notification: Notification): void {
    this.tell(NOTIF.SEND, notification, 0, 0, 0, FLAG_CONTINUE);
  }

  /** Answers with a copy of `fd`, or with the reason that the process could not take one. */
  give(notification: Notification, fd: number, closeOnExec: boolean): void {
    const result = this.tell(NOTIF.ADDFD, notification, ADDFD.SEND, fd, 0, closeOnExec ? O.CLOEXEC : 0);
    if (result < 0) this.answer(notification, result);
  }

  /** Gives the waiting thread a copy of `fd`. Returns its number there, or a negative errno. */
  add(notification: Notification, fd: number, closeOnExec: boolean): number {
    return this.tell(NOTIF.ADDFD, notification, 0, fd, 0, closeOnExec ? O.CLOEXEC : 0);
  }

  /** Puts a copy of `fd` in place of the waiting thread's descriptor `theirs`. */
  replace(notification: Notification, theirs: number, fd: number): number {
    return this.tell(NOTIF.ADDFD, notification, ADDFD.SETFD, fd, theirs, 0);
  }

  /** Each command's struct is the notification's id, then four words. */
  private tell(command: number, { words }: Notification, a: number, b: number, c: number, d: number): number {
    const { i32, address } = this.reply;
    i32[0] = words[0] as number;
    i32[1] = words[1] as number;
    i32[2] = a;
    i32[3] = b;
    i32[4] = c;
    i32[5] = d;
    return syscall(NR.ioctl, this.fd, command, address);
  }
}

const SECCOMP_GET_ACTION_AVAIL = 2;

/** 0 if the kernel can hand calls to a listener, and otherwise a negative errno. */
export const checkUserNotification = (): number =>
  attempt("seccomp", SECCOMP_GET_ACTION_AVAIL, 0, Uint32Array.of(RET_USER_NOTIF));
