/** The places at which a policy means something else than it did to the research prototype. */

import type { Diagnostic } from "../policy/format-error.ts";
import type { PolicyText } from "../policy/parse.ts";
import { type Command, type Pattern, type Policy, type Span, UNIVERSAL_LABELS } from "../policy/policy.ts";
import { readTree } from "../policy/read-tree.ts";
import { survey } from "../policy/survey.ts";
import type { Config } from "./config.ts";

/** The prototype kept this much of a pattern, and of a program's name. */
const PATTERN_BYTES = 63;
const NAME_BYTES = 15;
const EVERYTHING = /^(\*|\*\*|\*\*\/\*)$/;

const EVENTS: Record<string, string> = {
  open: "`open` covers reading and every change; the prototype took it as `read`",
  unlink: "`unlink` covers only deleting and renaming away; the prototype took it as `write`",
};

const CHANGES: Record<string, string> = {
  declassify: "the command and its descendants never gain the label; the prototype only dropped it at the exec",
  endorse: "an endorsed label passes only to descendants; in the prototype it also passed through files",
};

const SETTINGS: Record<string, string> = {
  runtime: "`runtime:` is not used: a rule added during a run can only restrict, and needs no approval",
  feedback: "`feedback:` is not used: reasons go to the tool call's output, and `--log FILE` names the log",
};

const FORGED = "a program that the run itself wrote does not count here; in the prototype any with this name did";

export function differencesOf(policy: Policy, configs: Config[]): Diagnostic[] {
  const sources = configs.flatMap((config) => config.sources);
  const files = new Set(sources.map(({ file }) => file));
  const notes: Diagnostic[] = [];
  const note = (span: Span, message: string | undefined | false): void => {
    if (message && files.has(span.file)) notes.push({ span, message });
  };
  const { commands, events, files: paths, endpoints, terms } = survey(policy);
  for (const { name, span } of configs.flatMap((config) => config.settings)) note(span, SETTINGS[name]);
  for (const [span, message] of sources.flatMap(builtInSources)) note(span, message);
  for (const { pattern } of paths) note(pattern.span, pathDifference(pattern));
  for (const { pattern } of endpoints) note(pattern.span, endpointDifference(pattern));
  for (const { op, span } of events) note(span, EVENTS[op]);
  for (const { kind, span } of policy.changes) note(span, CHANGES[kind] && `${CHANGES[kind]}. Also, ${FORGED}`);
  for (const command of commands) note(command.program.span, programDifference(command));
  for (const [first] of commands.map(({ args }) => args)) if (first) note(first.span, argumentDifference(first));
  for (const term of terms) {
    note(
      term.span,
      (term.kind === "lineage" || (term.kind === "after" && term.events[0]?.event.op === "exec")) && FORGED,
    );
  }
  for (const { effect, event, span } of policy.rules.flatMap((rule) => rule.clauses)) {
    note(span, effect === "kill" && "`kill` denies the operation first; the prototype killed after it had happened");
    const withArguments = effect === "block" && event.op === "exec" && event.command.args.length > 0;
    note(span, withArguments && "this is enforced; in the prototype, `block` with an argument never fired");
  }
  for (const { kind, label, span } of policy.sources) {
    const onlyExec = kind === "exec" && policy.sources.every((other) => other.label !== label || other.kind === "exec");
    note(span, onlyExec && `${label} has only \`exec\` sources, so it passes through files but not pipes or sockets`);
    note(span, kind === "endpoint" && "the label comes with receiving; the prototype gave it on connecting too");
  }
  return notes;
}

/** These are left out of a checked policy, so they are looked up in the tree. */
function builtInSources({ text, file }: PolicyText): [Span, string][] {
  return readTree(text, file).declarations.flatMap((declaration): [Span, string][] => {
    if (declaration.type !== "source" || !UNIVERSAL_LABELS.includes(declaration.label.value)) return [];
    const { from, label, span } = declaration;
    const program = from.kind === "exec" ? from.command.words[0] : undefined;
    if (program && "value" in program && EVERYTHING.test(program.value)) return [];
    return [[span, `every process of the run has ${label.value}, whether or not it comes from this source`]];
  });
}

function pathDifference({ value }: Pattern): string | undefined {
  if (/[?[{]|^~\//.test(value)) return "`?`, `[…]`, `{…}` and `~` are patterns; the prototype took them as plain text";
  if (value.startsWith("**/") && !EVERYTHING.test(value)) {
    return "this matches whole names; the prototype matched any path that contained the text";
  }
  if (!value.startsWith("/") && !value.startsWith("**")) {
    return "this matches whole names under the project root; the prototype matched any path that contained the text";
  }
  if (value.startsWith("/") && value.replace(/\*\*$/, "").includes("*")) {
    return "the whole pattern must match; the prototype compared only the part before the first `*`";
  }
  if (Buffer.byteLength(value) > PATTERN_BYTES) return `all of this counts; the prototype kept ${PATTERN_BYTES} bytes`;
}

function endpointDifference({ value }: Pattern): string | undefined {
  if (value === "*") return '"*" covers IPv6 too; the prototype saw only IPv4';
  if (!/^[\d.]+$/.test(value)) return "this is enforced; the prototype matched only IPv4 addresses and their prefixes";
}

function programDifference({ program: { value } }: Command): string | undefined {
  const name = value.replace(/^\*\*\//, "");
  if (EVERYTHING.test(value)) return undefined;
  if (name.includes("/")) return "the program must be at this path; the prototype compared only its name";
  if (/[?[{]|\*./.test(name)) return "this is a glob; in the prototype only a final `*` was special";
  if (Buffer.byteLength(name) > NAME_BYTES) return `the whole name counts; the prototype saw ${NAME_BYTES} bytes of it`;
}

function argumentDifference({ value }: Pattern): string {
  return value.startsWith("-")
    ? "a flag matches in each of its spellings, before `--`; the prototype looked for this exact argument"
    : "for a common program such as git this must be the subcommand; the prototype looked for it in any position";
}
