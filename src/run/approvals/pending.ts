import { describeOperation, isSameOperation, type OperationToApprove } from "./operation-to-approve.ts";

/** Beyond this many, the oldest one that nothing waits on gives way. */
const MOST_PENDING = 100;

/** A rule that takes approvals, in one layer. */
export interface ApprovalSlot {
  layer: number;
  slot: number;
  rule: string;
}

export interface PendingApproval extends ApprovalSlot {
  /** Never used twice in a run, so that a person approves the very operation that they saw. */
  number: number;
  operation: OperationToApprove;
  text: string;
  because?: string;
  timeMs: number;
  /** Wakes each operation that waits for the answer. */
  waiters: Set<() => void>;
  /** A person has refused the same before, so they are not alerted to it again. */
  refusedBefore: boolean;
}

/** A pending approval as a person is shown it, under the name "request". */
export type ShownApproval = Pick<PendingApproval, "number" | "rule" | "text" | "because" | "timeMs"> & {
  waits: boolean;
};

export const isSameSlot = (a: ApprovalSlot, b: ApprovalSlot): boolean => a.layer === b.layer && a.rule === b.rule;

/** The denials that an approval would lift, and that no person has answered. */
export class PendingApprovals {
  private unanswered: PendingApproval[] = [];
  private refused: PendingApproval[] = [];
  private count = 0;

  constructor(
    private readonly root: string,
    private readonly onNew: (approval: PendingApproval) => void,
  ) {}

  /** Oldest first. */
  get all(): readonly PendingApproval[] {
    return this.unanswered;
  }

  shown(): ShownApproval[] {
    return this.unanswered.map(({ number, rule, text, because, timeMs, waiters }) => {
      return { number, rule, text, because, timeMs, waits: waiters.size > 0 };
    });
  }

  /** The approval that is already pending for this operation, or else a new one. */
  open(slot: ApprovalSlot, operation: OperationToApprove, because: string | undefined): PendingApproval {
    const isSame = (each: PendingApproval): boolean =>
      isSameSlot(each, slot) && isSameOperation(each.operation, operation);
    const known = this.unanswered.find(isSame);
    if (known) return known;
    const facts = { number: ++this.count, text: describeOperation(operation, this.root), because, timeMs: Date.now() };
    const approval = {
      ...slot,
      ...facts,
      operation,
      waiters: new Set<() => void>(),
      refusedBefore: this.refused.some(isSame),
    };
    const oldest = this.unanswered.length >= MOST_PENDING && this.unanswered.find(({ waiters }) => waiters.size === 0);
    if (oldest) this.close(oldest);
    this.unanswered.push(approval);
    if (!approval.refusedBefore) this.onNew(approval);
    return approval;
  }

  close(approval: PendingApproval): void {
    this.unanswered = this.unanswered.filter((each) => each !== approval);
    for (const wake of approval.waiters) wake();
  }

  refuse(approval: PendingApproval): void {
    this.refused = [...this.refused.slice(-MOST_PENDING), approval];
    approval.refusedBefore = true;
    this.close(approval);
  }

  /** Resolves once the approval is no longer pending, or after `forMs`. */
  async answerTo(approval: PendingApproval, forMs: number): Promise<void> {
    const { promise, resolve } = Promise.withResolvers<void>();
    const timer = setTimeout(resolve, forMs);
    approval.waiters.add(resolve);
    await promise;
    approval.waiters.delete(resolve);
    clearTimeout(timer);
  }
}
