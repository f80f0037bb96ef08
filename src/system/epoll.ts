import { O } from "./constants.ts";
import { call, close, Memory, syscall } from "./libc.ts";
import { IS_ARM64, NR } from "./syscalls.ts";

/** In 32-bit words. `struct epoll_event` is packed on x86-64 alone. */
const EVENT = IS_ARM64 ? { data: 2, size: 4 } : { data: 1, size: 3 };
const CTL = { ADD: 1, DEL: 2 } as const;
const ONESHOT = 1 << 30;
const BATCH = 64;

/** A set of descriptors, each with what to do once it is ready. `fd` is readable when one of them is. */
export class Epoll {
  readonly fd = call("epoll_create1", O.CLOEXEC);
  private readonly handlers = new Map<number, () => void>();
  private readonly change = new Memory(EVENT.size * 4);
  private readonly ready = new Memory(BATCH * EVENT.size * 4);

  /** `events` are `POLL` bits. Returns a negative errno on failure. */
  watch(fd: number, events: number, handler: () => void): number {
    this.change.u32[0] = events;
    this.change.i32[EVENT.data] = fd;
    const result = syscall(NR.epoll_ctl, this.fd, CTL.ADD, fd, this.change.address);
    if (result === 0) this.handlers.set(fd, handler);
    return result;
  }

  /** For a descriptor that the handler closes, which takes it out of the set. */
  watchOnce(fd: number, events: number, handler: () => void): number {
    return this.watch(fd, events | ONESHOT, () => {
      this.handlers.delete(fd);
      handler();
    });
  }

  unwatch(fd: number): void {
    if (this.handlers.delete(fd)) syscall(NR.epoll_ctl, this.fd, CTL.DEL, fd);
  }

  /** Runs the handlers of everything that is ready now. */
  dispatch(): void {
    for (let count = BATCH; count === BATCH; ) {
      count = syscall(NR.epoll_pwait, this.fd, this.ready.address, BATCH, 0);
      // Looked up first, since one handler can close a descriptor and open another with its number.
      const due = [];
      for (let index = 0; index < count; index++) {
        const fd = this.ready.i32[index * EVENT.size + EVENT.data] as number;
        due.push({ fd, handler: this.handlers.get(fd) });
      }
      for (const { fd, handler } of due) if (this.handlers.get(fd) === handler) handler?.();
    }
  }

  close(): void {
    close(this.fd);
  }
}
