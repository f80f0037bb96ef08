import { O } from "./constants.ts";
import { attempt, call } from "./libc.ts";

const AF_UNIX = 1;
const SOCK_STREAM = 1;
const SOL_SOCKET = 1;
const SO = { PEERCRED: 17, DOMAIN: 39 } as const;
const MSG = { DONTWAIT: 0x40, NOSIGNAL: 0x4000 } as const;

/** Two connected, blocking, close-on-exec stream sockets. */
export function socketPair(): [number, number] {
  const fds = new Int32Array(2);
  call("socketpair", AF_UNIX, SOCK_STREAM | O.CLOEXEC, 0, fds);
  return [fds[0] as number, fds[1] as number];
}

function socketOption(fd: number, option: number, words: number): Int32Array | undefined {
  const value = new Int32Array(words);
  return attempt("getsockopt", fd, SOL_SOCKET, option, value, Int32Array.of(value.byteLength)) < 0 ? undefined : value;
}

export const isUnixSocket = (fd: number): boolean => socketOption(fd, SO.DOMAIN, 1)?.[0] === AF_UNIX;

/** Who connected. The pid is 0 for a process that this pid namespace cannot see. */
export function peerOf(fd: number): { pid: number; uid: number } {
  const [pid = 0, uid = -1] = socketOption(fd, SO.PEERCRED, 3) ?? [];
  return { pid, uid };
}

/** Sends what fits without waiting, and returns its length or a negative errno. */
export const sendNow = (fd: number, bytes: Uint8Array): number =>
  attempt("sendto", fd, bytes, bytes.length, MSG.DONTWAIT | MSG.NOSIGNAL);

/** A blocking connection to the socket at a path of under 108 bytes, or a negative errno. */
export function connectUnix(path: string): number {
  const fd = call("socket", AF_UNIX, SOCK_STREAM | O.CLOEXEC, 0);
  const address = Buffer.concat([Buffer.from(Uint16Array.of(AF_UNIX).buffer), Buffer.from(`${path}\0`)]);
  const result = attempt("connect", fd, address, address.length);
  if (result < 0) attempt("close", fd);
  return result < 0 ? result : fd;
}
