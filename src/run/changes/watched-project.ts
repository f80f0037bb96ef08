import { existsSync, mkdirSync } from "node:fs";
import { join, relative } from "node:path";
import type { SiteRepository } from "../../compile/layer.ts";
import type { Bytes } from "../../evaluate/operation.ts";
import { adoptIgnoreLists } from "../../git/checkout.ts";
import { readConfig } from "../../git/config.ts";
import { Git } from "../../git/git.ts";
import { copyIndex } from "../../git/index-file.ts";
import { CommitOrigins } from "../../git/origins.ts";
import { Passes } from "../../git/passes.ts";
import { remoteKeysOf } from "../../git/remotes.ts";
import { findRepository, topOf } from "../../project/git.ts";

/** A fetch or an allowed push of the run, while it lasts. */
type Transfer =
  | { kind: "fetch"; startMs: number }
  /** `refs` has `NAME ID` for each ref that it was judged to move, unless it was judged to move any. */
  | { kind: "push"; startTime?: number; refs?: Set<Bytes> };

/** One worktree of the project. */
export interface Checkout {
  top: string;
  own: string;
  passes: Passes;
  /** A copy of git's index as it was when first needed, which for the launch's own worktree is before the run began. */
  index(): Promise<string>;
}

/** The supervisor's state for one repository, whose commits, pushes or content some layer judges. */
export class WatchedProject {
  readonly git: Git;
  readonly origins: CommitOrigins;
  /** By pid. */
  readonly transfers = new Map<number, Transfer>();
  /** The git folders of the worktrees in which the run has moved HEAD. */
  readonly visited = new Set<string>();
  readonly launched: Checkout;
  private readonly checkouts = new Map<string, Checkout>();
  private readonly gits = new Map<string, Git>();
  private readonly remoteKeys = new Set<string>();
  private ignoring?: Promise<void>;

  /** `scratch` goes when the run ends, and `store` is kept. No run can write either. */
  constructor(
    readonly repository: SiteRepository,
    readonly scratch: string,
    private readonly store: string,
    startMs: number,
  ) {
    mkdirSync(scratch, { recursive: true, mode: 0o700 });
    this.git = this.gitOf(repository.common);
    this.origins = new CommitOrigins(this.git, startMs);
    this.launched = this.checkout(repository.top, repository.own);
  }

  /** For the objects of this repository or another. */
  gitOf(common: string): Git {
    return this.gits.getOrInsertComputed(common, () => new Git(common, join(this.scratch, `git-${this.gits.size}`)));
  }

  private get exists(): boolean {
    return existsSync(join(this.repository.common, "HEAD"));
  }

  private checkout(top: string, own: string): Checkout {
    return this.checkouts.getOrInsertComputed(top, () => {
      const path = join(this.scratch, `${crypto.randomUUID()}.index`);
      let copied: Promise<unknown> | undefined;
      const index = async (): Promise<string> => {
        this.ignoring ??= this.exists ? adoptIgnoreLists(this.git, this.repository) : undefined;
        copied ??= copyIndex(this.git, own, path);
        await Promise.all([copied, this.ignoring]);
        return path;
      };
      return { top, own, index, passes: new Passes(this.git, top, this.store) };
    });
  }

  /** The worktree whose git folder this is, or else the launch's. */
  checkoutOf(own: string | undefined): Checkout {
    const top = own === undefined || own === this.repository.own ? undefined : topOf(own, this.repository.common);
    return own && top ? this.checkout(top, own) : this.launched;
  }

  /** The worktree that a folder lies in. */
  checkoutAround(folder: string): Checkout | undefined {
    const found = findRepository(folder);
    if (found?.common === this.repository.common) return this.checkout(found.top, found.own);
    return this.exists || relative(this.launched.top, folder).startsWith("..") ? undefined : this.launched;
  }

  /** Every remote that the project has had since the launch, so that removing one hides nothing. */
  async remotes(): Promise<Set<string>> {
    const { own, top } = this.repository;
    if (this.exists) for (const key of remoteKeysOf(await readConfig(own), top)) this.remoteKeys.add(key);
    return this.remoteKeys;
  }
}
