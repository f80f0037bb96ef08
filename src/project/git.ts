import { existsSync, readdirSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { ancestorsOf, followLinks, readSmallFile } from "./files.ts";

/** Found by reading git's own files: starting git would cost more than the rest of a launch. */
export interface Repository {
  /** The top level of this worktree. */
  top: string;
  /** This worktree's own folder: HEAD and the index. */
  own: string;
  /** The folder that all worktrees share: objects, refs and config. */
  common: string;
}

const LONGEST_FILE = 1 << 16;

export function findRepository(folder: string): Repository | undefined {
  for (const top of ancestorsOf(folder)) {
    const dotGit = join(top, ".git");
    if (!existsSync(dotGit)) continue;
    const pointer = /^gitdir: (.+)/s.exec(readText(dotGit))?.[1];
    const own = pointer ? resolve(top, pointer) : dotGit;
    if (existsSync(join(own, "HEAD"))) return { top, own: followLinks(own), common: commonFolderOf(own) };
  }
}

export const commonFolderOf = (own: string): string => followLinks(resolve(own, readText(`${own}/commondir`)));

/** The shared git folder of the repository that a path or `file:` URL names, found as git finds a remote. */
export function gitFolderAt(url: string, cwd: string): string | undefined {
  const path = resolve(cwd, url.replace(/^file:\/\/[^/]*/, ""));
  const found = [path, `${path}.git`].flatMap((each) => {
    const around = existsSync(join(each, ".git")) ? findRepository(each) : undefined;
    return around?.common ?? (existsSync(join(each, "HEAD")) ? commonFolderOf(each) : []);
  });
  return found[0];
}

/** The shared git folders of the remotes that are on this machine. */
export function localRemotesOf({ top, common }: Repository): string[] {
  const urls = readText(join(common, "config")).matchAll(/^\s*(?:push)?url\s*=\s*"?((?:file:|[^:"\n]*\/)[^"\n]*)/gim);
  const folders = [...urls].map(([, url = ""]) =>
    /^(?!file:)[^/]*:/.test(url) ? undefined : gitFolderAt(url.trim(), top),
  );
  return [...new Set(folders.filter((folder) => folder !== undefined && folder !== common) as string[])];
}

/** The own folder of every worktree, the main one first. */
export function ownFoldersOf(common: string): string[] {
  const folder = join(common, "worktrees");
  return [common, ...namesIn(folder).map((name) => join(folder, name))];
}

/** The top level of the worktree whose own folder this is. A bare repository has none. */
export function topOf(own: string, common: string): string | undefined {
  if (own === common) return mainWorktree(common);
  const dotGit = readText(join(own, "gitdir"));
  return dotGit ? dirname(resolve(own, dotGit)) : undefined;
}

/** The top level of every worktree, this one included. */
export function worktreesOf({ top, common }: Pick<Repository, "top" | "common">): string[] {
  const tops = ownFoldersOf(common).flatMap((own) => topOf(own, common) ?? []);
  return [...new Set([top, ...tops].map((path) => followLinks(path)))];
}

function mainWorktree(common: string): string | undefined {
  const config = readText(join(common, "config"));
  if (/^\s*bare\s*=\s*true/m.test(config)) return undefined;
  // A submodule's folder lies inside its parent's `.git`, and names its worktree.
  const named = /^\s*worktree\s*=\s*"?([^"\n]+)/m.exec(config)?.[1];
  if (named) return resolve(common, named);
  return basename(common) === ".git" ? dirname(common) : undefined;
}

function readText(path: string): string {
  return readSmallFile(path, LONGEST_FILE).replace(/[\r\n]+$/, "");
}

function namesIn(folder: string): string[] {
  try {
    return readdirSync(folder).sort();
  } catch {
    return [];
  }
}
