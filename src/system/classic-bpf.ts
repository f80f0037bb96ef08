/** A classic BPF instruction: its code, its two jumps and its operand. */
export type Instruction = [code: number, yes: number, no: number, operand: number];
/** Instructions that either return or fall out at their end. */
export type Block = Instruction[];

export const OP = {
  constant: 0x00,
  load: 0x20,
  loadHalf: 0x28,
  loadByte: 0x30,
  store: 0x02,
  recall: 0x60,
  and: 0x54,
  jump: 0x05,
  equal: 0x15,
  above: 0x25,
  anyBit: 0x45,
  return: 0x06,
} as const;

/** The program as an array of `struct sock_filter`. */
export function assemble(program: Block): Uint8Array {
  const words = new Uint32Array(program.length * 2);
  for (const [at, [code, yes, no, operand]] of program.entries()) {
    words[at * 2] = code | (yes << 16) | (no << 24);
    words[at * 2 + 1] = operand;
  }
  return new Uint8Array(words.buffer);
}

/** What an assembled program returns for `data`. It may use only the instructions that a seccomp filter needs. */
export function evaluate(program: Uint8Array, data: Uint32Array): number {
  const words = new Uint32Array(program.buffer, program.byteOffset, program.length / 4);
  for (let at = 0, value = 0; ; at++) {
    const [first = 0, operand = 0] = words.subarray(at * 2, at * 2 + 2);
    const jumpIf = (test: boolean): number => (first >>> (test ? 16 : 24)) & 0xff;
    const code = first & 0xffff;
    if (code === OP.return) return operand;
    if (code === OP.load) value = data[operand / 4] as number;
    else if (code === OP.and) value = (value & operand) >>> 0;
    else if (code === OP.jump) at += operand;
    else if (code === OP.equal) at += jumpIf(value === operand);
    else if (code === OP.above) at += jumpIf(value > operand);
    else if (code === OP.anyBit) at += jumpIf((value & operand) !== 0);
    else throw new Error(`unknown classic BPF instruction ${code}`);
  }
}
