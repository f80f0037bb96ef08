import { O } from "./constants.ts";
import { syscall } from "./libc.ts";
import { AF, SOCK } from "./socket.ts";
import { NR } from "./syscalls.ts";

// The framing of `sock_diag`, by which the kernel answers questions about the sockets of a network namespace.

const NETLINK_SOCK_DIAG = 4;
const BY_FAMILY = 20;
const FLAGS = { one: 1, all: 0x301 } as const;
/** Byte offsets in `struct nlmsghdr`, and of the family that every query has straight after it. */
const HEADER = { length: 0, type: 4, flags: 6, family: 16 } as const;

/** The arguments of `socket` for asking about the caller's network namespace. */
export const DIAGNOSTIC_SOCKET = [AF.NETLINK, SOCK.DGRAM | O.CLOEXEC, NETLINK_SOCK_DIAG] as const;

export const openDiagnosticSocket = (): number => syscall(NR.socket, ...DIAGNOSTIC_SOCKET);

/** A query about one socket of a family or about all, whose other fields are zero. `bytes` includes the header. */
export function newQuery(bytes: number, family: number, about: keyof typeof FLAGS): Buffer {
  const query = Buffer.alloc(bytes);
  query.writeUInt32LE(bytes, HEADER.length);
  query.writeUInt16LE(BY_FAMILY, HEADER.type);
  query.writeUInt16LE(FLAGS[about], HEADER.flags);
  query.writeUInt8(family, HEADER.family);
  return query;
}

/** False for an error, and for the end of a list. */
export const describesSocket = (replies: Buffer, at = 0): boolean =>
  replies.readUInt16LE(at + HEADER.type) === BY_FAMILY;

export const lengthOfReply = (replies: Buffer, at: number): number => replies.readUInt32LE(at + HEADER.length);
