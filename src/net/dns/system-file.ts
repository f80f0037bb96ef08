import { mayWrite } from "../../system/descriptors.ts";
import { readProcFile } from "../../system/proc.ts";

/** Returns a reader for a file that says what names mean. One that the run could rewrite is read once, now. */
function systemFile(path: string): () => string {
  const read = (): string => readProcFile(path) ?? "";
  if (![path, "/etc"].some(mayWrite)) return read;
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
