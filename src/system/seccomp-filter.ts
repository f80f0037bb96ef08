import { assemble, type Block, evaluate, type Instruction, OP } from "./classic-bpf.ts";
import { ERRNO } from "./libc.ts";
import { ABSENT, IS_ARM64, NR, type SyscallName } from "./syscalls.ts";

// The pieces of a seccomp filter. `answer` fails a call with an errno, or with 0 makes it succeed and do nothing.

/** Offsets in `struct seccomp_data`. */
const DATA = { number: 0, architecture: 4, arguments: 16 } as const;
const ARCHITECTURE = IS_ARM64 ? 0xc00000b7 : 0xc000003e;

export const ALLOW: Block = [[OP.return, 0, 0, 0x7fff0000]];
export const RET_USER_NOTIF = 0x7fc00000;
export const TRAP: Block = [[OP.return, 0, 0, RET_USER_NOTIF]];
export const answer = (errno: number): Block => [[OP.return, 0, 0, 0x00050000 | errno]];
const load = (offset: number): Instruction => [OP.load, 0, 0, offset];
const low = (argument: number): Instruction => load(DATA.arguments + 8 * argument);
const high = (argument: number): Instruction => load(DATA.arguments + 8 * argument + 4);

// The kernel reads an `int` argument from the low half alone, and so do these.
export const ifIs = (argument: number, value: number, then: Block): Block => [
  low(argument),
  [OP.equal, 0, then.length, value],
  ...then,
];
export const ifHas = (argument: number, bits: number, then: Block): Block => [
  low(argument),
  [OP.anyBit, 0, then.length, bits],
  ...then,
];
export const ifNull = (argument: number, then: Block): Block => {
  const rest = ifIs(argument, 0, then);
  return [high(argument), [OP.equal, 0, rest.length, 0], ...rest];
};

/** Each block must end in a verdict. Other calls are allowed, up to the number `lastKnown` and for this architecture. */
export function assembleFilter(blocks: Map<SyscallName, Block>, lastKnown: number): Uint8Array {
  const program: Block = [load(DATA.architecture), [OP.equal, 1, 0, ARCHITECTURE], ...answer(ERRNO.ENOSYS)];
  program.push(load(DATA.number), [OP.above, 0, 1, lastKnown], ...answer(ERRNO.ENOSYS));
  for (const [name, block] of blocks) {
    if (NR[name] !== ABSENT) program.push([OP.equal, 0, block.length, NR[name]], ...block);
  }
  return assemble([...program, ...ALLOW]);
}

/** Whether the filter hands this call to the supervisor. */
export function isTrapped(filter: Uint8Array, number: number, args: bigint[]): boolean {
  const data = new Uint32Array(DATA.arguments / 4 + args.length * 2);
  data[DATA.number / 4] = number;
  data[DATA.architecture / 4] = ARCHITECTURE;
  new BigInt64Array(data.buffer, DATA.arguments).set(args);
  return evaluate(filter, data) === RET_USER_NOTIF;
}
