/** Reads which test commands a project's AGENTS.md or CLAUDE.md asks for, and which it forbids. */
import type { ScannedProject } from "./repository.ts";

export interface Instructions {
  /** The files that were read. */
  files: string[];
  /** Commands as words, those for the whole suite first. */
  named: string[][];
  forbids(typed: string): boolean;
}

const FILES = ["AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md"];
const NEGATION = /\b(never|not|don['’]?t|avoid|instead of|rather than|forbidden|prohibited)\b|[❌🚫]/giu;
/** "Never commit without `make test`" asks for the command. */
const SECOND_NEGATION = /\b(without|forget|skip|until|unless|before|break)\b/i;
/** "Never use npm, always run `pnpm test`" turns round in mid-sentence. */
const TURN = /[,:;)—–]\s*(\w+ )?(use|run|prefer|always)\b|\b(but|instead(?! of))\b|[✅)]/iu;
const FORBIDS_AFTERWARDS =
  /^[\s*]*[(#—–:-]*\s*(is |are )?(forbidden|prohibited|not allowed|broken|deprecated|wrong|(must|should) (not|never)|(never|do not|don['’]t) (use|run)( (this|it)\b|\s*$)|[❌🚫])/iu;
const FORBIDS_ALL = /\b(never|do not|don['’]t) run (the |any )?(tests|test suite)( yourself| locally)?\s*([.;:!]|$)/im;
const WHOLE_SUITE = /\b(commit\w*|all|full|whole|entire)\b/i;
const PART_OF_SUITE = /\b(single|specific|one|individual|watch|e2e|integration|coverage)\b/i;
const PLAIN_COMMAND = /^[\w./][\w ./:=@+-]*$/;

interface Mention {
  words: string[];
  /** The sentence or line around it. */
  context: string;
  forbidden: boolean;
}

function isNegated(before: string): boolean {
  const last = [...before.matchAll(NEGATION)].at(-1);
  const between = before.slice(last?.index);
  return last !== undefined && !SECOND_NEGATION.test(between) && !TURN.test(between);
}

/** `lead` is the heading, or the line with a final colon, that the text stands under. */
function mentionsIn(sentence: string, lead: string): Mention[] {
  return [...sentence.matchAll(/`([^`]+)`/g)].flatMap(({ 0: whole, 1: code = "", index }) => {
    const before = sentence.slice(0, index).replace(/`[^`]*`/g, "");
    const forbidden =
      isNegated(/\b(use|run)\b/i.test(before) && !/^#/.test(lead) ? before : `${lead} ${before}`) ||
      FORBIDS_AFTERWARDS.test(sentence.slice(index + whole.length));
    // After `cd`, the command is not one for the top of the repository.
    const commands = /\bcd /.test(code) ? [] : code.replace(/^\$ /, "").split("&&");
    return commands.map((command) => ({ words: command.trim().split(/\s+/), context: sentence, forbidden }));
  });
}

function readMentions(text: string): Mention[] {
  const mentions: Mention[] = [];
  let [heading, lead, fenced] = ["", "", false];
  // A sentence that is wrapped over several lines is one sentence.
  const unwrap = (prose: string): string => prose.replace(/(?<=[\w,`])[ \t]*\r?\n[ \t]*(?=[a-z`])/g, " ");
  const parts = text.split(/(^[ \t]*```[\s\S]*?^[ \t]*```.*$)/m).map((part, at) => (at % 2 ? part : unwrap(part)));
  for (const line of parts.join("").split(/\r?\n/)) {
    const trimmed = line.trim();
    if (trimmed.startsWith("```")) fenced = !fenced;
    else if (fenced && trimmed.startsWith("#")) lead = trimmed;
    else if (fenced) mentions.push(...mentionsIn(trimmed.replace(/^(.*?)\s*(\s#|$)/, "`$1`$2"), lead));
    else if (trimmed.startsWith("#")) [heading, lead] = [trimmed, trimmed];
    else if (trimmed) {
      const sentences = trimmed.split(/(?<=[.;!?])\s+(?![^`]*`[^`]*(?:`[^`]*`[^`]*)*$)/);
      if (!/^([-*+]|\d+\.) /.test(trimmed)) lead = heading;
      for (const sentence of sentences) mentions.push(...mentionsIn(sentence, lead));
      if (/:\**$/.test(trimmed)) lead = sentences.at(-1)?.replace(/:\**$/, "") ?? "";
    }
  }
  return mentions;
}

/** `npm run test` is `npm test`. Only for Bun are they different commands. */
const canonical = (words: string[]): string => words.join(" ").replace(/^(npm|pnpm|yarn) run /, "$1 ");

export function readInstructions(repository: ScannedProject): Instructions {
  const files = FILES.filter((file) => repository.read(file) !== undefined);
  const text = files.map((file) => repository.read(file)).join("\n#\n");
  const mentions = readMentions(text);
  const forbidden = mentions.filter((mention) => mention.forbidden).map(({ words }) => `${canonical(words)} `);
  const forbidsAll = FORBIDS_ALL.test(text);
  const forbids = (typed: string): boolean =>
    forbidsAll || forbidden.some((start) => `${canonical(typed.split(" "))} `.startsWith(start));
  const usable = mentions.filter(
    ({ words, context, forbidden }) =>
      !forbidden &&
      !forbidsAll &&
      PLAIN_COMMAND.test(words.join(" ")) &&
      (WHOLE_SUITE.test(context) || !PART_OF_SUITE.test(context)),
  );
  const rank = ({ context }: Mention): number => (WHOLE_SUITE.test(context) ? 0 : 1);
  return { files, named: usable.sort((a, b) => rank(a) - rank(b)).map(({ words }) => words), forbids };
}
