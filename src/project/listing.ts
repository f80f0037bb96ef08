import { type Dirent, readdirSync } from "node:fs";
import { join } from "node:path";

export interface ProjectFiles {
  /** Absolute paths of everything but folders. Symlinks are not followed, and `.git` is left out. */
  files: string[];
  /** False if there were more than could be listed. */
  complete: boolean;
}

/** The files under a folder, nearest first. */
export function listFiles(root: string, limit: number): ProjectFiles {
  const files: string[] = [];
  const folders = [root];
  for (const folder of folders) {
    const prefix = join(folder, "/");
    for (const entry of entriesOf(folder)) {
      if (files.length + folders.length > limit) return { files, complete: false };
      if (entry.name !== ".git") (entry.isDirectory() ? folders : files).push(prefix + entry.name);
    }
  }
  return { files, complete: true };
}

export function entriesOf(folder: string): Dirent[] {
  try {
    return readdirSync(folder, { withFileTypes: true });
  } catch {
    return [];
  }
}
