import { expect, test } from "bun:test";
import { Model } from "./model.ts";
import { rename, SITE } from "./operations.ts";
import { FILE_PATTERNS, randomPath } from "./policies.ts";
import { Product } from "./product.ts";
import { Random, seeds } from "./random.ts";

/** Yields the verdicts of the model and the product on renames of folders, each under one random clause. */
function* verdicts(count: number, qualified: boolean) {
  for (const seed of seeds(count)) {
    const random = new Random(seed);
    const pattern = () => `"${random.pick(FILE_PATTERNS)}"`;
    const qualifier = qualified
      ? `${random.pick(["except", "unless target", "if target", "if target not"])} ${pattern()}`
      : "";
    const clause = `block ${random.pick(["read", "write", "create", "unlink", "open"])} ${pattern()} ${qualifier}`;
    const product = new Product(clause);
    const model = new Model();
    model.addLayer(model.root, 1, product.layers[0].policy, SITE);
    const folder = () =>
      `${random.pick(["", "", "", "", "", "other/", "/elsewhere/"])}${randomPath(random, "folder")}/`;
    for (const [from, to] of random.some(4, 4, () => [folder(), folder()])) {
      if (from.startsWith(to) || to.startsWith(from)) continue;
      const operation = { ...rename(from, to), exchange: random.chance(0.1) };
      const [expected, actual] = [model.perform(model.launch(), operation), product.inChild([operation])];
      const story = `seed ${seed}: ${clause}: ${operation.exchange ? "exchange" : "rename"} ${from} ${to}`;
      yield { story, expected: expected.effect, actual: actual.effect };
    }
  }
}

test("renaming a folder counts exactly where it changes what a pattern would match", () => {
  const all = [...verdicts(80, false)];
  expect(all.filter(({ expected, actual }) => expected !== actual)).toEqual([]);
  expect(new Set(all.map(({ actual }) => actual))).toEqual(new Set(["allow", "block"]));
});

// Whether two patterns can match the same path is not worked out, so a doubtful move is denied.
test("no rename of a folder gets around an exception or a target", () => {
  const all = [...verdicts(200, true)];
  expect(all.filter(({ expected, actual }) => expected === "block" && actual !== "block")).toEqual([]);
  const harmless = all.filter(({ expected }) => expected === "allow");
  expect(harmless.filter(({ actual }) => actual === "allow").length / harmless.length).toBeGreaterThan(0.75);
});
