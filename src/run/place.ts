import { existsSync } from "node:fs";
import { join } from "node:path";
import type { Site } from "../compile/layer.ts";
import { findSite, POLICY_NAME, type SiteOptions } from "../project/site.ts";

/**
 * A project as it was at launch. Layers are compiled again during a run, and by then the run may have moved a
 * symlink, made a repository or hidden a worktree from git. None of that may move a rule: only worktrees are added.
 */
export class Place {
  site: Site;

  constructor(options: SiteOptions) {
    this.site = findSite(options);
  }

  /** Returns whether there is a new one. */
  findWorktrees(): boolean {
    const { root, worktrees } = this.site;
    const found = findSite({ cwd: root, files: [join(root, POLICY_NAME)] }).worktrees;
    if (found.every((path) => worktrees.includes(path))) return false;
    this.site = { ...this.site, worktrees: [...new Set([...worktrees.filter((path) => existsSync(path)), ...found])] };
    return true;
  }
}
