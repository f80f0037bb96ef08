/** Finds a unix socket's peer, and the socket that listens behind a name, without connecting to either. */

import { statSync } from "node:fs";
import { AT, O } from "./constants.ts";
import { attempt, call, close, ERRNO } from "./libc.ts";
import { DIAGNOSTIC_SOCKET, describesSocket, lengthOfReply, newQuery } from "./netlink.ts";
import { readProcFile } from "./proc.ts";
import { AF, MSG, SOCK } from "./socket.ts";

const LISTENING = 1 << 10;
const SHOW = { file: 2, peer: 4 } as const;
/** What each of those adds to a reply. Its value starts with an inode number. */
const ATTRIBUTE = { file: 1, peer: 2 } as const;
/** Byte offsets in an `nlmsghdr` and the `unix_diag_req` after it. */
const QUERY = { states: 20, inode: 24, show: 28, cookie: 32, size: 40 } as const;
/** In an `nlmsghdr`, the `unix_diag_msg` after it, and the first attribute, which is the one asked for if it is there. */
const REPLY = { inode: 20, attribute: 34, value: 36, size: 40 } as const;

function inodeShown(replies: Buffer, at: number, attribute: number): number | undefined {
  const isShown = lengthOfReply(replies, at) >= REPLY.size && replies.readUInt16LE(at + REPLY.attribute) === attribute;
  return isShown ? replies.readUInt32LE(at + REPLY.value) : undefined;
}

/**
 * The inode of a unix socket's peer, 0 if it has none, or undefined if the namespace has no such socket.
 * `diagnostic` is closed.
 */
export function unixPeer(diagnostic: number, inode: number): number | undefined {
  if (diagnostic < 0) return undefined;
  const query = newQuery(QUERY.size, AF.UNIX, "one");
  query.writeInt32LE(-1, QUERY.states);
  query.writeUInt32LE(inode >>> 0, QUERY.inode);
  query.writeUInt32LE(SHOW.peer, QUERY.show);
  query.writeBigInt64LE(-1n, QUERY.cookie);
  const reply = Buffer.alloc(256);
  attempt("write", diagnostic, query, query.length);
  attempt("recvfrom", diagnostic, reply, reply.length, MSG.DONTWAIT);
  close(diagnostic);
  return describesSocket(reply) ? (inodeShown(reply, 0, ATTRIBUTE.peer) ?? 0) : undefined;
}

/** The listening sockets that were bound to a file with this inode number, whatever it is called by now. */
function boundToInode(inode: bigint): number[] {
  const netlink = call("socket", ...DIAGNOSTIC_SOCKET);
  const query = newQuery(QUERY.size, AF.UNIX, "all");
  query.writeUInt32LE(LISTENING, QUERY.states);
  query.writeUInt32LE(SHOW.file, QUERY.show);
  const [found, replies] = [[] as number[], Buffer.allocUnsafe(1 << 15)];
  try {
    call("write", netlink, query, query.length);
    for (;;) {
      const length = call("read", netlink, replies, replies.length);
      for (let at = 0; at < length; at += lengthOfReply(replies, at)) {
        if (!describesSocket(replies, at)) return found;
        if (inodeShown(replies, at, ATTRIBUTE.file) === Number(BigInt.asUintN(32, inode)))
          found.push(replies.readUInt32LE(at + REPLY.inode));
      }
    }
  } finally {
    close(netlink);
  }
}

function boundToName(name: string): number[] {
  const listening = (readProcFile("/proc/net/unix") ?? "").matchAll(/^\S+ \S+ \S+ 00010000 \S+ \S+ +(\d+) (.*)$/gm);
  return [...listening].flatMap(([, inode, bound]) => (bound === name ? Number(inode) : []));
}

/**
 * The inodes of the sockets of this network namespace that listen on a path, or on `@NAME`. The path is a string of
 * bytes. Only a kernel with `unix_diag` follows a socket that was renamed, or bound by a relative path.
 */
export function unixListeners(name: string): number[] {
  const file = name.startsWith("@")
    ? undefined
    : statSync(Buffer.from(name, "latin1"), { bigint: true, throwIfNoEntry: false });
  const found = file ? boundToInode(file.ino) : [];
  return found.length ? found : boundToName(name);
}

/** Whether no socket at all is bound to the path. A server never sees this attempt, which is of the wrong type for it. */
export function isDeadSocket(path: string): boolean {
  const file = attempt("openat", AT.FDCWD, Buffer.from(`${path}\0`, "latin1"), O.PATH | O.CLOEXEC);
  if (file < 0) return false;
  const client = call("socket", AF.UNIX, SOCK.DGRAM | O.CLOEXEC, 0);
  const address = Buffer.concat([Buffer.from(Uint16Array.of(AF.UNIX).buffer), Buffer.from(`/proc/self/fd/${file}\0`)]);
  const result = attempt("connect", client, address, address.length);
  for (const fd of [file, client]) close(fd);
  return result === -ERRNO.ECONNREFUSED;
}
