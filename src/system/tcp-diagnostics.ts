import { attempt, call } from "./libc.ts";
import { DIAGNOSTIC_SOCKET, describesSocket, newQuery } from "./netlink.ts";
import { AF, IPPROTO, MSG } from "./socket.ts";

/** One end of a connection. The address is 32 hex digits: IPv6, with IPv4 mapped into it. */
export interface SocketEnd {
  address: string;
  port: number;
}

interface FoundSocket {
  /** `SO_COOKIE`, in decimal: a number that no other socket has had since the machine started. */
  cookie: string;
  /** 0 once no process holds the socket. */
  inode: number;
  uid: number;
}

const MAPPED = "00000000000000000000ffff";
/** Byte offsets in an `nlmsghdr` and the `inet_diag_req_v2` after it. */
const QUERY = { protocol: 17, states: 20, id: 24, size: 72 } as const;
/** In an `nlmsghdr` and the `inet_diag_msg` after it. */
const REPLY = { id: 20, uid: 80, inode: 84, size: 88 } as const;
/** In the `inet_diag_sockid` of either. */
const ID = { ownPort: 0, peerPort: 2, ownAddress: 4, peerAddress: 20, cookie: 40 } as const;

let netlink: number | undefined;

/**
 * The socket of this network namespace that gets the TCP packets which `peer` sends to `own`: the connected one if
 * there is one, and otherwise the one that listens.
 */
export function findTcpSocket(own: SocketEnd, peer: SocketEnd): FoundSocket | undefined {
  netlink ??= call("socket", ...DIAGNOSTIC_SOCKET);
  const ipv4 = own.address.startsWith(MAPPED);
  const query = newQuery(QUERY.size, ipv4 ? AF.INET : AF.INET6, "one");
  query.writeUInt8(IPPROTO.TCP, QUERY.protocol);
  query.writeInt32LE(-1, QUERY.states);
  query.writeUInt16BE(own.port, QUERY.id + ID.ownPort);
  query.writeUInt16BE(peer.port, QUERY.id + ID.peerPort);
  query.write(own.address.slice(ipv4 ? MAPPED.length : 0), QUERY.id + ID.ownAddress, "hex");
  query.write(peer.address.slice(ipv4 ? MAPPED.length : 0), QUERY.id + ID.peerAddress, "hex");
  query.writeBigInt64LE(-1n, QUERY.id + ID.cookie);
  call("write", netlink, query, query.length);
  const reply = Buffer.allocUnsafe(512);
  const length = attempt("recvfrom", netlink, reply, reply.length, MSG.DONTWAIT);
  if (length < REPLY.size || !describesSocket(reply)) return undefined;
  return {
    cookie: String(reply.readBigUInt64LE(REPLY.id + ID.cookie)),
    inode: reply.readUInt32LE(REPLY.inode),
    uid: reply.readUInt32LE(REPLY.uid),
  };
}
