import { attempt, Memory } from "./libc.ts";
import { ADDRESS_BYTES, MSG, SOL_SOCKET } from "./socket.ts";

// The structs of `sendmsg` and `recvmsg`.

/** Byte offsets in `struct msghdr`, and in `struct mmsghdr`, which extends it. */
export const MSGHDR = {
  name: 0,
  nameLength: 8,
  pieces: 16,
  count: 24,
  control: 32,
  controlLength: 40,
  size: 56,
  sent: 56,
  stride: 64,
} as const;
export const IOVEC_BYTES = 16;
const CMSGHDR = { length: 0, level: 8, type: 12, data: 16 } as const;
const SCM = { RIGHTS: 1, CREDENTIALS: 2 } as const;
const UCRED_BYTES = 12;

/** The address and length of part of a message's data. */
export type IoVector = [address: number, length: number];

export function decodeHeader(header: Memory) {
  return {
    name: header.get64(MSGHDR.name),
    nameLength: header.i32[MSGHDR.nameLength / 4] as number,
    pieces: header.get64(MSGHDR.pieces),
    count: header.get64(MSGHDR.count),
    control: header.get64(MSGHDR.control),
    controlLength: header.get64(MSGHDR.controlLength),
  };
}

export type MessageHeader = ReturnType<typeof decodeHeader>;

export function decodePieces(vectors: Memory, count: number): IoVector[] {
  return Array.from({ length: count }, (_, at) => [
    vectors.get64(at * IOVEC_BYTES),
    vectors.get64(at * IOVEC_BYTES + 8),
  ]);
}

/** What `recvmsg` leaves from `MSGHDR.controlLength` on, for a message with no control messages. */
export const encodeReceived = (flags: number): Int32Array => Int32Array.of(0, 0, flags);

/** A list of control messages. */
export class ControlMessages {
  /** For each SCM_RIGHTS descriptor and each SCM_CREDENTIALS message, its index among the 32-bit words. */
  private readonly descriptors: number[] = [];
  private readonly credentialLevels: number[] = [];
  /** The kernel would reject the list. */
  readonly malformed: boolean = false;

  constructor(readonly memory: Memory) {
    for (let at = 0; at + CMSGHDR.data <= memory.size; ) {
      const length = memory.get64(at + CMSGHDR.length);
      this.malformed = length < CMSGHDR.data || at + length > memory.size;
      if (this.malformed) return;
      const type = memory.i32[(at + CMSGHDR.level) / 4] === SOL_SOCKET && memory.i32[(at + CMSGHDR.type) / 4];
      if (type === SCM.RIGHTS) {
        for (let fd = at + CMSGHDR.data; fd + 4 <= at + length; fd += 4) this.descriptors.push(fd / 4);
      } else if (type === SCM.CREDENTIALS && length === CMSGHDR.data + UCRED_BYTES) {
        this.credentialLevels.push((at + CMSGHDR.level) / 4);
      }
      at += (length + 7) & ~7;
    }
  }

  get passesDescriptors(): boolean {
    return this.descriptors.length > 0;
  }

  /** Returns the new descriptors. */
  replaceDescriptors(replace: (fd: number) => number): number[] {
    const { i32 } = this.memory;
    for (const at of this.descriptors) i32[at] = replace(i32[at] as number);
    return this.descriptors.map((at) => i32[at] as number);
  }

  /** The kernel then ignores those messages, and fills in the true sender for a receiver that asks. */
  dropCredentials(): void {
    for (const at of this.credentialLevels) this.memory.i32[at] = -1;
  }
}

/** A `struct msghdr` at the start of `memory`, for `length` bytes that the caller puts at the address `data`. */
export function encodeMessage(length: number, name?: Buffer, control?: Memory): { memory: Memory; data: number } {
  const [vector, address] = [MSGHDR.size, MSGHDR.size + IOVEC_BYTES];
  const memory = new Memory(address + ADDRESS_BYTES + length);
  const data = memory.address + address + ADDRESS_BYTES;
  memory.bytes.set(name ?? [], address);
  memory.set64(MSGHDR.name, name ? memory.address + address : 0);
  memory.set64(MSGHDR.nameLength, name?.length ?? 0);
  memory.set64(MSGHDR.pieces, memory.address + vector);
  memory.set64(MSGHDR.count, 1);
  memory.set64(MSGHDR.control, control?.address ?? 0);
  memory.set64(MSGHDR.controlLength, control?.size ?? 0);
  memory.set64(vector, data);
  memory.set64(vector + 8, length);
  return { memory, data };
}

const datagram = Buffer.alloc(1 << 16);
const sender = Buffer.alloc(ADDRESS_BYTES);

/** The next datagram, which stays queued, or a negative errno. The buffers are valid until the next call. */
export function peekDatagram(socket: number): { data: Buffer; sender: Buffer } | number {
  const senderLength = Int32Array.of(ADDRESS_BYTES);
  const length = attempt("recvfrom", socket, datagram, datagram.length, MSG.PEEK | MSG.DONTWAIT, sender, senderLength);
  return length < 0 ? length : { data: datagram.subarray(0, length), sender: sender.subarray(0, senderLength[0]) };
}

export const dropDatagram = (socket: number): void => void attempt("recvfrom", socket, 0, 0, MSG.DONTWAIT);
