import "./only-in-guest.ts";
import { expect, test } from "bun:test";
import { ACTION, HEADER, PROCESS, TRIGGER } from "../../src/compile/layout.ts";
import { SUBMIT } from "../../src/engine/bpf/authority-abi.ts";
import { Arena } from "../../src/engine/bpf/helper/arena.ts";
import { Authority } from "../../src/engine/bpf/helper/authority.ts";
import { locked } from "../../src/engine/bpf/helper/pins.ts";
import { ERRNO } from "../../src/system/libc.ts";
import { layerOf } from "../bpf/tables.ts";
import { DirectRun, PINS } from "./direct.ts";

const POLICY = 'source SECRET = file ".env"\nrule vendored: block write "vendor"';
const touch = (name) => `open("${name}", "w").close()`;

/** All that a submission could change. */
function engineState({ run }) {
  const layers = Array.from(PINS.map("layers").entries(), ([key, value]) => Bun.hash(value, Bun.hash(key)));
  return [Bun.hash(PINS.map("domains").values), run.state.get("epoch"), run.state.get("uses"), layers.sort()];
}

test("the kernel rejects what a request has no authority for, names the cause, and changes nothing", async () => {
  using stranger = await DirectRun.start(POLICY);
  using direct = await DirectRun.start(POLICY, { puppet: "python" });
  const { run, root } = direct;
  const own = (id, text, inherited) => layerOf(id, text, { root, inherited });
  const top = run.domains.all.get(0);
  run.domains.add(await direct.request(), top, own(2, 'block write "parents"'));
  run.domains.impose(own(9, 'block write "imposed"'));
  const onTop = await direct.request();
  expect(() => run.domains.retire(onTop, top, 9)).toThrow("only a layer that it added itself");
  const siblingLayer = own(3, 'source THEIRS = file "theirs"');
  const sibling = run.domains.createChild(await direct.request(), top, [siblingLayer]);
  const usedUp = await direct.request();
  const child = run.domains.all.get(run.createDomain(usedUp, [own(4, 'block write "launched"')]));

  const [authority, arena] = [new Authority(run.state), new Arena(PINS, run.state.slot)];
  const cgroup = (domain) => BigInt(domain.cgroup.id);
  const place = ({ id, words }, change = () => {}) => {
    const copy = words.slice();
    change(copy);
    return [{ id, ...locked(() => arena.store(copy)) }];
  };
  const frozen = own(5, 'block write "frozen"');
  const layers = place(frozen);
  const setting = (index, ...values) => place(frozen, (words) => words.set(values, index));
  const acting = (...action) => setting(frozen.words[HEADER.triggers] + TRIGGER.action, ...action);
  const retiring = (id) => ({ kind: SUBMIT.retire, layers: [{ id, base: 0, words: 0 }] });
  const valid = { kind: SUBMIT.add, request: await direct.request(), target: cgroup(child), layers };
  const attempts = {
    "another run's domain": ["otherRun", { target: cgroup(stranger.run.domains.all.get(0)) }],
    "another run's id": ["otherRun", { run: stranger.run.state.id }],
    "the parent": ["parent", { target: cgroup(top) }],
    "a child of the parent": ["parent", { kind: SUBMIT.child, target: cgroup(top), cgroup: 1n << 40n }],
    "a sibling": ["otherDomain", { target: cgroup(sibling) }],
    "no domain": ["malformed", { target: 1n << 40n }],
    "a request that nobody made": ["noRequest", { request: 999 }],
    "a request that is used up": ["noRequest", { request: usedUp, target: cgroup(top) }],
    "giving the harness label": ["inheritedLabel", { layers: acting(ACTION.flag, PROCESS.harness) }],
    "shielding from a label beyond its own": ["inheritedLabel", { layers: acting(ACTION.shield, 64) }],
    "testing a sibling's label": [
      "foreignLabel",
      { layers: place(own(5, 'block write "a" if THEIRS', [siblingLayer])) },
    ],
    "retiring the root layer": ["inheritedLayer", retiring(1)],
    "retiring what the parent added": ["inheritedLayer", retiring(2)],
    "retiring a sibling's layer": ["inheritedLayer", retiring(3)],
    "retiring what it was launched with": ["inheritedLayer", retiring(4)],
    "imposing a layer on a child domain": ["malformed", { kind: SUBMIT.impose }],
    "imposing a layer on another run": [
      "otherRun",
      { kind: SUBMIT.impose, target: cgroup(stranger.run.domains.all.get(0)) },
    ],
    "replacing the root layer": ["inheritedLayer", { kind: SUBMIT.replace, layers: [{ ...layers[0], id: 1 }] }],
    "adding under the root layer's id": ["duplicate", { layers: [{ ...layers[0], id: 1 }] }],
    "a second launch": ["duplicate", { kind: SUBMIT.launch, cgroup: 1n << 40n }],
    "one layer twice": ["duplicate", { kind: SUBMIT.child, cgroup: 1n << 40n, layers: [...layers, ...layers] }],
    "another run's tables": ["tables", { layers: [{ ...stranger.run.domains.layer(1), id: 5 }] }],
    "tables beyond the arena": ["tables", { layers: [{ id: 5, base: 2 ** 32 - 1024, words: 2048 }] }],
    "a wrong magic number": ["tables", { layers: setting(HEADER.magic, 0) }],
    "a wrong length": ["tables", { layers: setting(HEADER.words, 1 << 20) }],
    "triggers beyond the tables": ["tables", { layers: setting(HEADER.triggers, frozen.words.length) }],
    "an unknown action": ["tables", { layers: acting(99) }],
    "an unknown kind": ["malformed", { kind: 99 }],
    "a count beyond the record": ["malformed", { kind: SUBMIT.child, count: 1000 }],
  };
  const before = engineState(direct);
  const causeOf = (submit) => {
    try {
      submit();
    } catch (error) {
      return error.cause ?? error;
    }
  };
  for (const [name, [cause, change]] of Object.entries(attempts)) {
    expect([name, causeOf(() => authority.submit({ ...valid, ...change }))]).toEqual([name, cause]);
  }
  expect(causeOf(() => authority.submitRecord(new Uint8Array(16)))).toBe("malformed");
  expect(engineState(direct)).toEqual(before);
  for (const name of ["vendor", "parents", "imposed", "launched"])
    expect(await direct.does(touch(name))).toBe(ERRNO.EPERM);
  expect(await direct.does(touch("frozen"))).toBe(0);

  // The request has outlived every rejection, and is good for one change.
  authority.submit(valid);
  expect(await direct.does(touch("frozen"))).toBe(ERRNO.EPERM);
  expect(await stranger.does(": >frozen")).toBe(0);
  expect(causeOf(() => authority.submit({ ...valid, ...retiring(5) }))).toBe("noRequest");
  authority.submit({ ...valid, ...retiring(5), request: await direct.request() });
  expect(await direct.does(touch("frozen"))).toBe(0);
});

test("a process stands under 40 layers and no more, however many have come and gone", async () => {
  using direct = await DirectRun.start(POLICY, { puppet: "python" });
  const { run, root } = direct;
  const top = run.domains.all.get(0);
  const layers = [0, 1].map((parity) => layerOf(2, `block write "parity-${parity}"`, { root }));
  const add = async (id) => run.domains.add(await direct.request(), top, { id, words: layers[id % 2].words });
  for (let id = 2; id <= 80; id++) {
    await add(id);
    if (id > 2) run.domains.retire(await direct.request(), top, id - 1);
  }
  const verdicts = async () => [await direct.does(touch("parity-0")), await direct.does(touch("parity-1"))];
  expect(await verdicts()).toEqual([ERRNO.EPERM, 0]);
  for (let id = 82; id < 82 + 2 * 37; id += 2) await add(id);
  await add(201);
  expect(run.domains.stackOf(top)).toHaveLength(40);
  expect(await verdicts()).toEqual([ERRNO.EPERM, ERRNO.EPERM]);
  expect(await direct.does(touch("other"))).toBe(0);
  expect(await add(202).catch((error) => error.cause)).toBe("tooMany");
});
