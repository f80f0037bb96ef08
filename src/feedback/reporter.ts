import { type Actor, type Report, ROOT_DOMAIN } from "../engine/engine.ts";
import { type Attempt, type Bytes, type Firing, fromBytes } from "../evaluate/operation.ts";
import { processGroupOf, sessionOf } from "../system/process-control.ts";
import { killDescendants } from "../system/process-tree.ts";
import { escapeLine, plural } from "../text/display.ts";
import type { Log, RecordOf, Violation } from "./log.ts";
import { capturedCall, type Wording, writeShared, writeToCall } from "./output.ts";
import { formatReason, identityOf, type Reason, type WordingContext, wordReport } from "./reason.ts";
import { Tally } from "./tally.ts";

/** The rules and tool calls whose repeats are remembered. */
const REMEMBERED = 4096;
/** A shell that lives for the whole run is one session, so after this long a rule's reason is shown again. */
const SILENCE_MS = 30_000;
/** Records of one rule in one tool call. Each further record stands for this many. */
const LOGGED_SINGLY = 10_000;

interface Repeats {
  count: number;
  lastMs: number;
  /** The latest violation that has no record yet. */
  unlogged?: Violation & { count: number };
}

/** A reason in its final words, with the operation that it is about. */
export interface WordedReason {
  actor: Actor;
  op: Attempt;
  target: Bytes;
  rule: string;
  text: string;
  denied: boolean;
}

/** A known agent, whose hooks carry reasons to its model. */
export interface ReasonReceiver {
  /** Whether this is the agent or one of its helpers, whose output is the terminal that it draws on. */
  owns(actor: Actor): boolean;
  /** Whether the agent writes this path unasked, and can do without. Its denial is not worth telling. */
  triesUnasked(actor: Actor, path: Bytes): boolean;
  /** Called while the actor still waits for its verdict, so that its session leader is there to be looked at. */
  receive(reason: WordedReason): void;
}

interface Listeners {
  /** The known agent that takes a domain's reasons. With one, nothing is printed into the terminal that it draws on. */
  agentOf?: (domain: number) => ReasonReceiver | undefined;
  /** Called while the actor still waits for its verdict. */
  firings?: (actor: Actor, firings: Firing[]) => void;
  record?: (record: RecordOf<"violation">) => void;
}

/** What a later reason must share to be a repeat. A commit or push that was mended can fail for another cause. */
const repeatKeyOf = (reason: Reason): string =>
  `${identityOf(reason)} ${reason.op === "commit" || reason.op === "push" ? reason.why : ""}`;

/** Takes the engine's reports to the tool call that caused them, and to the log. */
export class Reporter {
  readonly tally = new Tally();
  /** By child domain, until it is left. */
  readonly tallies = new Map<number, Tally>();
  readonly listeners: Listeners = {};
  /** The latest violation, which `why` shows. */
  last?: RecordOf<"violation">;
  lost = 0;
  private readonly repeats = new Map<string, Repeats>();
  private readonly session = sessionOf(0);

  constructor(
    private readonly log: Log,
    private readonly context: WordingContext,
  ) {}

  report(report: Report): void {
    try {
      if (report.kind === "rules") this.listeners.firings?.(report.actor, report.firings);
      for (const reason of this.word(report)) this.speak(reason, report.actor);
    } finally {
      if (report.kind === "rules" && report.kills) killDescendants(report.actor.pid);
    }
  }

  word(report: Report): Reason[] {
    return wordReport(report, this.context);
  }

  /** Logs and counts a reason that reaches its reader in some other way. Returns how often its call has now had it. */
  record(reason: Reason, actor: Actor): number {
    const { rule, effect, denied, op, shownTarget: target, allow } = reason;
    const { pid, domain } = actor;
    const program = fromBytes(actor.program);
    const violation = { rule, effect, denied, op, target, pid, program, domain, reason: formatReason(reason), allow };
    const repeats = this.repeat(`${this.callOf(actor)} ${repeatKeyOf(reason)} ${effect}`);
    this.tally.add(reason);
    this.tallies.get(domain)?.add(reason);
    if (repeats.count <= LOGGED_SINGLY) this.write(violation);
    else repeats.unlogged = { ...violation, count: (repeats.unlogged?.count ?? 0) + 1 };
    if (repeats.unlogged?.count === LOGGED_SINGLY) this.flush(repeats);
    return repeats.count;
  }

  lose(count: number): void {
    if (this.lost === 0)
      this.warn(`${plural(count, "report")} came too fast to keep. The operations were still judged.`);
    this.lost += count;
    this.log.write({ type: "lost", count });
  }

  /** Tells the person now, unless an agent is drawing on the terminal. The closing summary says it either way. */
  warn(text: string): void {
    if (!this.listeners.agentOf?.(ROOT_DOMAIN)) writeShared(2, () => `actplane: ${escapeLine(text)}\n`);
  }

  close(): void {
    for (const repeats of this.repeats.values()) this.flush(repeats);
  }

  private speak(reason: Reason, actor: Actor): void {
    if (reason.denied && this.listeners.agentOf?.(actor.domain)?.triesUnasked(actor, reason.target)) return;
    const count = this.record(reason, actor);
    const ownSession = actor.session === this.session;
    const agent = this.listeners.agentOf?.(actor.domain);
    agent?.receive({ ...reason, actor, text: formatReason(reason) });
    const wording: Wording = (terminal) => `${formatReason(reason, terminal && !process.env.NO_COLOR)}\n`;
    const captured = ownSession && !agent ? capturedCall(actor.pid) : undefined;
    if (captured && this.repeat(`captured ${captured} ${repeatKeyOf(reason)}`).count === 1)
      writeToCall(captured, wording);
    if (count > 1) return;
    const delivered = !ownSession && !agent?.owns(actor) && writeToCall(actor.session, wording);
    if (!delivered && !agent) writeShared(2, wording);
  }

  /** A tool call is a session. In the launcher's own, each job of an interactive shell counts as one. */
  private callOf({ pid, session }: Actor): number {
    const group = session === this.session ? processGroupOf(pid) : -1;
    return group > 0 ? group : session;
  }

  private repeat(key: string): Repeats {
    const now = performance.now();
    let repeats = this.repeats.get(key);
    if (repeats && now - repeats.lastMs > SILENCE_MS) {
      this.flush(repeats);
      repeats = undefined;
    }
    repeats ??= { count: 0, lastMs: now };
    repeats.count++;
    repeats.lastMs = now;
    // A map keeps the order of insertion, so its first entry is the one that has been silent for longest.
    this.repeats.delete(key);
    this.repeats.set(key, repeats);
    for (const [oldest, forgotten] of this.repeats) {
      if (this.repeats.size <= REMEMBERED) break;
      this.flush(forgotten);
      this.repeats.delete(oldest);
    }
    return repeats;
  }

  private flush(repeats: Repeats): void {
    if (repeats.unlogged) this.write(repeats.unlogged);
    repeats.unlogged = undefined;
  }

  private write(violation: Violation): void {
    this.last = this.log.write({ type: "violation", ...violation });
    this.listeners.record?.(this.last);
  }
}
