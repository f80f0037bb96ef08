import { existsSync } from "node:fs";
import { type Capture, capture, lookAheadIn, subjectAt } from "../checkpoints/capture.ts";
import { LIMITS, mebibytes } from "../checkpoints/limits.ts";
import { OMISSIONS, type Omitted } from "../checkpoints/listing.ts";
import type { LookAhead } from "../checkpoints/look-ahead.ts";
import { type Checkpoint, type Occasion, Store, type Subject } from "../checkpoints/store.ts";
import type { Changes } from "../checkpoints/summary.ts";
import { fromBytes } from "../evaluate/operation.ts";
import type { Log } from "../feedback/log.ts";
import { causeOf } from "../project/files.ts";
import { plural } from "../text/display.ts";

const PRUNE_EVERY_MS = 86_400_000;
const NAMES_TOLD = 5;

/**
 * Takes a run's checkpoints. The rules hold without them, so a failure stops nothing: it is logged, and told to the
 * person at the launch or the end.
 */
export class Checkpointer {
  readonly storePath: string;
  private readonly subject: Subject;
  private store?: Store;
  private first?: Checkpoint;
  private latest?: Checkpoint;
  private captured?: Capture;
  private headStart?: LookAhead;
  private isUnchanged = false;
  private queue = Promise.resolve();
  private readonly untold: string[] = [];
  /** Keeps each warning from being repeated. A path that checkpoints leave out is here with a `/` in front. */
  private readonly known = new Set<string>();

  /** `folder` holds the stores of all projects. `ownPaths` are actplane's, which no checkpoint has. */
  constructor(
    private readonly parts: { run: string; root: string; folder: string; ownPaths: string[]; log: () => Log },
  ) {
    this.subject = subjectAt(parts.root, parts.ownPaths);
    this.storePath = Store.pathOf(parts.folder, this.subject.top);
  }

  /** The number of the launch's checkpoint. */
  get firstNumber(): number | undefined {
    return this.first?.number;
  }

  /** What the person has not been told yet. */
  takeWarnings(): string[] {
    return this.untold.splice(0);
  }

  /** The content with this id, if some checkpoint of the project stored it because git did not have it. */
  contentOf(id: string): Buffer | undefined {
    return this.store?.get(id);
  }

  /** Has other threads begin on the launch's checkpoint, while this one compiles the policy. */
  beginEarly(): void {
    if (!existsSync(this.storePath)) return;
    try {
      this.store = new Store(this.storePath);
      this.headStart = lookAheadIn(this.store, this.subject);
    } catch (error) {
      this.fail(error);
    }
  }

  /** Never rejects. */
  take(occasion: Occasion, command?: string): Promise<void> {
    this.queue = this.queue.then(() => this.record(occasion, command)).catch((error) => this.fail(error));
    return this.queue;
  }

  /** The run has ended and is known to have changed nothing, so its last checkpoint needs no scan. */
  noteUnchanged(): void {
    this.isUnchanged = true;
  }

  /** Takes the last checkpoint, once no process is left, and returns what the run changed. */
  async end(): Promise<Changes | undefined> {
    await this.take("end");
    const { store, first, latest } = this;
    if (!store || !first || latest?.occasion !== "end" || isSameState(first, latest)) return undefined;
    try {
      const { summariseChanges } = await import("../checkpoints/summary.ts");
      return await summariseChanges(store, first, latest);
    } catch (error) {
      this.warn(`cannot list what the run changed: ${causeOf(error)}`);
      return undefined;
    }
  }

  private async record(occasion: Occasion, command?: string): Promise<void> {
    const { subject, parts, headStart } = this;
    this.headStart = undefined;
    this.store ??= new Store(this.storePath);
    // Another run may have pruned this one's checkpoints, and their listings with them.
    const isKnown = this.isUnchanged && this.store.checkpoints(parts.run).length > 0;
    if (!this.captured || !isKnown) this.captured = await capture(this.store, subject, occasion === "end", headStart);
    const { omitted, keepsObjects, ...state } = this.captured;
    const checkpoint = { ...state, run: parts.run, subject, occasion, command, timeMs: Date.now() };
    if (occasion !== "end" && this.latest && isSameState(this.latest, checkpoint)) return;
    this.latest = this.store.record(checkpoint);
    this.first ??= this.latest;
    if (!keepsObjects) {
      const limit = mebibytes(LIMITS.copiedObjectBytes);
      this.warn(
        `git's objects cannot be hard-linked and are over ${limit}, so checkpoints rely on the repository's own`,
      );
    }
    this.warnOfOmitted(omitted);
    if (occasion === "turn" || occasion === "command")
      parts.log().write({ type: "checkpoint", number: this.latest.number, occasion, command });
    if (occasion !== "launch") await this.pruneIfDue(this.store, this.latest);
  }

  private warnOfOmitted(omitted: Omitted[]): void {
    const fresh = omitted.filter(({ path }) => !this.known.has(`/${path}`));
    for (const { path } of fresh) this.known.add(`/${path}`);
    const named = fresh.slice(0, NAMES_TOLD).map(({ path, omission }) => `${fromBytes(path)} (${OMISSIONS[omission]})`);
    const rest = fresh.length > NAMES_TOLD ? ` and ${plural(fresh.length - NAMES_TOLD, "other")}` : "";
    if (named.length) this.warn(`checkpoints leave out ${named.join(", ")}${rest}`);
  }

  private async pruneIfDue(store: Store, latest: Checkpoint): Promise<void> {
    const prunedMs = store.note<number>("pruned");
    const due = latest.occasion === "end" && latest.timeMs > (prunedMs ?? Number.POSITIVE_INFINITY) + PRUNE_EVERY_MS;
    if (due || prunedMs === undefined) store.setNote("pruned", latest.timeMs);
    if (!due && store.bytes <= LIMITS.storeBytes) return;
    const dropped = await (await import("../checkpoints/prune.ts")).prune(store, latest);
    if (dropped && !due)
      this.warn(`the oldest checkpoints were dropped, to stay within ${mebibytes(LIMITS.storeBytes)}`);
  }

  private fail(error: unknown): void {
    this.warn(`cannot take a checkpoint in ${this.storePath}: ${causeOf(error)}`);
  }

  private warn(text: string): void {
    if (this.known.has(text)) return;
    this.known.add(text);
    this.untold.push(text);
  }
}

const isSameState = (a: Omit<Checkpoint, "number">, b: Omit<Checkpoint, "number">): boolean =>
  a.files === b.files &&
  (["refs", "files", "shared"] as const).every((part) => a.repository?.[part] === b.repository?.[part]);
