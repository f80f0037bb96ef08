import { expect, test } from "bun:test";
import type { Process } from "../../src/evaluate/monitor.ts";
import { Monitor } from "../../src/evaluate/monitor.ts";
import { describe, PORTS, randomOperation } from "./histories.ts";
import type { Outcome } from "./model.ts";
import { randomPolicy } from "./policies.ts";
import { compileText, Product } from "./product.ts";
import { Random, seeds } from "./random.ts";

const denies = ({ effect }: Outcome) => effect === "block" || effect === "kill";

/**
 * Plays one random history on both. Only what `strict` allows happens, in either, so `compare` always
 * sees two verdicts on the same past. `meddle` may change the layers of `strict` before each step.
 */
function play(
  random: Random,
  [plain, strict]: [Product, Product],
  compare: (plain: Outcome, strict: Outcome, operation: string) => void,
  meddle?: (process: Process) => void,
): void {
  const live = [[plain.launched, strict.launched]];
  for (let step = 0; step < 100; step++) {
    const at = random.below(live.length);
    const [one, other] = live[at];
    meddle?.(other);
    const roll = random.below(100);
    if (roll < 15) live.push([plain.monitor.fork(one), strict.monitor.fork(other)]);
    else if (at && roll < 30) {
      const status = random.below(2);
      live.splice(at, 1);
      plain.monitor.exit(one, status);
      strict.monitor.exit(other, status);
    } else {
      const operation = randomOperation(random);
      const outcome = strict.perform(other, operation);
      compare(
        denies(outcome) ? plain.judge(one, operation) : plain.perform(one, operation),
        outcome,
        describe(operation),
      );
    }
  }
}

test("the order of rules and declarations never matters", () => {
  for (const seed of seeds(40)) {
    const random = new Random(seed);
    const { text, declarations, rules } = randomPolicy(random, { ports: PORTS });
    const shuffled = random.shuffled([...declarations, ...rules]).join("\n");
    play(random, [new Product(text), new Product(shuffled)], (one, other, operation) =>
      expect(other, `seed ${seed}: ${operation}`).toEqual(one),
    );
  }
});

test("adding a rule never permits more", () => {
  for (const seed of seeds(40)) {
    const random = new Random(seed);
    const { text, declarations, rules } = randomPolicy(random, { ports: PORTS });
    const fewer = [...declarations, ...rules.slice(1)].join("\n");
    play(random, [new Product(fewer), new Product(text)], (before, after, operation) => {
      const others = after.rules.filter((rule) => rule !== "r0");
      expect(others, `seed ${seed}: ${operation}\n${text}`).toEqual(before.rules);
      expect(denies(after) || !denies(before)).toBe(true);
    });
  }
});

test("no sequence of layers, retirements and child domains permits what the root layer denies", () => {
  let denials = 0;
  for (const seed of seeds(30)) {
    const random = new Random(seed);
    const root = randomPolicy(random, { ports: PORTS });
    const [plain, layered] = [new Product(root.text), new Product(root.text)];
    const { monitor, layers } = layered;
    const meddle = (process: Process) => {
      if (random.chance(0.88)) return;
      if (random.chance(0.4)) {
        const layer = random.pick(process.domain.stack);
        const retire = () => monitor.retireLayer(process.domain, layer.id);
        if (process.domain.added.has(layer)) retire();
        else expect(retire).toThrow("only a layer that it added");
        return;
      }
      const id = layers.length + 1;
      const { text } = randomPolicy(random, { prefix: `L${id}`, inherited: root.labels, ports: PORTS });
      layers.push(compileText(`${text}\ntrust exec "**"`, id, [layers[0]]));
      if (random.chance(0.5)) monitor.addLayer(process.domain, layers[id - 1]);
      else monitor.createDomain(process, [layers[id - 1]]);
    };
    const compare = (alone: Outcome, stacked: Outcome, operation: string) => {
      const fromRoot = stacked.rules.filter((rule) => rule.startsWith("r"));
      expect(fromRoot, `seed ${seed}: ${operation}`).toEqual(alone.rules);
      expect(denies(stacked) || !denies(alone)).toBe(true);
      denials += Number(denies(alone));
    };
    play(random, [plain, layered], compare, meddle);
  }
  expect(denials).toBeGreaterThan(0);
});

test("a reload that changes nothing keeps all state, and a snapshot holds all that a verdict needs", () => {
  for (const seed of seeds(20)) {
    const random = new Random(seed);
    const { text, declarations, rules } = randomPolicy(random, { ports: PORTS });
    const [plain, reloaded] = [new Product(text), new Product(text)];
    const meddle = (process: Process) => {
      if (random.chance(0.05)) reloaded.reload(random.shuffled([...declarations, ...rules]).join("\n"));
      const operation = randomOperation(random);
      if (operation.op !== "exec" || operation.program.id) return;
      const copy = Monitor.restore(reloaded.layers, JSON.parse(JSON.stringify(reloaded.monitor.snapshot(process))));
      expect(copy.monitor.judge(copy.process, operation).firings).toEqual(
        reloaded.monitor.judge(process, operation).firings,
      );
    };
    play(
      random,
      [plain, reloaded],
      (one, other, operation) => expect(other, `seed ${seed}: ${operation}`).toEqual(one),
      meddle,
    );
  }
});
