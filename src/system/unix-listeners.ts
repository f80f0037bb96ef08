/** Finds the socket that listens behind a unix socket's name, without connecting to it. */

import { statSync } from "node:fs";
import { AT, O } from "./constants.ts";
import { attempt, call, close, ERRNO } from "./libc.ts";
import { readProcFile } from "./proc.ts";
import { AF, DIAGNOSTIC_SOCKET, SOCK } from "./socket.ts";

const BY_FAMILY = 20;
const DUMP_REQUEST = 0x301;
const LISTENING = 1 << 10;
const SHOW_FILE = 2;
/** Byte offsets in an `nlmsghdr` and the `unix_diag_req` after it. */
const QUERY = { length: 0, type: 4, flags: 6, family: 16, states: 20, show: 28, size: 40 } as const;
/** In an `nlmsghdr`, the `unix_diag_msg` after it, and the first attribute, which is the file if there is one. */
const REPLY = { length: 0, type: 4, inode: 20, attribute: 34, fileInode: 36, size: 44 } as const;
const FILE_ATTRIBUTE = 1;

/** The listening sockets that were bound to a file with this inode number, whatever it is called by now. */
function boundToInode(inode: bigint): number[] {
  const netlink = call("socket", ...DIAGNOSTIC_SOCKET);
  const query = Buffer.alloc(QUERY.size);
  query.writeUInt32LE(QUERY.size, QUERY.length);
  query.writeUInt16LE(BY_FAMILY, QUERY.type);
  query.writeUInt16LE(DUMP_REQUEST, QUERY.flags);
  query.writeUInt8(AF.UNIX, QUERY.family);
  query.writeUInt32LE(LISTENING, QUERY.states);
  query.writeUInt32LE(SHOW_FILE, QUERY.show);
  const [found, replies] = [[] as number[], Buffer.allocUnsafe(1 << 15)];
  try {
    call("write", netlink, query, query.length);
    for (;;) {
      const length = call("read", netlink, replies, replies.length);
      for (let at = 0; at < length; at += replies.readUInt32LE(at + REPLY.length)) {
        if (replies.readUInt16LE(at + REPLY.type) !== BY_FAMILY) return found;
        const hasFile =
          replies.readUInt32LE(at + REPLY.length) >= REPLY.size &&
          replies.readUInt16LE(at + REPLY.attribute) === FILE_ATTRIBUTE;
        if (hasFile && BigInt(replies.readUInt32LE(at + REPLY.fileInode)) === BigInt.asUintN(32, inode))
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
