import { POLL } from "../../../system/constants.ts";
import { ERRNO } from "../../../system/libc.ts";
import { MSG, ownAddress, peerAddress, SO, SOCK, socketOption, socketTimeoutMs } from "../../../system/socket.ts";
import { dropDatagram, encodeReceived, type IoVector, MSGHDR, peekDatagram } from "../../../system/socket-message.ts";
import { ipEndpoint } from "../net/address.ts";
import { type Call, PROCEED } from "../notify/call.ts";
import { writeMemory } from "../process/memory.ts";
import { isBlocking, writeAddress } from "./connect.ts";
import type { Parts } from "./parts.ts";
import { piecesOf, readHeader } from "./send.ts";

type Needs = Pick<Parts, "dns" | "relayed">;

// A DNS client may discard an answer that does not come from the server it asked. These calls are trapped only to
// show it that server's address in place of the stub resolver's, and likewise a server's in place of the relay's.

/** Where a call wants a datagram. */
interface Room {
  pieces: IoVector[];
  name: number;
  nameLength: number;
  /** The `struct msghdr`, if the call has one. */
  header?: number;
}

export function getpeername(run: Needs, call: Call): number {
  const socket = run.relayed.byCookie.size ? call.descriptor(call.int(0)) : undefined;
  const relayed = socket !== undefined && run.relayed.isConnected(socket) && run.relayed.of(socket);
  if (relayed) {
    writeAddress(call, call.long(1), call.long(2), relayed.address);
    return 0;
  }
  const diverted = run.dns.diverted(call);
  const address = diverted && peerAddress(diverted.socket, ownAddress(diverted.socket).length);
  const peer = address && ipEndpoint(address);
  if (!peer || !run.dns.isStub(diverted.socket, peer)) return PROCEED;
  writeAddress(call, call.long(1), call.long(2), diverted.address.subarray(0, address.length));
  return 0;
}

export function recvfrom(run: Needs, call: Call): number {
  const room = (): Room => ({ pieces: [[call.long(1), call.long(2)]], name: call.long(4), nameLength: call.long(5) });
  return receive(run, call, call.int(3), room);
}

export function recvmsg(run: Needs, call: Call): number {
  return receive(run, call, call.int(2), () => {
    const header = call.long(1);
    const fields = readHeader(call, header);
    return { pieces: piecesOf(call, fields), name: fields.name, nameLength: header + MSGHDR.nameLength, header };
  });
}

function receive(run: Needs, call: Call, flags: number, room: () => Room): number {
  const diverted = run.dns.diverted(call);
  if (!diverted || flags & MSG.ERRQUEUE || socketOption(diverted.socket, SO.TYPE) !== SOCK.DGRAM) return PROCEED;
  const { socket, address } = diverted;
  const deadlineMs = performance.now() + socketTimeoutMs(socket, SO.RCVTIMEO);
  const resume = (): number => {
    const next = peekDatagram(socket);
    if (next === -ERRNO.EAGAIN && !(flags & MSG.DONTWAIT) && isBlocking(socket)) {
      return call.suspend({ fd: socket, events: POLL.IN, resume, deadlineMs, repeatable: true });
    }
    if (typeof next === "number") return next;
    const sender = ipEndpoint(next.sender);
    if (!sender || !run.dns.isStub(socket, sender)) return PROCEED;
    call.confirm();
    if (!(flags & MSG.PEEK)) dropDatagram(socket);
    const copied = copyOut(call, room(), next.data, address.subarray(0, next.sender.length));
    return flags & MSG.TRUNC ? next.data.length : copied;
  };
  return resume();
}

/** Returns how much of the data fitted. */
function copyOut(call: Call, { pieces, name, nameLength, header }: Room, data: Buffer, from: Buffer): number {
  let copied = 0;
  for (const [pointer, length] of pieces) {
    const piece = data.subarray(copied, copied + Math.max(length, 0));
    if (piece.length) writeMemory(call.tid, pointer, piece);
    copied += piece.length;
  }
  if (name) writeAddress(call, name, nameLength, from);
  if (header)
    writeMemory(call.tid, header + MSGHDR.controlLength, encodeReceived(copied < data.length ? MSG.TRUNC : 0));
  return copied;
}
