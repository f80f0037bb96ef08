import { attempt, call, close, Memory, syscall } from "./libc.ts";
import { NR } from "./syscalls.ts";

export const AF = { UNSPEC: 0, UNIX: 1, INET: 2, INET6: 10, NETLINK: 16 } as const;
export const SOCK = { STREAM: 1, DGRAM: 2, RAW: 3, SEQPACKET: 5 } as const;
export const IPPROTO = { TCP: 6, UDP: 17, UDPLITE: 136 } as const;
export const SOL_SOCKET = 1;
export const SO = {
  TYPE: 3,
  ERROR: 4,
  SNDBUF: 7,
  RCVTIMEO: 20,
  SNDTIMEO: 21,
  PEERNAME: 28,
  ACCEPTCONN: 30,
  PROTOCOL: 38,
  DOMAIN: 39,
  COOKIE: 57,
  NETNS_COOKIE: 71,
} as const;
/** The options that change a socket's packet filter. */
export const FILTER_OPTIONS = { ATTACH: 26, DETACH: 27, LOCK: 44, ATTACH_BPF: 50 } as const;
const SHUT_RDWR = 2;
export const MSG = {
  PEEK: 2,
  TRUNC: 0x20,
  DONTWAIT: 0x40,
  ERRQUEUE: 0x2000,
  NOSIGNAL: 0x4000,
  ZEROCOPY: 0x4000000,
  FASTOPEN: 0x20000000,
} as const;
/** The size of `struct sockaddr_storage`. */
export const ADDRESS_BYTES = 128;

/** A value, and after it the cell for its length. */
const answer = new Memory(ADDRESS_BYTES + 4);
const LENGTH = ADDRESS_BYTES / 4;

/** An integer option, or a negative errno. */
export function socketOption(fd: number, option: number): number {
  answer.i32[LENGTH] = option === SO.NETNS_COOKIE ? 8 : 16;
  const result = syscall(NR.getsockopt, fd, SOL_SOCKET, option, answer.address, answer.address + ADDRESS_BYTES);
  return result < 0 ? result : (answer.i32[0] as number);
}

/** A number, in decimal, that no other socket has had since the machine started. */
export function socketCookie(fd: number): string {
  socketOption(fd, SO.COOKIE);
  return String(answer.bytes.readBigUInt64LE(0));
}

/** The `SO.NETNS_COOKIE` of this process's network namespace. */
export function ownNetwork(): number {
  const socket = call("socket", AF.UNIX, SOCK.DGRAM);
  const cookie = socketOption(socket, SO.NETNS_COOKIE);
  close(socket);
  return cookie;
}

/** How long a blocking call on the socket may wait. */
export function socketTimeoutMs(fd: number, option: typeof SO.RCVTIMEO | typeof SO.SNDTIMEO): number {
  if (socketOption(fd, option) < 0) return Infinity;
  return answer.get64(0) * 1e3 + answer.get64(8) / 1e3 || Infinity;
}

/** The bytes of the socket's own address, or none. */
export function ownAddress(fd: number): Buffer {
  answer.i32[LENGTH] = ADDRESS_BYTES;
  const failed = syscall(NR.getsockname, fd, answer.address, answer.address + ADDRESS_BYTES) < 0;
  return Buffer.from(answer.bytes.subarray(0, failed ? 0 : answer.i32[LENGTH]));
}

/** The first `length` bytes of its peer's address, or none. Unlike `getpeername`, it answers while still connecting. */
export function peerAddress(fd: number, length: number): Buffer {
  answer.i32[LENGTH] = length;
  const failed =
    syscall(NR.getsockopt, fd, SOL_SOCKET, SO.PEERNAME, answer.address, answer.address + ADDRESS_BYTES) < 0;
  return Buffer.from(answer.bytes.subarray(0, failed ? 0 : length));
}

/** `socket` is a negative errno on failure. */
export function acceptConnection(listener: number, flags: number): { socket: number; peer: Buffer } {
  answer.i32[LENGTH] = ADDRESS_BYTES;
  const socket = syscall(NR.accept4, listener, answer.address, answer.address + ADDRESS_BYTES, flags);
  return { socket, peer: Buffer.from(answer.bytes.subarray(0, socket < 0 ? 0 : answer.i32[LENGTH])) };
}

/** Ends both directions, for every process that holds the socket. */
export const shutDownSocket = (fd: number): void => void syscall(NR.shutdown, fd, SHUT_RDWR);

/** Has the kernel run a classic BPF program on each packet for the socket. Returns a negative errno on failure. */
export function attachFilter(fd: number, program: Uint8Array): number {
  const memory = new Memory(16 + program.length);
  memory.bytes.set(program, 16);
  memory.set64(0, program.length / 8);
  memory.set64(8, memory.address + 16);
  return attempt("setsockopt", fd, SOL_SOCKET, FILTER_OPTIONS.ATTACH, memory.bytes, 16);
}

const FIONREAD = 0x541b;

/** Whether a pipe or socket holds data that nobody has read. */
export function hasUnreadData(fd: number): boolean {
  return syscall(NR.ioctl, fd, FIONREAD, answer.address) === 0 && answer.i32[0] !== 0;
}
