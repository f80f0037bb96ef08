import { askRun } from "../control/outside.ts";
import type { Grant } from "../engine/engine.ts";
import { Refusal } from "../text/refusal.ts";
import { type OptionValue, oneOf, type RunFlag } from "./arguments.ts";

const UNIT_MS: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };
const SPAN = /(\d+(?:\.\d+)?)(ms|[smhd])/g;
const LONGEST_DAYS = 365;

/** `90s`, `10m`, `1h30m`. */
export function parseDurationMs(text: string): number {
  const spans = [...text.matchAll(SPAN)].map(([, count, unit = ""]) => Number(count) * (UNIT_MS[unit] ?? 0));
  const total = Math.round(spans.reduce((sum, span) => sum + span, 0));
  if (text.replace(SPAN, "") !== "" || total <= 0) {
    throw new Refusal(`\`${text}\` is no length of time`, "Write it with a unit, as 90s, 10m or 1h30m.");
  }
  if (total > LONGEST_DAYS * 86_400_000) throw new Refusal(`an approval lasts at most ${LONGEST_DAYS} days`);
  return total;
}

export function approve(rule: string, flags: RunFlag & { once?: boolean; for: OptionValue }): void {
  const time = oneOf("for", flags.for);
  if (time !== undefined && flags.once) throw new Refusal("give either --once or --for, not both");
  const grant: Grant = time === undefined ? { once: true } : { forMs: parseDurationMs(time) };
  console.log(askRun({ command: "approve", rule, grant }, oneOf("run", flags.run)));
}
