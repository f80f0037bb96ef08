import { existsSync, lstatSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import type { Site } from "../compile/layer.ts";
import { POLICY_NAME, type Policy } from "../policy/policy.ts";
import { findRepository } from "../project/git.ts";
import { listFiles } from "../project/listing.ts";
import { findSite, type SiteOptions } from "../project/site.ts";

/** Bounds the search for clones, during which the run waits. The files nearest the root are listed first. */
const MOST_FILES = 20_000;

/**
 * A project as it was at launch. Layers are compiled again during a run, and by then the run may have moved a
 * symlink, made a repository or hidden a worktree from git. None of that may change what a rule covers. Only
 * the project's worktrees and clones are looked for again.
 */
export class LaunchSite {
  site: Site;
  private links?: Map<string, string>;
  private readonly launchedMs = Date.now();

  constructor(options: SiteOptions) {
    this.site = findSite(options);
  }

  /** The policy, also covering what its patterns' symlinks led to when they were first looked for. */
  withLinkedFiles(policy: Policy, site: Site): Policy {
    const reads = policy.rules.some(({ clauses }) =>
      clauses.some(({ event }) => event.op === "read" || event.op === "open"),
    );
    if (!reads && policy.sources.length === 0) return policy;
    const { findLinks, withLinkedFiles } = require("./linked-files.ts") as typeof import("./linked-files.ts");
    return withLinkedFiles(policy, site, () => {
      this.links ??= findLinks(this.site);
      return this.links;
    });
  }

  /** Looks for worktrees and clones that have come or gone, and returns whether any has. */
  findCopies(): boolean {
    const { root, worktrees: known, clones: knownClones = [], newWorktrees: knownNew = [] } = this.site;
    const found = findSite({ cwd: root, files: [join(root, POLICY_NAME)] }).worktrees;
    const worktrees = [...new Set([...known.filter((path) => existsSync(path)), ...found])];
    const clones = listFiles(root, MOST_FILES)
      .files.filter((file) => basename(file) === POLICY_NAME && this.isCloned(file))
      .map((file) => dirname(file));
    const newWorktrees = found.filter((path) => this.isNewWorktree(path));
    this.site = { ...this.site, worktrees, clones, newWorktrees };
    return !Bun.deepEquals([worktrees, clones, newWorktrees], [known, knownClones, knownNew]);
  }

  /** The run can have git list any folder as a worktree, so the folder must be new and name the repository itself. */
  private isNewWorktree(path: string): boolean {
    const found = existsSync(path) ? findRepository(path) : undefined;
    if (!found || found.common !== this.site.repository?.common) return false;
    return (lstatSync(found.top, { throwIfNoEntry: false })?.birthtimeMs ?? 0) > this.launchedMs;
  }

  /** Whether a policy came during the run, in a repository of its own. */
  private isCloned(policy: string): boolean {
    try {
      const [file, git] = [lstatSync(policy), lstatSync(join(dirname(policy), ".git"))];
      return Math.min(file.birthtimeMs, git.birthtimeMs) > this.launchedMs;
    } catch {
      return false;
    }
  }
}
