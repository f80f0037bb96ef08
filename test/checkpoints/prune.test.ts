import { expect, test } from "bun:test";
import { existsSync, utimesSync } from "node:fs";
import { capture, subjectAt } from "../../src/checkpoints/capture.ts";
import { entryAt } from "../../src/checkpoints/compare.ts";
import { readContents } from "../../src/checkpoints/contents.ts";
import { LIMITS } from "../../src/checkpoints/limits.ts";
import { prune } from "../../src/checkpoints/prune.ts";
import { Store } from "../../src/checkpoints/store.ts";
import { createProject } from "../support/project.ts";

async function open() {
  const project = await createProject({ ordinaryUser: false });
  const store = new Store(project.path("../stores/this"));
  const subject = subjectAt(project.root, []);
  const take = async (run, timeMs = Date.now()) =>
    store.record({ ...(await capture(store, subject, true)), run, subject, occasion: "end", timeMs });
  const read = async ({ files }, path) =>
    (await Array.fromAsync(readContents(store, subject, [entryAt(store, files, path).id])))[0]?.[1].toString();
  return { project, store, take, read, runs: () => store.checkpoints().map(({ run }) => run) };
}

test("old checkpoints and idle stores go, and what git has dropped is kept for as long as one needs it", async () => {
  const { project, store, take, read, runs } = await open();
  await project.shell("echo old >old; echo once staged >kept; git add kept; mkdir ../stores/idle; sleep 0.1");
  utimesSync(project.path("../stores/idle"), 1, 1);
  const oldId = entryAt(store, (await take("old", 1)).files, "old").id;
  await project.shell("rm old; git rm -q --cached kept; git gc -q --prune=now");
  expect(await prune(store, await take("recent"))).toBe(1);
  expect([runs(), store.has(oldId), existsSync(project.path("../stores/idle"))]).toEqual([["recent"], false, false]);
  const later = await take("later", Date.now() + 2 * LIMITS.ageMs);
  await prune(store, later);
  expect(await project.shell("find ../stores/this/git/objects -path '*/??/*'")).toBe("");
  expect([await read(later, "kept"), await read(later, "README.md")]).toEqual(["once staged\n", "# Sample\n"]);
});

test("past the size of a store the oldest checkpoints go, and equal content is stored once", async () => {
  const { project, store, take, runs } = await open();
  for (const run of ["a", "b", "c"]) {
    await project.shell("head -c 1000000 /dev/urandom | tee one >two");
    await take(run);
  }
  const latest = await take("d");
  expect(store.bytes).toBeLessThan(3.5e6);
  const { storeBytes } = LIMITS;
  LIMITS.storeBytes = 1.5e6;
  await prune(store, latest).finally(() => Object.assign(LIMITS, { storeBytes }));
  expect(runs()).toEqual(["c", "d"]);
});
