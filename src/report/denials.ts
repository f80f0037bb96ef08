/** A run's distinct denials, what became of each, and the policy lines that would allow them. */

import type { Changes } from "../checkpoints/summary.ts";
import { toBytes } from "../evaluate/operation.ts";
import type { Allowance } from "../feedback/allowance.ts";
import type { RecordOf } from "../feedback/log.ts";
import { attemptPhrase, commandText, hostOf } from "../feedback/phrases.ts";
import type { Effect } from "../policy/policy.ts";

const MOST_DISTINCT = 10_000;
const MOST_PATTERNS = 200;

export interface Denial {
  rule: string;
  effect: Effect;
  /** False for `notify` and under `--audit`. */
  denied: boolean;
  op: string;
  target: string;
  /** The operation in words. */
  what: string;
  count: number;
  first: string;
  last: string;
  /** What came after it was first denied. `unknown` is for an operation whose success is not recorded. */
  outcome?: "approved" | "succeeded" | "stopped" | "unknown";
}

export interface PolicyLine {
  step: string;
  line: string;
}

/** The evidence that something went through after all. */
interface Later {
  commands: RecordOf<"command">[];
  hosts: RecordOf<"host">[];
  changes: Changes | undefined;
  /** False for a log of 0.2.0, which has none of this. */
  isRecorded: boolean;
}

type Seen = { record: RecordOf<"violation">; count: number; last: string };

/** When each command, kind of command, host and file last went through. */
function successTimes({ commands, hosts, changes }: Later): Map<string, number> {
  const times = new Map<string, number>();
  for (const { command, kind, status, time } of commands) {
    times.set(`exec ${command}`, Date.parse(time));
    if (status === 0) times.set(kind, Date.parse(time));
  }
  for (const { name } of changes?.refs ?? []) {
    const [, remote, branch = name] = /^refs\/(?:heads|(remotes)\/[^/]+)\/(.+)/.exec(name) ?? [];
    const op = remote ? "push" : "commit";
    times.set(`${op} ${branch}`, times.get(op) ?? 0);
  }
  for (const { host, time } of hosts) {
    for (const name of [host, host.replace(/:\d+$/, "")]) times.set(`connect ${name}`, Date.parse(time));
  }
  for (const { path, timeMs = Number.POSITIVE_INFINITY } of changes?.files ?? [])
    times.set(`write ${changes?.top}/${path}`, timeMs);
  return times;
}

/** The keys of `successTimes` that stand for the same operation. With none, its success is not recorded. */
function successKeysOf({ op, target }: RecordOf<"violation">, top: string): string[] {
  if (op === "exec") {
    // A commit is seldom tried again with the very same message.
    const kind = /^git\b.*? (commit|push)\b/.exec(commandText(target))?.[1];
    return [`exec ${commandText(target)}`, ...(kind === "commit" ? [kind] : [])];
  }
  if (["commit", "push"].includes(op)) return target.split(/,? /).map((branch) => `${op} ${branch}`);
  if (op === "connect" && !target.startsWith("unix:")) return [`connect ${hostOf(target)}`];
  return ["write", "create", "unlink"].includes(op) && target.startsWith(`${top}/`) ? [`write ${target}`] : [];
}

export class Denials {
  readonly approvals: RecordOf<"approval">[] = [];
  private readonly seen = new Map<string, Seen>();
  private readonly allowances = new WeakMap<Denial, Allowance>();
  private lastFinishes: RecordOf<"violation">[] = [];
  private unlisted = 0;

  add(record: RecordOf<"violation">): void {
    const { rule, effect, op, target, time, count = 1 } = record;
    if (op === "finish") this.lastFinishes = [...this.lastFinishes.filter((each) => each.rule !== rule), record];
    const key = `${rule}\0${effect}\0${op}\0${target}`;
    const seen = this.seen.get(key);
    if (seen) {
      seen.count += count;
      seen.last = time;
    } else if (this.seen.size < MOST_DISTINCT) this.seen.set(key, { record, count, last: time });
    else this.unlisted += count;
  }

  /** For a log of 0.2.0, whose end does not list them: the `finish` rules that fired in its last second. */
  unmetAtEnd(end: RecordOf<"end"> | undefined): string[] {
    const sinceMs = Date.parse(end?.time ?? "") - 1000;
    return this.lastFinishes.filter(({ time }) => Date.parse(time) > sinceMs).map(({ rule }) => rule);
  }

  warnings(): string[] {
    return this.unlisted
      ? [`${this.unlisted} denials past the first ${MOST_DISTINCT} distinct ones are not listed`]
      : [];
  }

  list(root: string, later: Later): Denial[] {
    const times = successTimes(later);
    return [...this.seen.values()].map(({ record, count, last }) => {
      const { rule, effect, denied, op, target, time: first, allow } = record;
      const what = op === "exec" ? `\`${commandText(target)}\`` : attemptPhrase(op, toBytes(target), root);
      const known = later.isRecorded ? this.outcomeOf(record, times, later.changes?.top ?? root) : "unknown";
      const outcome = denied && op !== "finish" ? known : undefined;
      const denial = { rule, effect, denied, op, target, what, count, first, last, outcome };
      if (allow) this.allowances.set(denial, allow);
      return denial;
    });
  }

  private outcomeOf(record: RecordOf<"violation">, times: Map<string, number>, top: string): Denial["outcome"] {
    const successKeys = successKeysOf(record, top);
    const succeeded = successKeys.some((successKey) => (times.get(successKey) ?? 0) >= Date.parse(record.time));
    const approved = this.approvals.some(({ rule, time }) => rule === record.rule && time >= record.time);
    if (succeeded) return approved ? "approved" : "succeeded";
    return successKeys.length ? "stopped" : "unknown";
  }

  /** The policy lines that would allow the denials whose operations never went through. */
  policyLines(denials: Denial[]): PolicyLine[] {
    const open = denials.filter(({ outcome }) => outcome !== "succeeded" && outcome !== "approved");
    const allowances = open.flatMap((denial) => this.allowances.get(denial) ?? []);
    return [...Map.groupBy(allowances, ({ step, head }) => `${step}\0${head}`).values()].map((group) => {
      const { step, head, tail } = group[0] as Allowance;
      const patterns = [...new Set(group.flatMap(({ pattern }) => (pattern ? `"${pattern}"` : [])))];
      return { step, line: [head, ...patterns.slice(0, MOST_PATTERNS), tail].filter(Boolean).join(" ") };
    });
  }
}
