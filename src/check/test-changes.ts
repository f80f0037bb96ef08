/** Stands in for the repository in a `test` block: what its steps have written, tested, committed and pushed. */

import type { Site } from "../compile/layer.ts";
import { matchesAnyWord } from "../compile/pieces.ts";
import type { OpenTerm } from "../evaluate/clause-state.ts";
import { fileMatcher } from "../evaluate/file-matcher.ts";
import { type Bytes, type Finding, toBytes } from "../evaluate/operation.ts";
import { type Invoked, readCommand } from "../evaluate/whole-command.ts";
import { termAdvice } from "../feedback/phrases.ts";
import { hasArguments, plainArguments, readGitCommand, readPush } from "../git/push-command.ts";
import { type ChangeStep, type ChangeTerm, type Passed, type Patterns, WHOLE_PROJECT } from "../policy/policy.ts";
import { compileRegex } from "../policy/regex.ts";
import { withoutSpans } from "../policy/survey.ts";
import { findToken } from "../project/secrets.ts";

interface Write {
  path: Bytes;
  lines: string[];
}

/** The branch of a step that names none. */
const USUAL_BRANCH = "topic";

/** The commit or push that a git command in a step makes, as far as its arguments say. */
export function changeMadeBy(invoked: Invoked, { root }: Site): ChangeStep | undefined {
  const command = readGitCommand(invoked);
  const { subcommand, args, cwd } = command;
  if (!/(^|\/)git$/.test(invoked.argv[0] ?? "") || !`${cwd}/`.startsWith(`${root}/`)) return undefined;
  if (subcommand === "commit")
    return { change: "commit", message: args.find((_, at) => /^-a?m$/.test(args[at - 1] ?? "")) };
  const push = readPush(command);
  if (subcommand !== "push" || push.options.has("dry-run")) return undefined;
  const words = plainArguments(push);
  const rewrites = words.some((word) => /^--(force|force-with-lease|mirror|delete)$/.test(word));
  return { change: "push", branch: push.refspecs[0]?.replace(/^\+?(.*:)?(refs\/heads\/)?/, ""), rewrites, args: words };
}

export class TestChanges {
  private readonly writes: Write[] = [];
  private readonly messages: string[] = [];
  /** How many of the writes have been committed and pushed, and how many there were at each command's latest pass. */
  private committed = 0;
  private pushed = 0;
  private readonly passes = new Map<string, number>();

  constructor(private readonly site: Site) {}

  write(path: Bytes, lines: string[]): void {
    this.writes.push({ path, lines });
  }

  /** A command that the tables matched to the term has ended. */
  end(term: Passed, invoked: Invoked, status: number): void {
    const { folder, extra } = readCommand(term.command, invoked, {});
    const isThere = term.command.in.length
      ? this.matches({ include: term.command.in, except: [] })(toBytes(folder))
      : folder === this.site.root;
    if (!isThere || extra !== undefined) return;
    if (status === 0) this.passes.set(withoutSpans(term), this.writes.length);
    else this.passes.delete(withoutSpans(term));
  }

  apply({ change, message = "" }: ChangeStep): void {
    if (change === "commit") this.messages.push(message);
    else this.messages.length = 0;
    if (change === "commit") this.committed = this.writes.length;
    else this.pushed = this.committed;
  }

  /**
   * Without a step, the turn ends. `vague` is for a git command in a test that has written nothing: it stands for a
   * commit or push of whatever the rule is about.
   */
  find(open: OpenTerm, step?: ChangeStep, vague = false): Finding {
    const value = this.value(open, step, vague);
    return { value, next: value ? undefined : termAdvice(open.term) };
  }

  private value({ term: expr, polarity }: OpenTerm, step?: ChangeStep, vague = false): boolean {
    if (expr.kind === "args") return hasArguments(expr.patterns, step?.args);
    const term = expr as ChangeTerm;
    const restricts = polarity === "restricts";
    const range = !step
      ? [0]
      : step.change === "commit"
        ? [this.committed]
        : [this.pushed, vague ? undefined : this.committed];
    const within = (files?: Patterns, writes = this.writes.slice(...range)): Write[] =>
      writes.filter(({ path }) => this.matches(files)(path));
    switch (term.kind) {
      case "changes":
        return (vague && restricts && this.writes.length === 0) || within(term.files).length > 0;
      case "adds": {
        const matches = term.regex ? compileRegex(term.regex) : (line: string) => findToken(line) !== undefined;
        return within(term.files).some(({ lines }) => lines.some(matches));
      }
      case "passed": {
        const count = this.passes.get(withoutSpans(term));
        return count !== undefined && within(term.files, this.writes.slice(count)).length === 0;
      }
      case "message": {
        const messages = step?.change === "push" ? this.messages : [step?.message ?? ""];
        return restricts ? messages.some(compileRegex(term.regex)) : messages.every(compileRegex(term.regex));
      }
      default: {
        const named = matchesAnyWord(term.patterns, [step?.branch ?? USUAL_BRANCH]);
        return named && (term.kind === "branch" || step?.rewrites === true);
      }
    }
  }

  private readonly matchers = new Map<string, (path: Bytes) => boolean>();

  private matches(files: Patterns = WHOLE_PROJECT): (path: Bytes) => boolean {
    return this.matchers.getOrInsertComputed(withoutSpans(files), () => fileMatcher(files, this.site));
  }
}
