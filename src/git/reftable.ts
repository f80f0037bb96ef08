/** Reads the refs of one reftable file, as git's Documentation/technical/reftable lays it out. */

import type { Bytes } from "../evaluate/operation.ts";

const REF_BLOCK = "r".charCodeAt(0);
export const VALUE = { deleted: 0, id: 1, idAndPeeled: 2, symbolic: 3 } as const;

/** A number in git's own variable-length form, and the offset after it. Index files use it too. */
export function readVarint(bytes: Buffer, start: number): [value: number, end: number] {
  let offset = start;
  let value = bytes.readUInt8(offset) & 0x7f;
  while (bytes.readUInt8(offset++) & 0x80) value = (value + 1) * 128 + (bytes.readUInt8(offset) & 0x7f);
  return [value, offset];
}

/** Each ref's value as a loose ref's file would hold it, or undefined for a ref that the table deletes. */
export function* refsOfTable(table: Buffer): Generator<[name: Bytes, value: string | undefined]> {
  if (table.toString("latin1", 0, 4) !== "REFT") throw new Error("a file in the reftable folder is no reftable");
  const headerBytes = table[4] === 1 ? 24 : 28;
  const idBytes = headerBytes === 28 && table.toString("latin1", 24, 28) === "s256" ? 32 : 20;
  let offset = headerBytes;
  const number = (): number => {
    const [value, end] = readVarint(table, offset);
    offset = end;
    return value;
  };
  const text = (length: number, encoding: BufferEncoding = "latin1"): string => {
    offset += length;
    return table.toString(encoding, offset - length, offset);
  };

  // The first block's length counts the file's header too.
  for (let start = 0; table[offset] === REF_BLOCK; start = offset) {
    const end = start + table.readUIntBE(offset + 1, 3);
    const recordsEnd = end - 2 - 3 * table.readUInt16BE(end - 2);
    if (recordsEnd < offset + 4) throw new Error("a reftable is damaged");
    offset += 4;
    for (let name = ""; offset < recordsEnd; ) {
      const [shared, lengthAndType] = [number(), number()];
      const type = lengthAndType % 8;
      name = name.slice(0, shared) + text(Math.floor(lengthAndType / 8));
      number();
      if (type === VALUE.deleted) yield [name, undefined];
      else yield [name, type === VALUE.symbolic ? `ref: ${text(number())}` : text(idBytes, "hex")];
      if (type === VALUE.idAndPeeled) offset += idBytes;
    }
    for (offset = end; table[offset] === 0; ) offset++;
  }
}
