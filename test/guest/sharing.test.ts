import { expect, test } from "bun:test";
import { existsSync, readdirSync, utimesSync, writeFileSync } from "node:fs";
import { KEY, MAX } from "../../src/engine/bpf/abi.ts";
import { PIN_ROOT, Pins } from "../../src/engine/bpf/helper/pins.ts";
import { unloadWhenIdle } from "../../src/engine/bpf/helper/slots.ts";
import { ERRNO } from "../../src/system/libc.ts";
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
      const targets = direct.events.flatMap(({ report }) => report.firings.map(({ target }) => target));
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

test("two versions enforce side by side, and an idle engine is unloaded", async () => {
  const other = new Pins("other");
  using ours = await DirectRun.start('block write "ours"');
  {
    using theirs = await DirectRun.start('block write "theirs"', { pins: other });
    expect(await theirs.does(": >ours && ! (: >theirs)")).toBe(0);
    expect(await ours.does(": >theirs && ! (: >ours)")).toBe(0);
    expect(other.list("programs").filter((name) => name.includes("__"))).toEqual([]);
    unloadWhenIdle(other);
    expect(await theirs.does("! (: >theirs)")).toBe(0);
  }
  utimesSync(other.path("runs"), 1, 1);
  unloadWhenIdle(other);
  expect(existsSync(`${PIN_ROOT}/other`)).toBe(false);
  expect(await ours.does("! (: >ours)")).toBe(0);
});

test("a full ring counts what it drops, and every operation is still denied", async () => {
  using direct = await DirectRun.start('block write "a"', { puppet: "python" });
  const attempts = 40_000;
  const seize = `libc.ptrace(0x4206, ${process.pid}, 0, 0)`;
  direct.draining = false;
  expect(await direct.does(`assert all(${seize} == -1 for _ in range(${attempts}))`)).toBe(0);
  let kept = 0;
  while (direct.run.ring.take()) kept++;
  const [{ lost }] = direct.run.takeEvents();
  expect(lost).toBeGreaterThan(0);
  expect(kept + lost).toBe(attempts);
});

test("with no room for a label, the operation that needs it is denied and reported", async () => {
  using direct = await DirectRun.start('source SECRET = file ".env"\nblock write "public" if SECRET', {
    puppet: "python",
  });
  writeFileSync(`${direct.root}/.env`, "secret");
  const entries = direct.run.state.counter("entries");
  Atomics.add(entries, 0, MAX.runEntries);
  expect(await direct.does('open(".env").read()')).toBe(ERRNO.EPERM);
  expect(direct.events.map(({ report }) => [report.kind, report.cause])).toEqual([
    ["fault", expect.stringContaining("no room")],
  ]);
  Atomics.sub(entries, 0, MAX.runEntries);
  expect(await direct.does('open(".env").read()')).toBe(0);
  expect(await direct.does('open("public", "w")')).toBe(ERRNO.EPERM);
});

test("a full map of jobs or execs lets through nothing that a gate or a lineage forbids", async () => {
  using direct = await DirectRun.start(`
    block write "gated" unless after exec "true" exits 0 since write "edited"
    block write "inherited" if lineage-includes exec "env"`);
  const { state } = direct.run;
  for (const name of ["jobs", "execs"]) {
    expect(await direct.does("/bin/true && : >gated")).toBe(0);
    const map = PINS.map(name);
    const key = state.key(0xffffff);
    expect(() => {
      for (let id = 0; ; id++) {
        key.writeUInt32LE(id, KEY.offsets.id);
        map.set(key, 0);
      }
    }).toThrow("too long");
    await direct.does("/bin/true; : >edited && : >gated && : >escaped; /usr/bin/env touch inherited");
    state.sweep(name, (layer) => layer === 0xffffff);
    expect([name, readdirSync(direct.root).filter((file) => /escaped|inherited/.test(file))]).toEqual([name, []]);
  }
});
