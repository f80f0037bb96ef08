/** Answers the conditions on a change, each with the words that a reason gives for it. */

import type { Polarity } from "../../compile/paths.ts";
import { matchesAnyWord } from "../../compile/pieces.ts";
import { type Bytes, type Finding, fromBytes } from "../../evaluate/operation.ts";
import {
  attemptPhrase,
  commandPhrase,
  firstOf,
  patternsPhrase,
  termAdvice,
  wordPhrase,
} from "../../feedback/phrases.ts";
import { findAddedLines } from "../../git/added-lines.ts";
import type { ScanCache } from "../../git/passes.ts";
import { hasArguments } from "../../git/push-command.ts";
import { BRANCHES } from "../../git/refs.ts";
import { isChangeTerm } from "../../policy/change-terms.ts";
import type { ChangeTerm, Expr, Passed, Regex } from "../../policy/policy.ts";
import { compileRegex, showRegex } from "../../policy/regex.ts";
import { listOf } from "../../policy/suggest.ts";
import { secretsIn } from "../../project/secrets.ts";
import { clock, shorten } from "../../text/display.ts";
import type { Change, Content } from "./change.ts";
import type { WatchedLayer } from "./watched-layer.ts";
import type { Checkout } from "./watched-project.ts";

type Term<Kind> = Extract<ChangeTerm, { kind: Kind }>;

const MOST_NAMED = 5;
const SUBJECTS = { commit: "the commit", push: "the push", finish: "this run" } as const;

export function namesPhrase(names: Bytes[]): string {
  const distinct = [...new Set(names)];
  const shown = distinct.slice(0, MOST_NAMED).map((name) => shorten(fromBytes(name), 200));
  return listOf(distinct.length > shown.length ? [...shown, `${distinct.length - shown.length} more`] : shown, "and");
}

export const shortRef = (ref: Bytes): Bytes => (ref.startsWith(BRANCHES) ? ref.slice(BRANCHES.length) : ref);

export class Examiner {
  private readonly scans: ScanCache = new Map();
  private readonly subject: string;

  constructor(
    private readonly watched: WatchedLayer,
    private readonly change: Change,
  ) {
    this.subject = SUBJECTS[change.op];
  }

  async find(term: Expr, polarity: Polarity): Promise<Finding> {
    if (!isChangeTerm(term)) {
      const value = term.kind === "args" && hasArguments(term.patterns, this.change.args);
      return { value, why: value ? `the push has ${term.patterns.map(wordPhrase).join(" ")}` : undefined };
    }
    const { content: source, ref } = this.change;
    const restricts = polarity === "restricts";
    if (ref !== undefined && (term.kind === "branch" || term.kind === "rewrites")) return this.ref(term, ref);
    if (typeof source !== "function") return { value: restricts, ...source };
    const content = await source();
    if (term.kind === "message") return this.message(term, content, restricts);
    // A change that only replays existing commits is no new work, so no condition on content is held against it.
    if (content.clean) return { value: !restricts };
    if (term.kind === "changes") return this.changes(term, content, restricts);
    if (term.kind === "adds") return term.regex ? this.adds(term, term.regex, content) : this.addsSecret(term, content);
    return term.kind === "passed" ? this.passed(term, content) : { value: restricts };
  }

  private ref({ kind, patterns }: Term<"branch" | "rewrites">, ref: Bytes): Finding {
    const name = fromBytes(shortRef(ref));
    const named = matchesAnyWord(patterns, [name]);
    if (kind === "rewrites") {
      const value = named && this.change.rewrites === true;
      return { value, why: value ? `the push may drop commits from ${name}` : undefined };
    }
    const value = named && ref.startsWith(BRANCHES);
    const use = this.change.op === "push" ? "push to" : "commit on";
    if (value) return { value, why: `it moves the branch ${name}`, next: `${use} another branch` };
    const wanted = patternsPhrase(patterns);
    return { value, why: `the branch is not ${wanted}`, next: `${use} a branch named ${wanted}` };
  }

  /** Of several commits, one is enough to make a rule fire. */
  private message({ regex }: Term<"message">, { messages }: Content, restricts: boolean): Finding {
    const matches = compileRegex(regex);
    const decisive = messages.find((message) => matches(message) === restricts);
    if (decisive === undefined) return { value: !restricts };
    const whose = this.change.op === "push" ? "a commit's message" : "the message";
    const why = `${whose} ${restricts ? "matches" : "does not match"} ${showRegex(regex)}`;
    return { value: restricts, why, next: `reword the message so that it ${restricts ? "does not" : "does"}` };
  }

  /** Where the term exempts, every path of the commit counts, so that an amend keeps what the first version changed. */
  private changes(term: Term<"changes">, { edits, paths }: Content, restricts: boolean): Finding {
    const { files } = term;
    const changed = (restricts ? edits.flat().map(({ path }) => path) : paths).filter(this.watched.matcher(files));
    if (changed.length > 0) return { value: true, why: `${this.subject} changes ${namesPhrase(changed)}` };
    return {
      value: false,
      why: `${this.subject} does not change ${patternsPhrase(files.include)}`,
      next: termAdvice(term),
    };
  }

  /** The line itself is never quoted, since it may hold a secret. */
  private async adds({ files }: Term<"adds">, regex: Regex, { edits, read }: Content): Promise<Finding> {
    const matches = compileRegex(regex);
    const line = `line that matches ${showRegex(regex)}`;
    for (const each of edits) {
      const found = await findAddedLines(each, read, this.watched.matcher(files), matches);
      const places = namesPhrase(found.map(({ path, line }) => `${path}:${line}`));
      const next = `take out each such line${this.change.op === "push" ? " in the commit that adds it" : ""}`;
      if (found.length > 0) return { value: true, why: `${this.subject} adds a ${line}, at ${places}`, next };
    }
    return { value: false, why: `${this.subject} adds no ${line}` };
  }

  /** A commit's message counts too. */
  private async addsSecret({ files }: Term<"adds">, { edits, read, messages }: Content): Promise<Finding> {
    const secrets = secretsIn(this.watched.site.root).learn();
    const kinds = new Set<string>();
    const holdsSecret = (line: string): boolean => {
      const kind = secrets.find(line);
      return kind !== undefined && kinds.add(kind).size > 0;
    };
    const found = (place: string): Finding => ({
      value: true,
      why: `${this.subject} adds ${listOf([...kinds].slice(0, MOST_NAMED), "and")}, ${place}`,
    });
    for (const each of edits) {
      const lines = await findAddedLines(each, read, this.watched.matcher(files), holdsSecret);
      if (lines.length > 0) return found(`at ${namesPhrase(lines.map(({ path, line }) => `${path}:${line}`))}`);
    }
    return messages.some(holdsSecret)
      ? found("in its message")
      : { value: false, why: `${this.subject} adds no secret` };
  }

  private async passed(term: Passed, { checkout, committed }: Content): Promise<Finding> {
    const { op } = this.change;
    const finding = await passFinding(this.watched, term, checkout, await committed(), this.scans);
    if (finding.uncommitted.length === 0) return finding;
    const names = namesPhrase(finding.uncommitted);
    const why = `${finding.why}, but ${this.subject} holds another version of ${names} than the one that was tested`;
    const mend = op === "push" ? "commit what was tested" : "stage what was tested with `git add`";
    return { value: false, why, next: `${mend}, or check that version out and ${finding.next}` };
  }
}

/** Whether the command has passed on what the checkout holds now. */
export async function passFinding(
  watched: WatchedLayer,
  term: Passed,
  checkout: Checkout,
  committed: Parameters<Checkout["passes"]["compare"]>[1] = new Map(),
  scans: ScanCache = new Map(),
): Promise<Finding & { uncommitted: Bytes[] }> {
  const { site, project, failed } = watched;
  const check = watched.checkOf(term);
  await checkout.index();
  const { timeMs = 0, changed, uncommitted = [] } = (await checkout.passes.compare(check, committed, scans)) ?? {};
  const command = commandPhrase(firstOf(term.command));
  const root = checkout.top + site.root.slice(site.repository.top.length);
  const next = termAdvice(term, checkout === project.launched ? "" : root);
  const passed = `${command} passed at ${clock(timeMs)}`;
  if (changed?.length === 0) return { value: true, why: passed, next, uncommitted };
  const attempt = failed.get(check.key);
  const why = [
    changed
      ? `${passed}, and since then ${namesPhrase(changed)} changed`
      : `${command} has not passed in this checkout`,
  ];
  if (attempt && attempt.startMs > timeMs && (attempt.top ?? checkout.top) === checkout.top) {
    why.push(`${attemptPhrase("exec", attempt.target, site.root)} at ${clock(attempt.startMs)} ${attempt.flaw}`);
  }
  return { value: false, why: why.join("; "), next, uncommitted };
}
