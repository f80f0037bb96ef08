import type { Bytes } from "../evaluate/operation.ts";
import { exactArguments } from "../launch/inherited-state.ts";
import { Refusal } from "../text/refusal.ts";

/** cac gives a repeated option as a list. */
export type OptionValue = string | boolean | (string | boolean)[] | undefined;

export function allOf(name: string, value: OptionValue): string[] {
  const values = [value ?? []].flat();
  if (values.some((each) => typeof each === "boolean" || each === "")) throw new Refusal(`--${name} needs a value`);
  return values.map(String);
}

export function oneOf(name: string, value: OptionValue): string | undefined {
  const [first, second] = allOf(name, value);
  if (second !== undefined) throw new Refusal(`--${name} can be given only once`);
  return first;
}

const UNIT_MS: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };
const SPAN = /(\d+(?:\.\d+)?)(ms|[smhd])/g;
const CENTURY_MS = 36_500 * 86_400_000;

/** `90s`, `10m`, `1h30m`. Anything past a century is as good as one. */
export function durationMs(text: string): number {
  const spans = [...text.matchAll(SPAN)].map(([, count, unit = ""]) => Number(count) * (UNIT_MS[unit] ?? 0));
  const total = Math.round(spans.reduce((sum, span) => sum + span, 0));
  if (text.replace(SPAN, "") === "" && total > 0) return Math.min(total, CENTURY_MS);
  throw new Refusal(`\`${text}\` is no length of time`, "Write it with a unit, as 90s, 10m or 1h30m.");
}

/** The arguments after `--`, byte for byte. */
export function commandAfterDashes(): Bytes[] {
  const all = exactArguments();
  const dashes = all.indexOf("--");
  return dashes < 0 ? [] : all.slice(dashes + 1);
}

export interface RunFlag {
  run: OptionValue;
}
