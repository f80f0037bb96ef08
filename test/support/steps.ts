import { readFileSync } from "node:fs";
import type { RunOutcome } from "./outcome.ts";

const STEP_FUNCTIONS = readFileSync(`${import.meta.dir}/steps.sh`, "utf8");
const STEPS_ENDED = "all steps ran";
/** The line that `denied` and `killed` print: the step's kind, its first and last pid, a rule's name, and its text. */
const EXPECTATION = /@expect (denied|killed) (\d+) (\d+) (\S*) (.*)\n/g;

/** A whole bash script: the functions of steps.sh, the steps, and a last line that shows it got to the end. */
export const stepsScript = (steps: string): string => `${STEP_FUNCTIONS}\n${steps}\necho ${STEPS_ENDED}\n`;

/** The kernel hands out pids in rising order, and starts again from the bottom when it reaches the top. */
function isBetween(pid: number, first: number, last: number): boolean {
  return first < last ? pid > first && pid < last : pid > first || pid < last;
}

/** The steps that failed, as they were meant to, although the log shows no denial to any process that they started. */
function unprovenSteps({ stdout, violations }: RunOutcome): string[] {
  return [...stdout.matchAll(EXPECTATION)].flatMap(([, kind, first, last, rule, text]) => {
    const proven = violations.some(
      (violation) =>
        violation.denied &&
        isBetween(violation.pid, Number(first), Number(last)) &&
        (!rule || violation.rule === rule) &&
        (kind === "denied" || violation.effect !== "notify"),
    );
    return proven ? [] : [`failed, but the log does not show that ${rule || "actplane"} ${kind} it: ${text}`];
  });
}

/** Throws unless every step went as it says. Returns the outcome without the lines that steps.sh added to it. */
export function checkSteps(outcome: RunOutcome, printedOutside: string): RunOutcome {
  const stdout = outcome.stdout.replace(EXPECTATION, "");
  const output = stdout + outcome.stderr;
  if (outcome.status !== 0 || !stdout.endsWith(`${STEPS_ENDED}\n`)) {
    throw new Error(`the steps ended with status ${outcome.status}:\n${output}${printedOutside}`);
  }
  const unproven = unprovenSteps(outcome);
  if (unproven.length > 0) throw new Error(`${unproven.join("\n")}\n\nThe steps printed:\n${output}`);
  return { ...outcome, stdout, output };
}
