// Takes each step that a pack's own tests expect to be blocked, and does what the reason's `next:` says.
import { expect, test } from "bun:test";
import { PACKS } from "../../policies/index.ts";
import { runTests } from "../../src/check/tests.ts";
import { compile } from "../../src/compile/compile.ts";
import { wordReport } from "../../src/feedback/reason.ts";
import { expandBraces } from "../../src/policy/glob.ts";
import { parsePolicy } from "../../src/policy/parse.ts";
import { SITE } from "../policy/samples.ts";

const quoted = (command: string) => command.replace(/\S+/g, '"$&"');

/** Each kind of advice, and the steps of a test that follow it. */
const DEEDS: [RegExp, (found: string) => string][] = [
  [/^ask a person to run `actplane approve (\S+)` in another terminal$/, (rule) => `approve ${rule}`],
  [/^run `([^`]+)`(?: until it exits 0)?$/, (command) => `exec ${quoted(command)} exits 0`],
  [/^do it through `([^`]+)`$/, (command) => `exec ${quoted(command)}`],
  [/^change (\S+?),?(?: |$)/, (value) => `write "${expandBraces({ value })[0].replace(/\*+|(?<=\/)$/g, "x")}"`],
];
/** Advice that names no step of this process. */
const GENERAL = /^(follow the rule|tell the person you work for|use a process that has not read|.*`actplane clear )/;

/** Each way that the advice offers, as a `use` line and the steps to take first. */
function waysIn(next: string, use: string): [use: string, steps: string[]][] {
  const line = /`(use ".*?)` in the policy/.exec(next)?.[1];
  const offered = (/^.*?(?=, then try again|\.( |$))/.exec(next)?.[0] ?? "").split(", or ");
  const ways = offered
    .filter((way) => !GENERAL.test(way))
    .map((way) =>
      way.split(", and ").map((deed) => {
        const [shape, step] = DEEDS.find(([each]) => each.test(deed)) ?? [];
        if (!step) throw new Error(`nobody can follow this: ${deed}`);
        return step(shape.exec(deed)[1]);
      }),
    );
  return [...ways.map((steps) => [use, steps]), ...(line ? [[line, []]] : [])];
}

function reasonsOf(use: string, steps: string[]) {
  // A test ends at the first step that does not go as it says, so only the last one says anything.
  const bare = steps.map((step) => `  ${step.replace(/ => \w+$/, "")}`);
  const policy = parsePolicy(`${use}\ntest "t":\n${bare.join("\n")} => allow`, "AGENTS.ap");
  const layer = compile(policy, { id: 1, site: SITE });
  const actor = { pid: 2, session: 2, domain: 0, harness: false, program: "sh" };
  let reasons = [];
  runTests(layer, SITE, (firings, snapshot) => {
    reasons = wordReport({ kind: "rules", actor, firings, snapshot }, { root: SITE.root, layerOf: () => layer });
  });
  return reasons;
}

const WITH_RULES = Object.entries(PACKS).filter(([name, text]) => parsePolicy(text, name).rules.length > 0);

test.each(WITH_RULES)("the advice of %s works", (name, text) => {
  const use = `use "${name}"`;
  let reasons = 0;
  for (const { steps } of parsePolicy(text, name).tests) {
    const lines = steps.map(({ span }) => text.slice(span.start, span.end).replace(/^approve /, `approve ${name}/`));
    for (const [at, step] of lines.entries()) {
      if (steps[at].expect === undefined || steps[at].expect === "allow") continue;
      const before = lines.slice(0, at);
      for (const { rule, place, next = "", why = "" } of reasonsOf(use, [...before, step])) {
        reasons++;
        expect(next).not.toMatch(/\||=\*|…/);
        expect(why).not.toMatch(/run under `[^`]*(\||=\*)/);
        for (const [line, deeds] of waysIn(next, use)) {
          const left = reasonsOf(line, [...before, ...deeds, step]).filter((each) => each.place === place);
          expect(left.map(() => `${rule} still stops ${step} after ${line} ${deeds}`)).toEqual([]);
        }
      }
    }
  }
  expect(reasons).toBeGreaterThan(0);
});
