/**
 * Sees to it that a one-time approval goes to what the person approved. An engine only counts a rule's unused approvals,
 * as *tokens*, and would spend one on any operation. So it asks here first: see src/compile/approvals.ts.
 */

import type { Layer } from "../../compile/layer.ts";
import { approvalSlotOf, type CompiledClause } from "../../compile/layer.ts";
import { MARK } from "../../compile/layout.ts";
import type { Actor, Engine, Question } from "../../engine/engine.ts";
import type { Bytes, Firing } from "../../evaluate/operation.ts";
import type { Snapshot } from "../../evaluate/snapshot.ts";
import { layerStateIn } from "../../evaluate/snapshot.ts";
import { hasBit } from "../../evaluate/state.ts";
import type { Log } from "../../feedback/log.ts";
import { writeToCall } from "../../feedback/output.ts";
import { survey } from "../../policy/survey.ts";
import { readChildren, readStat } from "../../system/proc.ts";
import { ancestry } from "../../system/process-tree.ts";
import { clock, escapeLine } from "../../text/display.ts";
import type { DomainTree } from "../domain-tree.ts";
import { alertPerson } from "./alert.ts";
import {
  commandKey,
  isSameObject,
  isSameOperation,
  type OperationToApprove,
  operationToApprove,
} from "./operation-to-approve.ts";
import { type ApprovalSlot, isSameSlot, type PendingApproval, PendingApprovals } from "./pending.ts";

/** An approval that has not been used. Without an operation, it is for whatever needs it next. */
interface Grant extends ApprovalSlot {
  operation?: OperationToApprove;
}

/** A process that has used an approval. It and its descendants are approved: for `only` that file or host, if set. */
interface Holder extends ApprovalSlot {
  pid: number;
  startTime: number | undefined;
  /** The children that it already had, which are not approved. */
  earlier: number[];
  only?: OperationToApprove;
}

/** A denial that an approval would lift. */
interface ApprovableDenial extends ApprovalSlot {
  firing: Firing;
  operation: OperationToApprove;
  because?: string;
}

interface Parts {
  engine: Engine;
  tree: DomainTree;
  log: Log;
  root: string;
  /** How long an operation waits for a person's answer. */
  waitMs: number;
}

const isAlive = ({ pid, startTime }: Pick<Holder, "pid" | "startTime">): boolean =>
  startTime !== undefined && readStat(pid)?.startTime === startTime;

const hasTerm = ({ rule, clause }: CompiledClause, kind: "approved" | "label"): boolean =>
  survey({ rules: [{ ...rule, clauses: [clause] }] }).terms.some((term) => term.kind === kind);

export class Approvals {
  readonly pending: PendingApprovals;
  private grants: Grant[] = [];
  private holders: Holder[] = [];
  /** The rules for which a process has been approved for one file or host only. */
  private readonly narrowed = new Set<string>();
  private readonly until = new Map<string, number>();

  constructor(private readonly parts: Parts) {
    this.pending = new PendingApprovals(parts.root, alertPerson);
  }

  unused(layer: number, rule: string): number {
    return this.grants.filter((grant) => grant.layer === layer && grant.rule === rule).length;
  }

  /** Opens a pending approval for each denial by a clause that tests `approved`. */
  noteDenials(actor: Actor, firings: Firing[]): void {
    for (const firing of firings) {
      const need = firing.denies ? this.approvableDenialOf(actor, firing) : undefined;
      if (need && !this.isApprovedForNow(need)) this.pending.open(need, need.operation, need.because);
    }
  }

  async grantPending(approval: PendingApproval): Promise<void> {
    const { layer, slot, rule, operation, text } = approval;
    // A waiting operation is let through by its answer. A token would be left over, and an open socket could spend it.
    if (approval.waiters.size === 0) await this.parts.engine.approve(layer, slot, { once: true });
    this.grants.push({ layer, slot, rule, operation });
    this.parts.log.write({ type: "approval", rule, what: text });
    this.pending.close(approval);
  }

  refuse(approval: PendingApproval): void {
    this.parts.log.write({ type: "decline", rule: approval.rule, what: approval.text });
    this.pending.refuse(approval);
  }

  /** Approves the rules once, for whatever needs them next, or with `forMs` for everything during that time. */
  async grantRule(slots: ApprovalSlot[], forMs?: number): Promise<void> {
    for (const slot of slots) {
      await this.parts.engine.approve(slot.layer, slot.slot, forMs === undefined ? { once: true } : { forMs });
      if (forMs === undefined) this.grants.push(slot);
      else this.until.set(`${slot.layer} ${slot.rule}`, Date.now() + forMs);
      for (const approval of this.pending.all) if (isSameSlot(approval, slot)) this.pending.close(approval);
    }
  }

  /** Whether an approval that is not yet used would go to this command. */
  wouldGrant({ layer, clause, target }: Firing, cwd: Bytes): boolean {
    const rule = this.parts.tree.layer(layer)?.clauses[clause]?.rule.name;
    const grants = this.grants.filter((grant) => grant.layer === layer && grant.rule === rule);
    return grants.some(({ operation }) => !operation || operation.command?.key === commandKey(cwd, target));
  }

  /**
   * Removes the firings that an approval lifts, and returns the rest. Approvals are used up only if none of those
   * denies.
   */
  async settle(
    { actor, snapshot }: Pick<Question, "actor" | "snapshot">,
    firings: Firing[],
    { mayWait = true } = {},
  ): Promise<Firing[]> {
    const needs = firings.flatMap(
      (firing) => (firing.denies && firing.approvable && this.approvableDenialOf(actor, firing)) || [],
    );
    const rest = firings.filter((firing) => !needs.some((need) => need.firing === firing));
    const self = { pid: actor.pid, startTime: readStat(actor.pid)?.startTime };
    const uncovered = (): ApprovableDenial[] =>
      needs.filter((need) => !this.isApprovedForNow(need) && !this.isCovered(actor, snapshot, need));
    const unmet = (): ApprovableDenial[] => uncovered().filter((need) => !this.grantFor(need));
    if (mayWait && !rest.some(({ denies }) => denies)) await this.wait(actor, unmet);
    const standing = [...rest, ...(isAlive(self) ? unmet() : needs).map(({ firing }) => firing)];
    if (standing.some(({ denies }) => denies)) return standing;
    for (const need of uncovered()) if (!this.isCovered(actor, snapshot, need)) this.use(need, self, actor);
    for (const need of needs) await this.refillTokens(need, snapshot);
    return standing;
  }

  private approvableDenialOf(actor: Actor, firing: Firing): ApprovableDenial | undefined {
    const layer = this.parts.tree.layer(firing.layer);
    const compiled = layer?.clauses[firing.clause];
    if (!layer || !compiled) return undefined;
    const { rule } = compiled;
    const slot = approvalSlotOf(layer, rule.name);
    if (slot < 0 || !hasTerm(compiled, "approved")) return undefined;
    const operation = operationToApprove(actor, firing, this.parts.root);
    return { layer: firing.layer, slot, rule: rule.name, because: rule.because, firing, operation };
  }

  private isApprovedForNow({ layer, rule }: ApprovalSlot): boolean {
    return (this.until.get(`${layer} ${rule}`) ?? 0) > Date.now();
  }

  private isCovered({ pid }: Actor, snapshot: Snapshot, need: ApprovableDenial): boolean {
    const ancestors = this.holders.length ? ancestry(pid, process.pid).map((each) => each.pid) : [];
    const above = this.holders.filter(
      (each) =>
        isSameSlot(each, need) &&
        ancestors.includes(each.pid) &&
        !each.earlier.some((child) => ancestors.includes(child)) &&
        isAlive(each),
    );
    if (above.some(({ only }) => !only || isSameObject(only, need.operation))) return true;
    // The engine's mark stays on descendants after the holder has ended. It names no file or host, so it counts only
    // while every approval of the rule has been for a whole process.
    const marks = layerStateIn(snapshot, need.layer)?.marks ?? [];
    return (
      hasBit(Uint32Array.from(marks), MARK.approved, need.slot) && !this.narrowed.has(`${need.layer} ${need.rule}`)
    );
  }

  private grantFor(need: ApprovableDenial): Grant | undefined {
    const grants = this.grants.filter((grant) => isSameSlot(grant, need));
    return (
      grants.find(({ operation }) => operation && isSameOperation(operation, need.operation)) ??
      grants.find(({ operation }) => !operation)
    );
  }

  private use(need: ApprovableDenial, self: Pick<Holder, "pid" | "startTime">, actor: Actor): void {
    const { layer, slot, rule, operation } = need;
    const grant = this.grantFor(need);
    const isAgent = actor.harness && this.parts.tree.root.agent !== undefined && operation.object !== undefined;
    const isWhole = grant?.operation
      ? operation.command !== undefined && grant.operation.command?.key === operation.command.key
      : !isAgent;
    this.grants = this.grants.filter((each) => each !== grant);
    this.holders = [
      ...this.holders.filter(isAlive),
      { layer, slot, rule, ...self, earlier: readChildren(self.pid), only: isWhole ? undefined : operation },
    ];
    if (!isWhole) this.narrowed.add(`${layer} ${rule}`);
  }

  /** The engine may now spend a token. It needs one for each grant that is left, and for what follows this operation. */
  private async refillTokens(
    { layer, slot, rule, operation, firing }: ApprovableDenial,
    snapshot: Snapshot,
  ): Promise<void> {
    const tokens = layerStateIn(snapshot, layer)?.approvals[slot]?.tokens ?? 0;
    const follows = this.parts.waitMs ? firing.op === "connect" && this.testsLabels(firing) : operation.isDraft;
    if (this.unused(layer, rule) + Number(follows) > Math.max(tokens - 1, 0))
      await this.parts.engine.approve(layer, slot, { once: true });
  }

  /** A clause that tests a label is judged again at each send, where the engine cannot ask and so needs a token. */
  private testsLabels({ layer, clause }: Firing): boolean {
    const compiled = this.parts.tree.layer(layer)?.clauses[clause];
    return compiled !== undefined && hasTerm(compiled, "label");
  }

  private async wait(actor: Actor, unmet: () => ApprovableDenial[]): Promise<void> {
    const deadlineMs = Date.now() + this.parts.waitMs;
    const say = (text: string): boolean =>
      !this.parts.tree.agentOf(actor.domain)?.owns(actor) &&
      writeToCall(actor.pid, () => `actplane: ${escapeLine(text)}\n`);
    for (let [need] = unmet(); need && Date.now() < deadlineMs; [need] = unmet()) {
      const approval = this.pending.open(need, need.operation, need.because);
      if (!approval.refusedBefore) {
        const how = `a person to run \`actplane approve ${approval.number}\``;
        if (approval.waiters.size === 0) say(`waiting until ${clock(deadlineMs)} for ${how} (rule ${need.rule})`);
        await this.pending.answerTo(approval, Math.min(deadlineMs - Date.now(), 2 ** 31 - 1));
      }
      if (approval.refusedBefore) return void say(`a person has refused ${approval.text}. Do not ask again.`);
    }
  }
}

/** For wording a denial: any unused approvals were given for other operations, so the reason must not cite them. */
export const withoutTokens = (snapshot: Snapshot): Snapshot => ({
  ...snapshot,
  layers: snapshot.layers.map((layer) => ({
    ...layer,
    marks: [...layer.marks].fill(0, MARK.approved, MARK.fresh),
    approvals: Object.fromEntries(
      Object.entries(layer.approvals).map(([slot, each]) => [slot, { ...each, tokens: 0 }]),
    ),
  })),
});

/** What fires for an ask of the topic `approval`, unless an approval lifts it. */
export function approvalFiring(layer: Layer, clause: number, { op, target }: Pick<Firing, "op" | "target">): Firing {
  const effect = layer.clauses[clause]?.effect ?? "block";
  return { layer: layer.id, clause, effect, denies: true, op, target, approvable: true };
}
