/** Makes a reftable file of one block, as git's Documentation/technical/reftable lays it out. */

import type { Bytes } from "../evaluate/operation.ts";
import type { HashName } from "./git.ts";
import { VALUE } from "./reftable.ts";

/** The positions of the indexes and the logs, of which such a table has none. */
const FOOTER_POSITION_BYTES = 40;

function varint(value: number): Buffer {
  const bytes = [value & 0x7f];
  for (let rest = value >> 7; rest > 0; rest >>= 7) bytes.unshift(0x80 | (--rest & 0x7f));
  return Buffer.from(bytes);
}

function bigEndian(value: number, length: number): Buffer {
  const bytes = Buffer.alloc(8);
  bytes.writeBigUInt64BE(BigInt(value));
  return bytes.subarray(8 - length);
}

function encodeRef(name: Bytes, value: string | undefined): Buffer {
  const target = value?.startsWith("ref: ") ? Buffer.from(value.slice("ref: ".length), "latin1") : undefined;
  const type = value === undefined ? VALUE.deleted : target ? VALUE.symbolic : VALUE.id;
  const rest = target ? [varint(target.length), target] : [Buffer.from(value ?? "", "hex")];
  // No part of the name is shared with the one before, and the update is the table's first.
  return Buffer.concat([varint(0), varint(name.length * 8 + type), Buffer.from(name, "latin1"), varint(0), ...rest]);
}

/** A value is as a loose ref's file would hold it, or undefined to delete the ref. */
export function encodeReftable(refs: Map<Bytes, string | undefined>, updateIndex: number, hash: HashName): Buffer {
  const records = Buffer.concat([...refs.keys()].sort().map((name) => encodeRef(name, refs.get(name))));
  const hashId = Buffer.from(hash === "sha1" ? "" : "s256");
  const recordsAt = 24 + hashId.length + 4;
  const restarts = Buffer.concat([bigEndian(recordsAt, 3), bigEndian(1, 2)]);
  const blockBytes = bigEndian(recordsAt + records.length + restarts.length, 3);
  const update = bigEndian(updateIndex, 8);
  const version = Buffer.of(hashId.length ? 2 : 1);
  const header = Buffer.concat([Buffer.from("REFT"), version, blockBytes, update, update, hashId]);
  const footer = Buffer.concat([header, Buffer.alloc(FOOTER_POSITION_BYTES)]);
  const checksum = bigEndian(Bun.hash.crc32(footer), 4);
  return Buffer.concat([header, Buffer.from("r"), blockBytes, records, restarts, footer, checksum]);
}
