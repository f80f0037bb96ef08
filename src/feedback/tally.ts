import { escapeLine, plural, shorten, table } from "../text/display.ts";
import type { Reason } from "./reason.ts";

const WIDTH = 100;
/** Rules come and go with child domains, so there is no other bound on them. */
const MOST_RULES = 8192;

interface Row {
  count: number;
  first: Reason;
}

const wouldDeny = ({ effect, denied }: Reason): boolean => effect !== "notify" && !denied;

function outcome(reason: Reason): string {
  if (wouldDeny(reason)) return `would ${reason.effect}`;
  return { notify: "notified", block: "blocked", kill: "killed" }[reason.effect];
}

/** How often each rule fired, for the end of a run. */
export class Tally {
  total = 0;
  private denied = 0;
  private audited = 0;
  private readonly rows = new Map<string, Row>();

  add(reason: Reason): void {
    this.total++;
    if (reason.denied) this.denied++;
    if (wouldDeny(reason)) this.audited++;
    const key = `${outcome(reason)} ${reason.rule}`;
    const row = this.rows.get(key);
    if (row) row.count++;
    else if (this.rows.size < MOST_RULES) this.rows.set(key, { count: 1, first: reason });
  }

  /** Empty when there is nothing to say. `withBecause` is for a person who may have seen none of the reasons. */
  summary({ audit = false, withBecause = false }): string {
    if (this.total === 0) return audit ? "actplane: audit: nothing would have been denied" : "";
    const notices = this.total - this.denied - this.audited;
    const counts = [
      (audit || this.audited > 0) && `audit: ${plural(this.audited, "operation")} would have been denied`,
      this.denied > 0 && `${plural(this.denied, "operation")} denied`,
      notices > 0 && plural(notices, "notice"),
    ];
    const rows = [...this.rows.values()].sort((a, b) => b.count - a.count);
    const cells = ({ count, first }: Row) => [
      `${count}×`,
      outcome(first),
      escapeLine(first.rule),
      shorten(first.what, WIDTH),
    ];
    const lines = table(rows.map(cells), "  ").split("\n");
    const explained = lines.map((line, index) => {
      const because = withBecause && rows[index]?.first.because;
      return because ? `${line}\n      ${escapeLine(because)}` : line;
    });
    return [`actplane: ${counts.filter(Boolean).join(", ")}`, ...explained].join("\n");
  }
}
