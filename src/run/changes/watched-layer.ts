import { join } from "node:path";
import type { Layer, Site, SiteRepository } from "../../compile/layer.ts";
import { type Bytes, toBytes } from "../../evaluate/operation.ts";
import type { Check } from "../../git/passes.ts";
import { changeClausesOf, changeTermsOf } from "../../policy/change-terms.ts";
import { type Passed, type Patterns, WHOLE_PROJECT } from "../../policy/policy.ts";
import { withoutSpans } from "../../policy/survey.ts";
import { secretsIn } from "../../project/secrets.ts";
import type { Baseline } from "./baseline.ts";
import type { WatchedProject } from "./watched-project.ts";

/** A command that `passed` names, from its start. */
export interface CheckRun {
  startMs: number;
  /** The top level of the worktree that it ran in. */
  top?: string;
  /** The command as it was run. */
  target: Bytes;
  /** Why it does not count as a pass. */
  flaw?: string;
}

/** A layer with clauses on changes, and what judging them needs. */
export class WatchedLayer {
  /** By pid and check. */
  readonly running = new Map<string, CheckRun>();
  /** By check, the latest attempt, if it did not pass. */
  readonly failed = new Map<string, CheckRun>();
  baseline?: Baseline;
  private readonly matchers = new Map<string, (path: Bytes) => boolean>();

  /** `fromInside`: the run itself supplied the layer, so its passes do not count for a person's layers. */
  constructor(
    public layer: Layer,
    readonly site: Site & { repository: SiteRepository },
    readonly project: WatchedProject,
    private readonly fromInside: boolean,
  ) {}

  /** Notes how things stand, before the run can change them. */
  async prepare(): Promise<void> {
    const { project } = this;
    const clauses = changeClausesOf(this.layer.policy);
    // The run may move or empty a `.env` before it commits what was in it.
    if (clauses.flatMap(changeTermsOf).some((term) => term.kind === "adds" && !term.regex)) secretsIn(this.site.root);
    const atFinish = clauses.filter(({ event }) => event.op === "finish").flatMap(changeTermsOf);
    const compared = atFinish.filter((term) => term.kind === "changes" || term.kind === "adds");
    const needsIndex = compared.length > 0 || clauses.flatMap(changeTermsOf).some(({ kind }) => kind === "passed");
    const pushes = clauses.some(({ event }) => event.op === "push");
    await Promise.all([needsIndex && project.launched.index(), pushes && project.remotes()]);
    if (compared.length === 0 || this.baseline) return;
    const { Baseline } = await import("./baseline.ts");
    const anyOf = (terms: typeof compared) => (path: Bytes) => terms.some(({ files }) => this.matcher(files)(path));
    const withLines = compared.filter(({ kind }) => kind === "adds");
    this.baseline = await Baseline.take(project, anyOf(compared), anyOf(withLines), join(project.scratch, "before"));
  }

  /** Tests a path from the top level of any worktree. */
  matcher(files: Patterns = WHOLE_PROJECT): (path: Bytes) => boolean {
    return this.matchers.getOrInsertComputed(withoutSpans(files), () => {
      // Loaded late, since it imports the compiler, which most launches do not need.
      const { fileMatcher } =
        require("../../evaluate/file-matcher.ts") as typeof import("../../evaluate/file-matcher.ts");
      const [matches, top] = [fileMatcher(files, this.site), toBytes(this.site.repository.top)];
      return (path) => matches(path ? `${top}/${path}` : top);
    });
  }

  /** The key includes the trusted programs and the watched files, so a pass under other ones does not count. */
  checkOf(term: Passed): Check {
    const trusted = this.layer.policy.trusts.filter(({ kind }) => kind === "exec");
    const root = this.site.root.slice(this.site.repository.top.length);
    const key = withoutSpans([term.command, term.files, root, trusted, this.fromInside]);
    return { key, wanted: this.matcher(term.files) };
  }
}
