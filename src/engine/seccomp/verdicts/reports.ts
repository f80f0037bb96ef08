import type { Monitor, Verdict } from "../../../evaluate/monitor.ts";
import type { Attempt, Bytes } from "../../../evaluate/operation.ts";
import type { Snapshot } from "../../../evaluate/snapshot.ts";
import type { Actor, EngineEvents } from "../../engine.ts";
import type { Guarded } from "../failure.ts";
import { DENIED } from "../notify/call.ts";
import { actorOf, type Tracee } from "../process/tracee.ts";

/** How many unused requests of one process are kept. Most only ask, and are never used for a change. */
const REQUESTS_REMEMBERED = 256;

/** Tells the launcher what the run's processes did and asked for. */
export class Reports {
  private requestCount = 0;

  constructor(
    private readonly monitor: Monitor,
    private readonly events: Pick<EngineEvents, "onReport" | "onRequest">,
  ) {}

  /** Reports the rules that fired, if any did. */
  tell(tracee: Tracee, verdict: Verdict, snapshot?: Snapshot, kills = verdict.kills): void {
    const { firings } = verdict;
    if (!firings.length) return;
    snapshot ??= this.monitor.snapshot(tracee.state, verdict);
    this.events.onReport({ kind: "rules", actor: actorOf(tracee), firings, snapshot, kills });
  }

  /** Reports what `actplane-self` stopped, and returns the result for the call. */
  guard(tracee: Tracee, { op, target }: Guarded): number {
    this.events.onReport({ kind: "guard", actor: actorOf(tracee), op, target });
    return DENIED;
  }

  /** Passes a request to the launcher, which has the process's authority for one change. */
  request(tracee: Tracee, fd: number): number {
    const id = ++this.requestCount;
    tracee.requests.add(id);
    for (const old of tracee.requests) if (tracee.requests.size > REQUESTS_REMEMBERED) tracee.requests.delete(old);
    this.events.onRequest({ id, actor: actorOf(tracee), fd });
    return 0;
  }

  /** Reports a call that was denied because it could not be judged. */
  fault(actor: Actor, op: Attempt, target: Bytes, cause: string): void {
    this.events.onReport({ kind: "fault", actor, op, target, cause });
  }
}
