import { describeOperation, isSameOperation, type RequestedOperation } from "./requested-operation.ts";

/** Beyond this many, the oldest request that nothing waits on gives way. */
const MOST_REQUESTS = 100;

/** A rule that takes approvals, in one layer. */
export interface ApprovalSlot {
  layer: number;
  slot: number;
  rule: string;
}

export interface PendingRequest extends ApprovalSlot {
  /** Never used twice in a run, so that a person approves the very request that they saw. */
  number: number;
  operation: RequestedOperation;
  text: string;
  because?: string;
  timeMs: number;
  /** Wakes each operation that waits for the answer. */
  waiters: Set<() => void>;
  /** A person has refused the same before, so nobody is called for it again. */
  refusedBefore: boolean;
}

/** A request as a person is shown it. */
export type ShownRequest = Pick<PendingRequest, "number" | "rule" | "text" | "because" | "timeMs"> & { waits: boolean };

export const isSameSlot = (a: ApprovalSlot, b: ApprovalSlot): boolean => a.layer === b.layer && a.rule === b.rule;

/** The denials that an approval would lift, and that no person has answered. */
export class PendingRequests {
  private requests: PendingRequest[] = [];
  private refused: PendingRequest[] = [];
  private count = 0;

  constructor(
    private readonly root: string,
    private readonly onNew: (request: PendingRequest) => void,
  ) {}

  /** Oldest first. */
  get all(): readonly PendingRequest[] {
    return this.requests;
  }

  shown(): ShownRequest[] {
    return this.requests.map(({ number, rule, text, because, timeMs, waiters }) => {
      return { number, rule, text, because, timeMs, waits: waiters.size > 0 };
    });
  }

  /** The request that is already there for this operation, or else a new one. */
  open(slot: ApprovalSlot, operation: RequestedOperation, because: string | undefined): PendingRequest {
    const isSame = (each: PendingRequest): boolean =>
      isSameSlot(each, slot) && isSameOperation(each.operation, operation);
    const known = this.requests.find(isSame);
    if (known) return known;
    const facts = { number: ++this.count, text: describeOperation(operation, this.root), because, timeMs: Date.now() };
    const request = {
      ...slot,
      ...facts,
      operation,
      waiters: new Set<() => void>(),
      refusedBefore: this.refused.some(isSame),
    };
    const oldest = this.requests.length >= MOST_REQUESTS && this.requests.find(({ waiters }) => waiters.size === 0);
    if (oldest) this.close(oldest);
    this.requests.push(request);
    if (!request.refusedBefore) this.onNew(request);
    return request;
  }

  close(request: PendingRequest): void {
    this.requests = this.requests.filter((each) => each !== request);
    for (const wake of request.waiters) wake();
  }

  refuse(request: PendingRequest): void {
    this.refused = [...this.refused.slice(-MOST_REQUESTS), request];
    request.refusedBefore = true;
    this.close(request);
  }

  /** Resolves once the request is closed, or after `forMs`. */
  async answerTo(request: PendingRequest, forMs: number): Promise<void> {
    const { promise, resolve } = Promise.withResolvers<void>();
    const timer = setTimeout(resolve, forMs);
    request.waiters.add(resolve);
    await promise;
    request.waiters.delete(resolve);
    clearTimeout(timer);
  }
}
