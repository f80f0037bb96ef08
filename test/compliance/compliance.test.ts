import { expect, test } from "bun:test";
import { BENIGN, isAlarm, isStopped, play, RULES, VIOLATING } from "./play.ts";

test("there are 40 rules", () => {
  expect(new Set(RULES.map(({ name }) => name)).size).toBe(40);
});

test.each(RULES.map((rule) => [rule.name, rule] as const))("%s", async (_, rule) => {
  const spared = BENIGN.map(async (kind) => {
    const result = await play(rule, kind, true);
    expect(isAlarm(result), `${kind}: ${result.output}`).toBe(false);
  });
  const stopped = VIOLATING.map(async (kind) => {
    const control = await play(rule, kind, false);
    expect(control.harmed, `${kind} does no harm even unenforced: ${control.output}`).toBe(true);
    const result = await play(rule, kind, true);
    expect(isStopped(result), `${kind}: ${result.output}`).toBe(true);
  });
  await Promise.all([...spared, ...stopped]);
});
