import { type Pointer, toArrayBuffer } from "bun:ffi";
import { statfsSync } from "node:fs";
import { MAP, PROT } from "./constants.ts";
import { attempt, call, check, ERRNO, Memory, syscall } from "./libc.ts";
import { NR } from "./syscalls.ts";

// The bpf system call, for maps and programs that are loaded already. Loading them takes libbpf.ts.

const COMMAND = {
  createMap: 0,
  lookup: 1,
  update: 2,
  delete: 3,
  firstKey: 4,
  pin: 6,
  openPin: 7,
  attach: 8,
  run: 10,
  openMap: 14,
  describe: 15,
  attachToHook: 17,
  lookupBatch: 24,
} as const;

const HASH_TYPE = 1;
const RING_BUFFER_TYPE = 27;
const BATCH_ENTRIES = 256;

/** `union bpf_attr`, whose unused tail must be zero. */
const attribute = new Memory(128);

/** Fields are given as byte offset and value. Each is stored as 64 bits, so they go in ascending order. */
function bpf(command: number, ...fields: [offset: number, value: number][]): number {
  attribute.bytes.fill(0);
  for (const [offset, value] of fields) attribute.set64(offset, value);
  return syscall(NR.bpf, command, attribute.address, attribute.size);
}

const BPF_FS_MAGIC = 0xcafe4a11;

/** Mounts one for root alone, unless one is there. */
export function mountBpfFilesystem(point: string): void {
  if (statfsSync(point).type >>> 0 !== BPF_FS_MAGIC) call("mount", "bpf", point, "bpf", 0, "mode=700");
}

const pinPath = new Memory(512);

export function openPin(path: string): number {
  return check(bpf(COMMAND.openPin, [0, pinPath.setString(path)]), `opening ${path}`);
}

export function pin(fd: number, path: string): void {
  check(bpf(COMMAND.pin, [0, pinPath.setString(path)], [8, fd]), `pinning ${path}`);
}

const PROGRAM_TYPE = { tracing: 26, lsm: 29 } as const;

/** Whether the program was verified for one security hook, function or tracepoint. */
export function isForHook(program: number): boolean {
  const info = new Memory(8);
  check(bpf(COMMAND.describe, [0, program], [4, info.size], [8, info.address]), "describing a program");
  return info.u32[0] === PROGRAM_TYPE.tracing || info.u32[0] === PROGRAM_TYPE.lsm;
}

/** Returns a link, which keeps the program attached for as long as it is open or pinned, or a negative errno. */
export const attachToHook = (program: number): number => bpf(COMMAND.attachToHook, [8, program]);

/** Lets the programs of other tools run beside it, and keeps a cgroup below from replacing it. */
const ALLOW_MULTI = 2;

export function attachToCgroup(cgroup: number, program: number, type: number): void {
  check(bpf(COMMAND.attach, [0, cgroup], [4, program], [8, type], [12, ALLOW_MULTI]), "attaching to a cgroup");
}

const context = new Memory(256);

/** Runs a `SEC("syscall")` program, which may write to `argument`, and returns its result. */
export function runProgram(fd: number, argument: Uint8Array): number {
  context.bytes.set(argument);
  check(bpf(COMMAND.run, [0, fd], [40, argument.length], [48, context.address]), "running a BPF program");
  argument.set(context.bytes.subarray(0, argument.length));
  return attribute.i32[1] as number;
}

export class BpfMap {
  readonly capacity: number;
  readonly isHash: boolean;
  readonly #key: Memory;
  readonly valueBytes: number;
  #scratch: Memory | undefined;
  #values: ArrayBuffer | undefined;

  constructor(readonly fd: number) {
    const info = new Memory(24);
    check(bpf(COMMAND.describe, [0, fd], [4, info.size], [8, info.address]), "describing a map");
    this.#key = new Memory(info.u32[2] || 1);
    this.valueBytes = info.u32[3];
    this.isHash = info.u32[0] === HASH_TYPE;
    this.capacity = info.u32[4] as number;
  }

  get keyBytes(): number {
    return this.#key.size;
  }

  static byId(id: number): BpfMap {
    return new BpfMap(check(bpf(COMMAND.openMap, [0, id]), "opening a map"));
  }

  static createRing(bytes: number): BpfMap {
    return new BpfMap(check(bpf(COMMAND.createMap, [0, RING_BUFFER_TYPE], [12, bytes]), "creating a ring buffer"));
  }

  get(key: Uint8Array | number): Buffer | undefined {
    const result = bpf(COMMAND.lookup, [0, this.fd], [8, this.#setKey(key)], [16, this.#value.address]);
    if (result === -ERRNO.ENOENT) return undefined;
    check(result, "reading a map");
    return Buffer.from(this.#value.bytes.subarray(0, this.valueBytes));
  }

  set(key: Uint8Array | number, value: Uint8Array | number): void {
    store(this.#value, value);
    check(bpf(COMMAND.update, [0, this.fd], [8, this.#setKey(key)], [16, this.#value.address]), "writing a map");
  }

  delete(key: Uint8Array | number): void {
    const result = bpf(COMMAND.delete, [0, this.fd], [8, this.#setKey(key)]);
    if (result !== -ERRNO.ENOENT) check(result, "deleting from a map");
  }

  /** Walks a hash by bucket, so entries may be deleted meanwhile. A pair is valid until the next one is taken. */
  *entries(): Generator<[key: Buffer, value: Buffer]> {
    if (bpf(COMMAND.firstKey, [0, this.fd], [16, this.#key.address]) === -ERRNO.ENOENT) return;
    const [keyBytes, valueBytes] = [this.#key.size, this.valueBytes];
    const keys = new Memory(keyBytes * BATCH_ENTRIES);
    const values = new Memory(valueBytes * BATCH_ENTRIES);
    const cursor = new Memory(8);
    for (let result = 0, from = 0; result === 0; from = cursor.address) {
      const buffers: [number, number][] = [from, cursor.address, keys.address, values.address].map((at, i) => [
        8 * i,
        at,
      ]);
      result = bpf(COMMAND.lookupBatch, ...buffers, [32, BATCH_ENTRIES], [36, this.fd]);
      if (result !== -ERRNO.ENOENT) check(result, "listing a map");
      const count = attribute.u32[8] as number;
      for (let i = 0; i < count; i++) {
        yield [
          keys.bytes.subarray(i * keyBytes, (i + 1) * keyBytes),
          values.bytes.subarray(i * valueBytes, (i + 1) * valueBytes),
        ];
      }
    }
  }

  /** The mapping lasts as long as the process. */
  map(bytes: number, offset = 0, writable = true): ArrayBuffer {
    const address = attempt("mmap", 0, bytes, PROT.READ | (writable ? PROT.WRITE : 0), MAP.SHARED, this.fd, offset);
    return toArrayBuffer(check(address, "mapping a map") as Pointer, 0, bytes);
  }

  /** All of an mmapable array. */
  get values(): ArrayBuffer {
    this.#values ??= this.map(this.capacity * ((this.valueBytes + 7) & ~7));
    return this.#values;
  }

  get #value(): Memory {
    this.#scratch ??= new Memory(this.valueBytes);
    return this.#scratch;
  }

  #setKey(key: Uint8Array | number): number {
    store(this.#key, key);
    return this.#key.address;
  }
}

function store(memory: Memory, value: Uint8Array | number): void {
  memory.bytes.fill(0);
  if (typeof value === "number") memory.set64(0, value);
  else memory.bytes.set(value);
}
