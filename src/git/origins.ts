/** Tells the commits that a run made from those that existed or came from others. */

import { join } from "node:path";
import type { Bytes } from "../evaluate/operation.ts";
import { ownFoldersOf } from "../project/git.ts";
import { type Commit, listCommits, readCommits } from "./commits.ts";
import { isStored } from "./file-times.ts";
import { readBytes } from "./files.ts";
import type { Git, Oid } from "./git.ts";
import { BRANCHES, type Refs, readStoredRefs } from "./refs.ts";
import type { Work } from "./replay.ts";

export const isId = (value: string | undefined): value is Oid => /^(?!0+$)[0-9a-f]+$/.test(value ?? "");

/** The ids that the latest fetch in a git folder asked for. */
export const fetchedIds = (own: string): Oid[] => readBytes(join(own, "FETCH_HEAD")).match(/^[0-9a-f]{40,64}/gm) ?? [];

/**
 * The supervisor sees every ref that the run changes. So a commit is existing if a ref reached it at the start, a
 * branch or HEAD has held it, a fetch brought it, or a ref reaches it that someone outside the run has set.
 */
export class CommitOrigins {
  /** The run's commits that a branch or HEAD has been allowed to hold. */
  readonly accepted = new Map<Oid, Work>();
  private readonly existing = new Set<Oid>();
  /** What the run committed in other repositories, from where a fetch could bring it. */
  private readonly madeElsewhere = new Set<Oid>();
  /** Who in the run gave a ref its value, by `NAME ID`. By `NAME` alone, if the value could not be seen. */
  private readonly setters = new Map<Bytes, "transport" | "run">();

  constructor(
    private readonly git: Git,
    private readonly startMs: number,
  ) {
    for (const value of this.readRefs().values()) if (isId(value)) this.existing.add(value);
  }

  /** The shared refs, and each worktree's HEAD. */
  private readRefs(): Refs {
    const { common } = this.git;
    const refs = readStoredRefs(common, common);
    for (const own of ownFoldersOf(common).slice(1))
      refs.set(`${own}/HEAD`, readStoredRefs(own, common).get("HEAD") ?? "");
    return refs;
  }

  /** Notes that the run sets a ref which is no branch. A `transport` is a fetch or a push. */
  noteRef(name: Bytes, id: Oid | undefined, setter: "transport" | "run"): void {
    this.setters.set(id ? `${name} ${id}` : name, setter);
  }

  noteMadeElsewhere(id: Oid): void {
    this.madeElsewhere.add(id);
  }

  /** A fetch can also name a commit that lay in the repository already, which proves nothing about its maker. */
  noteFetched(id: Oid, fetchStartMs: number): void {
    if (this.existing.has(id) || this.madeElsewhere.has(id)) return;
    if (isStored(this.git.common, id, "since", fetchStartMs)) this.existing.add(id);
  }

  accept(work: Work): void {
    this.accepted.set(work.commit.id, work);
    this.existing.add(work.commit.id);
  }

  /** Whether a remote-tracking ref says what the remote had, and not what the run wrote there. */
  reflectsRemote(name: Bytes, id: Oid): boolean {
    return !this.setters.has(name) && this.setters.get(`${name} ${id}`) !== "run";
  }

  /** Commits from which every existing commit can be reached. */
  tips(): Oid[] {
    for (const [name, value] of this.readRefs()) {
      const judged = name.startsWith(BRANCHES) || !name.startsWith("refs/");
      const byRun = this.setters.has(name) || this.setters.has(`${name} ${value}`) || this.madeElsewhere.has(value);
      // Dropping a stash brings an older one back, with no new value to be seen.
      if (isId(value) && (judged || (!byRun && name !== "refs/stash"))) this.existing.add(value);
    }
    return [...this.existing];
  }

  /** The run's commits that `tip` reaches and that have not been accepted, parents first. */
  async unjudged(tip: Oid, tips: Oid[]): Promise<Commit[]> {
    if (this.existing.has(tip)) return [];
    const [ids, objects] = await Promise.all([listCommits(this.git, [tip], tips), this.git.read([tip])]);
    if (!objects.has(tip)) throw new Error(`the commit ${tip} is missing`);
    // A commit can be older than the run though no ref reaches it, as after a reset.
    const isOld = ({ id, committedSeconds }: Commit): boolean =>
      committedSeconds * 1000 < this.startMs && isStored(this.git.common, id, "before", this.startMs);
    return (await readCommits(this.git, ids)).filter((commit) => !isOld(commit));
  }

  /** The nearest commits under `id` that hold none of the run's own edits. */
  basesOf(id: Oid): Oid[] {
    const bases = new Map<Oid, Oid[]>();
    const of = (each: Oid): Oid[] => bases.get(each) ?? [each];
    const isBase = (each: Oid): boolean => of(each)[0] === each;
    for (const [own, { commit, clean, original }] of this.accepted) {
      const sources = [...commit.parents, ...(original ? [original.id] : [])];
      if (!clean || !sources.every(isBase)) bases.set(own, [...new Set(commit.parents.toReversed().flatMap(of))]);
    }
    return of(id);
  }
}
