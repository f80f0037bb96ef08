/** Compares the programs that two versions of a settings file name. */
import { closeSync, fstatSync, lstatSync, openSync } from "node:fs";
import { basename } from "node:path";
import { readRegularFile } from "../../git/files.ts";
import { gitProgramSettings } from "../../git/program-settings.ts";
import { O } from "../../system/constants.ts";
import { isOpenFor } from "../../system/lease.ts";

/** In the settings of agents and editors: what runs a program, loads code, or lets either happen unasked. */
const PROGRAM_KEY =
  /^(mcp|hooks?|env|notify|tasks|lsp|formatter|plugins?|extensions|packages|args|url)$|(mcp(json)?_?servers|command|helper|refresh|export|plugins|marketplaces|executable|base_?url|statusline|defaultmode|approval_policy|sandbox(_mode)?|disableallhooks)$/i;
const LONGEST_FILE = 64 << 20;

const isEmpty = (value: unknown): boolean => !value || (typeof value === "object" && Object.keys(value).length === 0);

/** Each value that lies under such a key, with its place. */
function programEntries(value: unknown, place = "", isNamed = false): string[] {
  if (isEmpty(value)) return [];
  if (typeof value !== "object" || (isNamed && Array.isArray(value))) {
    return isNamed ? [`${place} ${JSON.stringify(value)}`] : [];
  }
  return Object.entries(value as object).flatMap(([key, inner]) =>
    // What an agent has cached from its maker's service has keys of every name, and runs nothing.
    !place && /cache/i.test(key) ? [] : programEntries(inner, `${place}/${key}`, isNamed || PROGRAM_KEY.test(key)),
  );
}

/** Throws for a file that is not understood. */
async function programsIn(name: string, content: Buffer): Promise<string[]> {
  if (/^config(\.worktree)?$/.test(name)) return gitProgramSettings(content);
  const text = new TextDecoder().decode(content);
  if (name.endsWith(".toml")) return programEntries(Bun.TOML.parse(text));
  if (/\.jsonc?$/.test(name)) return programEntries(text.trim() && Bun.JSONC.parse(text));
  throw new Error("this is no settings file");
}

export const isFolder = (path: string): boolean => lstatSync(path).isDirectory();

/** Undefined if it could still change without a further write being judged: through a descriptor, a link or its target. */
function readReplacement(path: string, mayBeOpen: boolean): Buffer | undefined {
  const fd = openSync(path, O.PATH | O.NOFOLLOW);
  try {
    const stat = fstatSync(fd);
    const isSettled =
      stat.isFile() && stat.nlink === 1 && stat.size <= LONGEST_FILE && (mayBeOpen || !isOpenFor(fd, "writing"));
    return isSettled ? readRegularFile(`/proc/self/fd/${fd}`) : undefined;
  } finally {
    closeSync(fd);
  }
}

/**
 * Whether the file at `replacement` names a program that the one at `path` does not. An unreadable one is taken to.
 * An agent's own code may rename a file that it still has open: its model has no tool that would go on writing.
 */
export async function replacementSetsProgram(path: string, replacement: string, byAgent = false): Promise<boolean> {
  const [name, content] = [basename(path), readReplacement(replacement, byAgent)];
  const after = content && (await programsIn(name, content).catch(() => undefined));
  if (!after?.length) return !after;
  const before = new Set(await programsIn(name, readRegularFile(path) ?? Buffer.alloc(0)).catch(() => []));
  // While the programs were being listed, another process may have written the file anew.
  return after.some((entry) => !before.has(entry)) || !readReplacement(replacement, byAgent)?.equals(content as Buffer);
}
