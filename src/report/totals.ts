/** How often each rule fired over many runs. */

import type { RecordOf } from "../feedback/log.ts";
import { dayAndTime, escapeLine, plural, table } from "../text/display.ts";

const FORMAT_VERSION = 1;

interface RuleTotal {
  rule: string;
  denied: number;
  /** Notices, and what an audit would have denied. */
  reported: number;
  runs: number;
  last: string;
}

export class Totals {
  private readonly rules = new Map<string, RuleTotal>();
  private readonly counted = new Set<string>();
  runs = 0;

  constructor(private readonly sinceMs: number) {}

  add(run: string, { rule, denied, time, count = 1 }: RecordOf<"violation">): void {
    if (Date.parse(time) < this.sinceMs) return;
    const total = this.rules.get(rule) ?? { rule, denied: 0, reported: 0, runs: 0, last: time };
    total[denied ? "denied" : "reported"] += count;
    if (!this.counted.has(`${run} ${rule}`)) total.runs++;
    if (time > total.last) total.last = time;
    this.counted.add(`${run} ${rule}`);
    this.rules.set(rule, total);
  }

  toJSON(): { v: number; since: string; runs: number; rules: RuleTotal[] } {
    const rules = [...this.rules.values()].sort((a, b) => b.denied + b.reported - a.denied - a.reported);
    return { v: FORMAT_VERSION, since: new Date(this.sinceMs).toISOString(), runs: this.runs, rules };
  }

  toString(): string {
    const title = `${plural(this.runs, "run")} since ${dayAndTime(this.sinceMs)}`;
    const rows = this.toJSON().rules.map(({ rule, denied, reported, runs, last }) => [
      escapeLine(rule),
      ...[denied, reported, runs].map(String),
      dayAndTime(Date.parse(last)),
    ]);
    if (rows.length === 0) return `${title}, in which no rule fired.`;
    return `${title}\n${table([["RULE", "DENIED", "REPORTED", "RUNS", "LAST"], ...rows])}`;
  }
}
