import type { Attempt, Bytes } from "../evaluate/operation.ts";
import { fromBytes } from "../evaluate/operation.ts";
import type { GateNote, GateState, Trail } from "../evaluate/snapshot.ts";
import { expandBraces, unescapeGlob } from "../policy/glob.ts";
import type { After, Command, Expr, Happened, Pattern } from "../policy/policy.ts";
import { listOf } from "../policy/suggest.ts";
import { clock, quoteWord, shorten } from "../text/display.ts";

// These phrases hold names and arguments as they are. Whoever prints one escapes it.

const MOST_PATTERNS = 4;
const LONGEST_NAME = 200;

const DOING: Record<Exclude<Attempt, "exec">, string> = {
  read: "reading",
  write: "writing",
  create: "creating",
  unlink: "deleting",
  connect: "connecting to",
  recv: "receiving from",
  finish: "finishing",
  commit: "committing",
  push: "pushing",
  tool: "calling",
  request: "sending",
  signal: "signalling",
  trace: "tracing",
  mount: "mounting",
  type: "typing into the terminal",
  tamper: "tampering with",
};

const DONE = {
  read: "read",
  write: "written",
  open: "opened",
  create: "created",
  unlink: "deleted",
  connect: "contacted",
  recv: "heard from",
  signal: "signalled",
} as const;

const DO = {
  ...DONE,
  write: "change",
  open: "open",
  create: "create",
  unlink: "delete",
  connect: "connect to",
  recv: "receive from",
  signal: "signal",
};

/** A command as a shell would take it, and any other target as it is. */
export const targetText = (op: string, target: Bytes): string =>
  op === "exec" ? fromBytes(target).split("\0").map(quoteWord).join(" ") : fromBytes(target);

/** A command as `targetText` gives it, without the folder on PATH that its program lies in. */
export const commandText = (text: string): string => text.replace(/^\/\S*\/\.?s?bin\/(?=[^/\s]+( |$))/, "");

/** An endpoint without the address behind its name, which may be another the next time. */
export const hostOf = (endpoint: string): string => endpoint.replace(/ \([^ ]*\)$/, "");

/** A path is given from the project root when it lies under it. */
function shortTarget(op: string, target: Bytes, root: string): string {
  if (op === "exec") return `\`${shorten(commandText(targetText(op, target)), LONGEST_NAME)}\``;
  const text = fromBytes(target);
  const path = text.startsWith(`${root}/`) ? text.slice(root.length + 1) : text;
  return path.length > LONGEST_NAME ? `…${path.slice(-LONGEST_NAME).toWellFormed()}` : path;
}

/** "`git push`", or "writing src/main.go". */
export function attemptPhrase(op: Attempt, target: Bytes, root: string): string {
  const what = shortTarget(op, target, root);
  if (op === "commit" || op === "push") return what ? `${DOING[op]} to ${what}` : DOING[op];
  return op === "exec" ? what : `${DOING[op]} ${what}`.trim();
}

export function patternsPhrase(patterns: Pattern[], conjunction: "and" | "or" = "or"): string {
  const values = [...new Set(patterns.map(({ value }) => value))];
  const texts = values.slice(0, MOST_PATTERNS).map(unescapeGlob);
  const rest = values.length - texts.length;
  return listOf(rest ? [...texts, `${rest} more`] : texts, conjunction);
}

/** A word of a command as a usage line gives it: `{a,b}` is `a|b`, and a long list ends in `…`. */
export function wordPhrase(pattern: Pattern): string {
  const choices = expandBraces(pattern).map(unescapeGlob);
  return (choices.length > MOST_PATTERNS ? [...choices.slice(0, MOST_PATTERNS - 1), "…"] : choices).join("|");
}

/** Whether it stands for several commands, so that nobody could type it. */
export const isFamily = ({ program, args }: Command): boolean =>
  [program, ...args].some((pattern) => expandBraces(pattern).length > 1);

export function commandPhrase(command: Command): string {
  const words = [...command.with, command.program, ...command.args].map(wordPhrase);
  const without = command.without.length ? ` without ${patternsPhrase(command.without)}` : "";
  return `\`${words.join(" ")}\`${without}${command.in.length ? ` in ${patternsPhrase(command.in)}` : ""}`;
}

/** Of a family of commands, the first, which can be typed. */
export function firstOf(command: Command): Command {
  const first = (pattern: Pattern): Pattern => ({ ...pattern, value: expandBraces(pattern)[0] ?? "" });
  return { ...command, program: first(command.program), args: command.args.map(first) };
}

const subjectOf = ({ event }: Happened): string =>
  event.op === "exec" ? commandPhrase(event.command) : patternsPhrase(event.patterns.include);

const doerOf = ({ by }: Happened, preposition: string): string =>
  by ? ` ${preposition} ${by.kind === "lineage" ? commandPhrase(by.command) : "the agent's own tools"}` : "";

/** What would make it happen: "run `go test` until it exits 0". */
export function stepPhrase(happened: Happened): string {
  const { event, exits } = happened;
  if (event.op !== "exec") return `${DO[event.op]} ${subjectOf(happened)}${doerOf(happened, "with")}`;
  return `run ${commandPhrase(firstOf(event.command))}${doerOf(happened, "through")}${exits === undefined ? "" : ` until it exits ${exits}`}`;
}

/** What would make a term true, where that is plain. `folder` names a worktree other than the launch's. */
export function termAdvice(term: Expr, folder = ""): string | undefined {
  if (term.kind === "changes") return `change ${patternsPhrase(term.files.include)}`;
  if (term.kind === "passed")
    return `run ${commandPhrase(term.command)}${folder && ` under ${folder}`} until it exits 0`;
}

function neverPhrase(happened: Happened): string {
  const { event, exits } = happened;
  if (event.op !== "exec") return `${subjectOf(happened)} has not been ${DONE[event.op]}${doerOf(happened, "by")}`;
  return `${subjectOf(happened)} has not ${exits === undefined ? "run" : exits === 0 ? "passed" : `exited ${exits}`}`;
}

/** A note does not say which of the events it was, so its target has to. */
function notePhrase(events: Happened[], note: GateNote, root: string, outcome?: string): string {
  const isCommand =
    note.target.includes("\0") || (!note.target.startsWith("/") && !/:\d+( \(.*\))?$|^unix:/.test(note.target));
  const { event, exits } = events.find((each) => (each.event.op === "exec") === isCommand) ?? (events[0] as Happened);
  const subject = shortTarget(event.op, note.target, root);
  const time = `at ${clock(note.timeMs)}`;
  if (event.op !== "exec") return `${subject} was ${DONE[event.op]} by \`${fromBytes(note.actor)}\` ${time}`;
  return `${subject} ${outcome ?? (exits === undefined ? "ran" : exits === 0 ? "passed" : `exited ${exits}`)} ${time}`;
}

/** How a gate came to be as it is. */
export function gatePhrase({ events, since }: After, gate: GateState | undefined, root: string): string {
  const { state, settled, staled, status, refused } = gate ?? { state: "never" };
  const failure = state !== "failed" ? undefined : status === -1 ? "was killed" : `exited ${status}`;
  const parts = [
    settled ? notePhrase(events, settled, root, failure) : `${listOf(events.map(neverPhrase), "and")} yet`,
  ];
  if (state === "stale" && staled && since.length) {
    const during = settled && staled.timeMs < settled.timeMs;
    parts.push(`, ${during ? "but while it ran" : "then"} ${notePhrase(since, staled, root)}`);
  }
  if (refused && state !== "open") {
    parts.push(`; ${notePhrase(events, refused, root, "ran")}, and does not count because this run made that program`);
  }
  return parts.join("");
}

/** `.env → cp → build/out.json → curl`. */
export const trailPhrase = (trail: Trail): string => trail.map((name) => fromBytes(name) || "…").join(" → ");
