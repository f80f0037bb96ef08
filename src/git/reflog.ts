import { closeSync, constants, fstatSync, ftruncateSync, openSync } from "node:fs";
import type { Bytes } from "../evaluate/operation.ts";
import { ownFoldersOf } from "../project/git.ts";
import { pathIn, readBytes } from "./files.ts";
import type { Oid } from "./git.ts";

/** Git appends to the reflogs before it renames the ref, and does not undo that when the rename fails. */
export function dropDeniedFromReflogs(common: string, name: Bytes, id: Oid): void {
  const logs = [pathIn(common, `logs/${name}`), ...ownFoldersOf(common).map((own) => pathIn(own, "logs/HEAD"))];
  for (const path of logs) {
    try {
      const log = readBytes(path);
      const start = log.lastIndexOf("\n", log.length - 2) + 1;
      if (!log.startsWith(` ${id} `, start + id.length)) continue;
      const descriptor = openSync(path, constants.O_WRONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
      if (fstatSync(descriptor).size === log.length) ftruncateSync(descriptor, start);
      closeSync(descriptor);
    } catch {
      // The denial holds all the same, and a stray entry moves no ref.
    }
  }
}
