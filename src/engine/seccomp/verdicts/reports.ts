import type { Monitor, Verdict } from "../../../evaluate/monitor.ts";
import type { Ask, Attempt, Bytes } from "../../../evaluate/operation.ts";
import type { Snapshot } from "../../../evaluate/snapshot.ts";
import type { Actor } from "../../engine.ts";
import type { LauncherLink } from "../../launcher-link.ts";
import type { EngineEvent, TraceEvent } from "../../protocol.ts";
import type { Guarded } from "../failure.ts";
import { DENIED } from "../notify/call.ts";
import { actorOf, type Tracee } from "../process/tracee.ts";
import type { Tracing } from "../process/tracing.ts";

/** How many unused control calls of one process are kept. Most only ask, and are never used for a change. */
const CONTROL_IDS_REMEMBERED = 256;
const TARGETS_REMEMBERED = 4096;

/** Tells the launcher what the run's processes did and asked for. */
export class Reports {
  /** Something has been told that the launcher may not yet have dealt with. */
  undelivered = false;
  readonly tracer: Tracing = {
    follow: (tid) => this.raise("onTrace", "follow", tid, 0),
    release: (tid) => this.raise("onTrace", "release", tid, 0),
    letInterrupt: (tid, call) => this.raise("onTrace", "letInterrupt", tid, call),
  };
  private lastControlId = 0;
  private readonly observed = new Set<Bytes>();

  constructor(
    private readonly monitor: Monitor,
    readonly launcher: LauncherLink,
  ) {}

  /** Reports the rules that fired, if any did. */
  tell(tracee: Tracee, verdict: Verdict, snapshot?: Snapshot, kills = verdict.kills): void {
    const { firings } = verdict;
    if (!firings.length) return;
    snapshot ??= this.monitor.snapshot(tracee.state, verdict);
    this.raise("onReport", { kind: "rules", actor: actorOf(tracee), firings, snapshot, kills });
    // The reason is written to the process's own stderr, which must still be there.
    if (kills || verdict.kills) this.launcher.waitForDelivery();
  }

  /** Tells the launcher of an operation or of a command's end, and waits for nothing. */
  observe(tracee: Tracee, asks: Ask[], status?: number): void {
    this.launcher.tell("onObserved", { actor: actorOf(tracee), asks, status });
    this.launcher.afterDelivery(() => {});
  }

  /** The same, unless it has lately been told of these targets. */
  observeOnce(tracee: Tracee, asks: Ask[]): void {
    if (asks.every(({ target }) => this.observed.has(target))) return;
    if (this.observed.size >= TARGETS_REMEMBERED) this.observed.clear();
    for (const { target } of asks) this.observed.add(target);
    this.observe(tracee, asks);
  }

  /** Reports what `actplane-self` stopped, and returns the result for the call. */
  guard(tracee: Tracee, { op, target }: Guarded): number {
    this.raise("onReport", { kind: "guard", actor: actorOf(tracee), op, target });
    return DENIED;
  }

  /** Passes a control call to the launcher, which then has the process's authority for one change. */
  openControl(tracee: Tracee, fd: number): number {
    const id = ++this.lastControlId;
    tracee.controlIds.add(id);
    for (const old of tracee.controlIds)
      if (tracee.controlIds.size > CONTROL_IDS_REMEMBERED) tracee.controlIds.delete(old);
    this.raise("onRequest", { id, actor: actorOf(tracee), fd });
    return 0;
  }

  /** Reports a call that was denied because it could not be judged. */
  fault(actor: Actor, op: Attempt, target: Bytes, cause: string): void {
    this.raise("onReport", { kind: "fault", actor, op, target, cause });
  }

  /** Sends what has been told, and calls `then` once the launcher has dealt with it. */
  afterDelivery(then: () => void): void {
    this.undelivered = false;
    this.launcher.afterDelivery(then);
  }

  /** For a rule that a change of layers makes fire. The launcher can word the reason only once the change has returned. */
  tellAfterChange(tracee: Tracee, verdict: Verdict, snapshot: Snapshot): void {
    this.launcher.afterAnswer(() => {
      this.tell(tracee, verdict, snapshot, false);
      this.afterDelivery(() => {});
    });
  }

  private raise(...event: EngineEvent | TraceEvent): void {
    this.undelivered = true;
    this.launcher.tell(...event);
  }
}
