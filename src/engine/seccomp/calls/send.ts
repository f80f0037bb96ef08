import { constants } from "node:os";
import { USES } from "../../../compile/layout.ts";
import { POLL } from "../../../system/constants.ts";
import { ERRNO, type Memory } from "../../../system/libc.ts";
import { signalThread } from "../../../system/other-process.ts";
import { ADDRESS_BYTES, AF, MSG, SO, SOCK, socketOption, socketTimeoutMs } from "../../../system/socket.ts";
import { familyOf } from "../../../system/socket-address.ts";
import {
  ControlMessages,
  decodeHeader,
  decodePieces,
  encodeMessage,
  IOVEC_BYTES,
  type IoVector,
  type MessageHeader,
  MSGHDR,
} from "../../../system/socket-message.ts";
import { NR } from "../../../system/syscalls.ts";
import { fail, must, orErrno, statOf } from "../failure.ts";
import type { OpenObject } from "../labels/open-objects.ts";
import type { LabelPropagation } from "../labels/propagation.ts";
import { type Destination, ipEndpoint } from "../net/address.ts";
import { admitPeer, needsUdpFilter } from "../net/udp-filter.ts";
import { type Call, PROCEED, WAITING } from "../notify/call.ts";
import { readInto, readMemory, writeMemory } from "../process/memory.ts";
import { NeedsAnswer } from "../verdicts/questions.ts";
import { destinationOf, isBlocking, openChannels, planFor, readAddress } from "./connect.ts";
import type { Parts } from "./parts.ts";

type Needs = Pick<
  Parts,
  "monitor" | "layers" | "tree" | "resolver" | "records" | "socketNotes" | "dns" | "relayed" | "openObjects" | "judge"
>;

// A send is trapped because it can name an address, or pass descriptors. Where it does neither, and nothing could
// make it do so once it is let through, the kernel makes it. Otherwise the supervisor sends a copy.

interface Socket {
  fd: number;
  family: number;
  type: number;
  /** No other thread can put another socket at its descriptor. */
  settled: boolean;
}

interface Message {
  name?: Buffer;
  /** In the caller's memory. */
  pieces: IoVector[];
  control?: ControlMessages;
}

const MOST_PIECES = 1024;
const MOST_CONTROL_BYTES = 1 << 17;
/** No datagram is larger, and a stream is sent in parts of the second size. */
const MOST_DATAGRAM_BYTES = 16 << 20;
const PART_BYTES = 256 << 10;

function socketOf(call: Call): Socket {
  const settled = call.alone;
  const fd = call.descriptor(call.int(0));
  return { fd, settled, family: must(socketOption(fd, SO.DOMAIN)), type: socketOption(fd, SO.TYPE) };
}

/** Whether an address given with a message could take it to an endpoint. */
function takesAddress({ family, type }: Socket, flags: number): boolean {
  if (family === AF.UNIX) return type === SOCK.DGRAM;
  return (family === AF.INET || family === AF.INET6) && (type !== SOCK.STREAM || Boolean(flags & MSG.FASTOPEN));
}

export const readHeader = ({ tid }: Call, pointer: number): MessageHeader =>
  decodeHeader(readMemory(tid, pointer, MSGHDR.size));

export function piecesOf({ tid }: Call, { pieces, count }: MessageHeader): IoVector[] {
  if (count < 0 || count > MOST_PIECES) fail(ERRNO.EMSGSIZE);
  return decodePieces(readMemory(tid, pieces, count * IOVEC_BYTES), count);
}

function readMessage(call: Call, pointer: number): Message {
  const header = readHeader(call, pointer);
  const [pieces, { controlLength }] = [piecesOf(call, header), header];
  if (controlLength < 0 || controlLength > MOST_CONTROL_BYTES) fail(ERRNO.ENOBUFS);
  const nameLength = header.name && Math.min(header.nameLength, ADDRESS_BYTES);
  const name = nameLength ? readAddress(call, header.name, nameLength) : undefined;
  const control = controlLength ? new ControlMessages(readMemory(call.tid, header.control, controlLength)) : undefined;
  if (control?.malformed) fail(ERRNO.EINVAL);
  return { name, pieces, control };
}

export function sendto(run: Needs, call: Call): number {
  const [socket, flags] = [socketOf(call), call.int(3)];
  if (!takesAddress(socket, flags) && socket.settled) return PROCEED;
  const name = readAddress(call, call.long(4), call.int(5));
  return send(run, call, socket, { name, pieces: [[call.long(1), call.long(2)]] }, flags, (sent) => sent);
}

export function sendmsg(run: Needs, call: Call): number {
  const [socket, flags] = [socketOf(call), call.int(2)];
  const mayProceed = !takesAddress(socket, flags) && socket.settled;
  const mayPassLabels = socket.family === AF.UNIX && run.layers.uses & USES.labels;
  if (mayProceed && !mayPassLabels) return PROCEED;
  const message = readMessage(call, call.long(1));
  if (mayProceed && !message.control?.passesDescriptors) return PROCEED;
  return send(run, call, socket, message, flags, (sent) => sent);
}

/** Goes on to the next message for as long as each is sent at once. */
export function sendmmsg(run: Needs, call: Call): number {
  const [socket, flags] = [socketOf(call), call.int(3)];
  if (socket.family !== AF.UNIX && !takesAddress(socket, flags) && socket.settled) return PROCEED;
  const count = Math.min(call.int(2) >>> 0, MOST_PIECES);
  for (let index = 0; index < count; index++) {
    const header = call.long(1) + index * MSGHDR.stride;
    const record = (sent: number): number => {
      if (sent >= 0) writeMemory(call.tid, header + MSGHDR.sent, Uint32Array.of(sent));
      return sent < 0 ? index || sent : index + 1;
    };
    let result: number;
    try {
      result = orErrno(() => send(run, call, socket, readMessage(call, header), flags, record));
    } catch (error) {
      // The messages before it must not be sent twice. The caller will make another call for the rest.
      if (error instanceof NeedsAnswer && index > 0) return index;
      throw error;
    }
    if (result === WAITING) return result;
    if (result !== index + 1) return index || result;
  }
  return count;
}

/** `finish` turns the bytes sent, or a negative errno, into the call's result. */
function send(
  run: Needs,
  call: Call,
  socket: Socket,
  message: Message,
  flags: number,
  finish: (sent: number) => number,
): number {
  const { name, control } = message;
  const passed = control?.replaceDescriptors((fd) => call.descriptor(fd)) ?? [];
  // The kernel would not accept the caller's credentials from the supervisor.
  control?.dropCredentials();
  let destination: Destination | undefined = name && { address: name, channels: [] };
  if (name && takesAddress(socket, flags)) {
    // An IPv4 socket takes an address of no family for one of its own.
    const family =
      familyOf(name) === AF.UNSPEC && (socket.family === AF.INET || socket.type === SOCK.RAW)
        ? socket.family
        : undefined;
    destination = destinationOf(run, call, socket.fd, name, family);
  }
  const filtered = needsUdpFilter(run, socket.fd) ? statOf(socket.fd).id : undefined;
  const plan = planFor(call, destination ?? { address: Buffer.alloc(0), channels: [] }, socket, filtered, () => 0);
  if (passed.length && run.layers.uses & USES.labels) {
    const inboxes =
      destination?.channels ??
      run.openObjects.socket(call.tracee, socket.fd, statOf(socket.fd)).writeEffect?.()?.writes ??
      [];
    const objects = passed.flatMap((copy) => run.openObjects.passed(call.tracee, copy));
    const earlierConnect = plan.connect;
    plan.connect = (propagation) => {
      earlierConnect?.(propagation);
      deliver(propagation, inboxes, objects);
    };
    plan.perform = () => {
      for (const id of inboxes) run.openObjects.sendTo(id, objects);
      return 0;
    };
  }
  const verdict = run.judge.carryOut(call, { ...plan, begun: true });
  if (verdict < 0) return finish(verdict);
  if (filtered && destination) admitPeer(run, call.tracee, socket.fd, ipEndpoint(destination.address));
  const result = new Transfer(call, socket, { ...message, name: destination?.address }, flags, finish).resume();
  const endpoint = destination?.endpoint;
  if (endpoint?.kind === "ip" && socket.type === SOCK.STREAM) openChannels(run, call, socket.fd, endpoint.port, false);
  return result;
}

/** Receiving is not trapped, so whoever could receive the descriptors is taken to hold them from now on. */
function deliver(propagation: LabelPropagation, inboxes: string[], passed: OpenObject[]): void {
  for (const receiver of propagation.listProcesses()) {
    const held = propagation.objectsOf(receiver, false);
    if (!held.some(({ reads }) => reads.some((id) => inboxes.includes(id)))) continue;
    held.push(...passed);
    for (const object of passed) propagation.moveOnRead(receiver, object);
    propagation.startFrom(receiver);
  }
}

/** One message on its way. On a blocking stream it waits until all of it is sent, as the kernel would. */
class Transfer {
  private sent = 0;
  /** Keeps the memory that the kernel is reading from being collected. */
  part: Memory | undefined;
  private readonly total: number;
  private readonly deadlineMs: number;

  constructor(
    private readonly call: Call,
    private readonly socket: Socket,
    private readonly message: Message,
    private readonly flags: number,
    private readonly finish: (sent: number) => number,
  ) {
    if (message.pieces.some(([, length]) => length < 0)) fail(ERRNO.EINVAL);
    this.total = message.pieces.reduce((sum, [, length]) => sum + length, 0);
    if (socket.type !== SOCK.STREAM && this.total > MOST_DATAGRAM_BYTES) fail(ERRNO.EMSGSIZE);
    this.deadlineMs = performance.now() + socketTimeoutMs(socket.fd, SO.SNDTIMEO);
  }

  resume(): number {
    const { call, socket, flags, deadlineMs } = this;
    let result: number;
    do {
      result = this.sendPart();
      this.sent += Math.max(result, 0);
    } while (result > 0 && this.sent < this.total && socket.type === SOCK.STREAM);
    const end = (otherwise: number): number => this.finish(this.sent || otherwise);
    if (
      (result === -ERRNO.EAGAIN || result === -ERRNO.EINPROGRESS) &&
      !(flags & MSG.DONTWAIT) &&
      isBlocking(socket.fd)
    ) {
      // A datagram socket is writable even while its receiver's queue is full.
      const fd = socket.type === SOCK.DGRAM ? undefined : socket.fd;
      const resume = (): number => this.resume();
      return call.suspend({ fd, events: POLL.OUT, deadlineMs, resume, abandon: end, repeatable: !this.sent });
    }
    if (result === -ERRNO.EPIPE && !this.sent && socket.type === SOCK.STREAM && !(flags & MSG.NOSIGNAL)) {
      signalThread(call.tracee.pid, call.tid, constants.signals.SIGPIPE);
    }
    return end(result);
  }

  private sendPart(): number {
    const { call, socket, sent } = this;
    const { name, control }: Partial<Message> = sent ? {} : this.message;
    const length = socket.type === SOCK.STREAM ? Math.min(this.total - sent, PART_BYTES) : this.total;
    const { memory, data } = encodeMessage(length, name, control?.memory);
    let start = -sent;
    for (const [pointer, size] of this.message.pieces) {
      const [from, to] = [Math.max(start, 0), Math.min(start + size, length)];
      if (to > from) readInto(call.tid, pointer + from - start, data + from, to - from);
      start += size;
    }
    call.confirm();
    const flags = (this.flags & ~MSG.ZEROCOPY & ~(sent ? MSG.FASTOPEN : 0)) | MSG.DONTWAIT | MSG.NOSIGNAL;
    this.part = memory;
    return call.credentials.perform(NR.sendmsg, socket.fd, memory.address, flags);
  }
}
