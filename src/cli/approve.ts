import { insideRun } from "../control/inside.ts";
import { askRun } from "../control/outside.ts";
import type { ShownApproval } from "../run/approvals/pending.ts";
import { isTerminal } from "../system/terminal.ts";
import { clock, escapeLine } from "../text/display.ts";
import { Refusal } from "../text/refusal.ts";
import { durationMs, type OptionValue, oneOf, type RunFlag } from "./arguments.ts";

const LONGEST_DAYS = 365;

type Flags = RunFlag & { once?: boolean; any?: boolean; refuse?: boolean; for: OptionValue };

function describe({ number, rule, text, timeMs, waits }: ShownApproval): string {
  return escapeLine(`${number}  ${clock(timeMs)}  ${rule}: ${text}${waits ? " (waiting)" : ""}`);
}

function listOf(requests: ShownApproval[]): string[] {
  if (requests.length === 0) return ["No request is pending."];
  return [...requests.map(describe), "Answer with `actplane approve NUMBER`, or `actplane approve --refuse NUMBER`."];
}

function lengthOf(flags: Flags): number | undefined {
  const time = oneOf("for", flags.for);
  const given = [time !== undefined && "--for", flags.refuse && "--refuse"].filter(Boolean);
  const [first, second] = [flags.any ? "--any" : flags.once && "--once", ...given].filter(Boolean);
  if (second) throw new Refusal(`give either ${first} or ${second}, not both`);
  const forMs = time === undefined ? undefined : durationMs(time);
  if ((forMs ?? 0) > LONGEST_DAYS * 86_400_000) throw new Refusal(`an approval lasts at most ${LONGEST_DAYS} days`);
  return forMs;
}

/** Does what was asked, and yields a line for each step. `name` is a request's number, or a rule. */
function* decide(name: string | undefined, flags: Flags): Generator<string> {
  const [forMs, id] = [lengthOf(flags), oneOf("run", flags.run)];
  const isBlanket = forMs !== undefined || flags.any === true;
  if (name === undefined && (isBlanket || flags.once || flags.refuse))
    throw new Refusal("name a rule, or the number of a request");
  // The supervisor refuses a process of the run whatever is pending, and logs that.
  const pending = isBlanket || (name !== undefined && insideRun()) ? [] : askRun({ command: "requests" }, id);
  const ofRule = pending.filter(({ rule }) => rule === name);
  const answer = (number: number): string => askRun({ command: "answer", number, approves: !flags.refuse }, id);
  if (name === undefined) yield* listOf(pending);
  else if (ofRule.length > 0) {
    // The person may have come for one of them, and not know of the others.
    const asks = ofRule.length > 1 && !flags.refuse && isTerminal(0);
    for (const request of ofRule) if (!asks || confirm(`${describe(request)}\nApprove?`)) yield answer(request.number);
  } else if (/^\d+$/.test(name) && !isBlanket) yield answer(Number(name));
  else if (flags.refuse) throw new Refusal(escapeLine(`no request of ${name} is pending`));
  else yield askRun({ command: "approve", rule: name, forMs }, id);
}

export function approve(name: string | undefined, flags: Flags): void {
  for (const line of decide(name, flags)) console.log(line);
}
