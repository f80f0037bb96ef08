import { AT } from "../system/constants.ts";
import { attempt } from "../system/libc.ts";
import { readProcFile } from "../system/proc.ts";

const W_OK = 2;

/** Returns a reader for a file that says what names mean. One that the run could rewrite is read once, now. */
function systemFile(path: string): () => string {
  const read = (): string => readProcFile(path) ?? "";
  if (![path, "/etc"].some((each) => attempt("faccessat", AT.FDCWD, each, W_OK) === 0)) return read;
  const text = read();
  return () => text;
}

export interface SystemFiles {
  hosts(): string;
  resolver(): string;
}

/** Must be called before the command starts. */
export const openSystemFiles = (): SystemFiles => ({
  hosts: systemFile("/etc/hosts"),
  resolver: systemFile("/etc/resolv.conf"),
});
