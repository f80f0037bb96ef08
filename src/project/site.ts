import { homedir } from "node:os";
import { basename, dirname, join, relative, resolve } from "node:path";
import type { Site } from "../compile/layer.ts";
import { POLICY_NAME } from "../policy/policy.ts";
import { followLinks, isWithin, linkFollower, requireExactName } from "./files.ts";
import { findRepository, localRemotesOf, type Repository, worktreesOf } from "./git.ts";

export interface SiteOptions {
  cwd?: string;
  /** The policy files in use, as they were named or found. */
  files?: string[];
  environment?: Site["environment"];
  inheritedFiles?: string[];
}

/** Describes the machine as it is now: call it again once a worktree has been added. */
export function findSite(options: SiteOptions = {}): Site {
  const { cwd = process.cwd(), files = [], environment = process.env, inheritedFiles = [] } = options;
  const root = findRoot(cwd, files);
  const home = requireExactName(followLinks(resolve(environment.HOME || homedir())));
  const found = findRepository(root);
  const repository = found && { ...found, localRemotes: localRemotesOf(found) };
  return {
    root,
    home,
    repository,
    worktrees: otherRoots(root, found),
    resolve: linkFollower(),
    environment,
    inheritedFiles,
  };
}

/** The folder of the AGENTS.ap in use if `cwd` lies under it, otherwise the git top level, otherwise `cwd`. */
export function findRoot(cwd: string, files: string[]): string {
  const here = requireExactName(followLinks(resolve(cwd)));
  const owner = files
    .filter((file) => basename(file) === POLICY_NAME)
    .map((file) => followLinks(dirname(resolve(cwd, file))))
    .find((folder) => isWithin(here, folder));
  return owner ?? findRepository(here)?.top ?? here;
}

/** The root's place in each other worktree: the same subfolder, for a policy that governs one package. */
function otherRoots(root: string, repository: Repository | undefined): string[] {
  if (!repository) return [];
  const others = worktreesOf(repository).filter((top) => top !== repository.top);
  return others.map((top) => join(top, relative(repository.top, root)));
}
