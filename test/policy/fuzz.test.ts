// `scripts/test --fuzz N` gives a longer run. ACTPLANE_FUZZ_SEED repeats one that failed.
import { expect, test } from "bun:test";
import { checkPolicy } from "../../src/check/check.ts";
import { PolicyError } from "../../src/policy/error.ts";
import { formatPolicy } from "../../src/policy/format.ts";
import { formatPolicyError, parsePolicy } from "../../src/policy/parse.ts";
import { KEYWORDS } from "../../src/policy/syntax.ts";
import { meaning, SAMPLES, SITE, TOUR } from "./samples.ts";

const ROUNDS = Number(process.env.ACTPLANE_FUZZ_ROUNDS ?? 800);
const SEED = Number(process.env.ACTPLANE_FUZZ_SEED ?? 1);

const MARKS = [
  '"',
  "\\",
  "(",
  ")",
  ":",
  "=",
  "=>",
  "$",
  "$code",
  "#",
  "\n",
  "\n  ",
  "\r",
  "\t",
  "\0",
  "\x1b",
  "“",
  "256",
];
const GLOBS = [
  "*",
  "**",
  "**/",
  "/",
  "./",
  "../",
  "~/",
  "?",
  "[",
  "]",
  "[!a-c]",
  "{",
  "}",
  "{a,b}",
  "{,}",
  ",",
  "-",
  "--",
];
const TEXTS = ["é", "😀", "\\*", "\\\\", "=", ":", ".", "unix:", "@", ":80", "git", "__proto__"];

function chooser(seed) {
  let count = 0;
  const below = (limit) => Bun.hash.xxHash32(`${seed} ${count++}`) % limit;
  return { below, pick: (items) => items[below(items.length)] };
}

function mutate(text, { below, pick }) {
  const lexemes = text.match(/"(?:[^"\\\n]|\\.)*"|#.*|\s+|[^\s"]+|"/g) ?? [""];
  const at = below(lexemes.length);
  const string = pick(lexemes.flatMap((lexeme, index) => (/^".*"$/.test(lexeme) ? [index] : []))) ?? at;
  const cut = 1 + below(Math.max(1, lexemes[string].length - 1));
  const piece = () => pick(below(3) ? GLOBS : TEXTS);
  pick([
    () => lexemes.splice(at, 1 + below(3)),
    () => lexemes.splice(at, below(2), ` ${pick([...KEYWORDS])} `),
    () => lexemes.splice(at, below(2), pick(MARKS)),
    () => lexemes.splice(at, 0, ...lexemes.slice(below(lexemes.length)).slice(0, 8)),
    () => lexemes.splice(at, 0, pick([" ", "\n", "\n\n\n", " # note\n", "\n   # note\n "])),
    () => lexemes.splice(string, 1, lexemes[string].slice(0, cut) + piece() + lexemes[string].slice(cut)),
    () => lexemes.splice(string, 1, `"${Array.from({ length: 1 + below(5) }, piece).join("")}"`),
  ])();
  return lexemes.join("");
}

const commentsOf = (text) => (text.match(/"(?:[^"\\]|\\.)*"|#[^\r\n]*/g) ?? []).filter((each) => each[0] === "#");
const unnamed = (policy) => meaning({ ...policy, rules: policy.rules.map(({ name, ...rule }) => rule) });

/** The policy, or undefined for a text that is properly refused. */
function accepted(text) {
  try {
    const policy = parsePolicy(text, "f.ap");
    checkPolicy(policy, SITE, [{ text, file: "f.ap" }]);
    return policy;
  } catch (error) {
    if (!(error instanceof PolicyError)) throw error;
    expect(error.span?.line).toBeGreaterThan(0);
    expect(error.suggestion).toBeString();
    expect(formatPolicyError(error).replaceAll("\n", "")).not.toMatch(/\p{Cc}/u);
  }
}

/** Returns whether the text is a valid policy. */
function examine(text) {
  const policy = accepted(text);
  if (!policy) return false;
  const formatted = formatPolicy(text, "f.ap");
  expect(unnamed(parsePolicy(formatted, "f.ap"))).toEqual(unnamed(policy));
  expect(formatPolicy(formatted, "f.ap")).toBe(formatted);
  expect(commentsOf(formatted)).toEqual(commentsOf(text).map((comment) => comment.trimEnd()));
  return true;
}

test("a damaged policy is refused with a place and a suggestion, or compiles and formats to the same meaning", () => {
  let valid = 0;
  for (let round = 0; round < ROUNDS; round++) {
    const random = chooser(`${SEED} ${round}`);
    let text = random.below(3) ? random.pick(SAMPLES) : TOUR;
    for (let edits = 1 + random.below(4); edits > 0; edits--) text = mutate(text, random);
    try {
      if (examine(text)) valid++;
    } catch (cause) {
      throw new Error(`seed ${SEED}, round ${round}: ${cause.stack}\n${text}`);
    }
  }
  expect(valid).toBeGreaterThan(ROUNDS / 10);
  expect(valid).toBeLessThan(ROUNDS);
});
