import { O } from "./constants.ts";
import { attempt, close, Memory, syscall } from "./libc.ts";
import { NR } from "./syscalls.ts";

export const IN = { MODIFY: 2, CLOSE_WRITE: 8, OVERFLOW: 0x4000 } as const;
/** In 32-bit words, for an event on a file, which has no name. */
const EVENT = { watch: 0, mask: 1, size: 4 } as const;

/** Watches on files, and not on folders. The kernel's instance is made for the first. */
export class Inotify {
  private fd = -1;
  private readonly events = new Memory(16384);

  /** Returns the key by which events name the file, or a negative errno. */
  add(path: string, mask: number): number {
    if (this.fd < 0) this.fd = attempt("inotify_init1", O.NONBLOCK | O.CLOEXEC);
    return attempt("inotify_add_watch", this.fd, path, mask);
  }

  remove(key: number): void {
    syscall(NR.inotify_rm_watch, this.fd, key);
  }

  /** Takes every event that is queued, without waiting for any. */
  drain(onEvent: (key: number, mask: number) => void): void {
    const { i32, address, size } = this.events;
    for (let length = size; length === size; ) {
      length = syscall(NR.read, this.fd, address, size);
      for (let at = 0; at * 4 < length; at += EVENT.size) {
        onEvent(i32[at + EVENT.watch] as number, i32[at + EVENT.mask] as number);
      }
    }
  }

  close(): void {
    close(this.fd);
  }
}
