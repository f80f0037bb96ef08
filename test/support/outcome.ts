import { existsSync, readFileSync } from "node:fs";
import type { Outcome } from "./process.ts";

export interface Violation {
  rule: string;
  effect: string;
  denied: boolean;
  op: string;
  target: string;
  pid: number;
  domain: number;
  reason: string;
}

export interface RunOutcome extends Outcome {
  log: Record<string, unknown>[];
  violations: Violation[];
  /** The names of the rules that fired, sorted, each once. */
  fired: string[];
}

export function readLog(file: string): Pick<RunOutcome, "log" | "violations" | "fired"> {
  const lines = existsSync(file) ? readFileSync(file, "utf8").split("\n").filter(Boolean) : [];
  const log = lines.map((line) => JSON.parse(line));
  const violations: Violation[] = log.filter((record) => "effect" in record);
  return { log, violations, fired: [...new Set(violations.map(({ rule }) => rule))].sort() };
}
