import "./only-in-guest.ts";
import { expect, test } from "bun:test";
import { existsSync, utimesSync, writeFileSync } from "node:fs";
import { KEY } from "../../src/engine/bpf/abi.ts";
import { ensureAttached } from "../../src/engine/bpf/helper/loader.ts";
import { PIN_ROOT, Pins } from "../../src/engine/bpf/helper/pins.ts";
import { detachWhenIdle, unloadEngines } from "../../src/engine/bpf/helper/slots.ts";
import { DirectRun, PINS } from "./direct.ts";

test("50 runs with different policies share one engine, and leave nothing in it", async () => {
  const ids = new Set();
  const cgroups = [];
  {
    using stack = new DisposableStack();
    const runs = [];
    for (let n = 0; n < 50; n++) runs.push(stack.use(await DirectRun.start(`block write "**/only-${n}"`)));
    const script = (n) => `: >only-${(n + 1) % 50} && : >only-${(n + 49) % 50} && ! (: >only-${n})`;
    expect(await Promise.all(runs.map((direct, n) => direct.does(script(n))))).toEqual(Array(50).fill(0));
    for (const [n, direct] of runs.entries()) {
      direct.drain();
      const targets = direct.events.flatMap(([, report]) => report.firings.map(({ target }) => target));
      expect(targets).toEqual([`${direct.root}/only-${n}`]);
      // This process is in no run.
      writeFileSync(`${direct.root}/only-${n}`, "");
      ids.add(direct.run.state.id);
      cgroups.push(direct.run.domains.all.get(0).cgroup.path);
    }
  }
  for (const name of ["layers", "processes", "labels", "marks"]) {
    expect(
      PINS.map(name)
        .entries()
        .some(([key]) => ids.has(KEY.get(key, 0, "run"))),
    ).toBe(false);
  }
  expect(cgroups.filter((path) => existsSync(path))).toEqual([]);
});

test("two versions enforce side by side, and an idle engine is detached but not verified again", async () => {
  const other = new Pins("other");
  using ours = await DirectRun.start('block write "ours"');
  {
    using theirs = await DirectRun.start('block write "theirs"', { pins: other });
    expect(await theirs.does(": >ours && ! (: >theirs)")).toBe(0);
    expect(await ours.does(": >theirs && ! (: >ours)")).toBe(0);
    expect(other.list("programs").filter((name) => name.includes("__"))).toEqual([]);
    detachWhenIdle(other);
    expect(await theirs.does("! (: >theirs)")).toBe(0);
  }
  utimesSync(other.path("runs"), 1, 1);
  detachWhenIdle(other);
  // As the exit of the helper would.
  other.releaseLinks();
  expect(other.list("links")).toEqual([]);
  // No image is needed now.
  ensureAttached(other, 0, new Uint8Array());
  {
    using again = await DirectRun.start('block write "theirs"', { pins: other });
    expect(await again.does(": >ours && ! (: >theirs)")).toBe(0);
  }
  unloadEngines();
  expect(existsSync(`${PIN_ROOT}/other`)).toBe(false);
  expect(await ours.does("! (: >ours)")).toBe(0);
});
