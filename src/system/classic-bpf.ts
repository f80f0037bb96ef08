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
