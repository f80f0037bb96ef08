import { closeSync, constants, fstatSync, openSync, readFileSync } from "node:fs";
import { type Bytes, toBytes } from "../evaluate/operation.ts";

/** The path of a name that git gave, which need not be UTF-8. */
export const pathIn = (folder: string, name: Bytes): Buffer => Buffer.from(`${toBytes(folder)}/${name}`, "latin1");

export const isMissing = (error: unknown): boolean =>
  ["ENOENT", "ENOTDIR"].includes((error as NodeJS.ErrnoException).code ?? "");

/** Undefined unless a regular file of at most that size is there. A run may have left a FIFO in its place, so this never waits. */
export function readRegularFile(path: string | Buffer, mostBytes = Infinity): Buffer | undefined {
  let descriptor: number;
  try {
    descriptor = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
  } catch (error) {
    if (isMissing(error)) return undefined;
    throw error;
  }
  try {
    const stat = fstatSync(descriptor);
    return stat.isFile() && stat.size <= mostBytes ? readFileSync(descriptor) : undefined;
  } finally {
    closeSync(descriptor);
  }
}

export const readBytes = (path: string | Buffer): Bytes => readRegularFile(path)?.toString("latin1") ?? "";

/** The fields of output in which a NUL ends each. */
export const splitAtNul = (output: Buffer): Bytes[] => output.toString("latin1").split("\0").slice(0, -1);

export const linesOf = (output: Buffer | Bytes): Bytes[] => output.toString("latin1").split("\n").filter(Boolean);
