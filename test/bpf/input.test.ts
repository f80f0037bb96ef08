import { expect, test } from "bun:test";
import { PACKS } from "../../policies/index.ts";
import { HEADER, NODE, TRIGGER } from "../../src/compile/layout.ts";
import { Input } from "../../src/engine/bpf/helper/input.ts";
import { MalformedTables, validateTables } from "../../src/engine/bpf/helper/validate.ts";
import { encodeFrame, FrameReader } from "../../src/engine/frames.ts";
import { Monitor } from "../../src/evaluate/monitor.ts";
import { Random, seeds } from "../model/random.ts";
import { layerOf } from "./tables.ts";

const GUARD = { files: ["/state/log"], folders: ["/state"], daemons: [], harness: ["codex"] };
const POLICY = `
source SECRET = file ".env"
rule a: block exec "git" "commit" in "./**" unless after exec "go" "test" exits 0 since write "*.go"
rule b: block connect "*" if SECRET unless target "localhost" "*.example.com"
rule c: block write "go.mod" unless approved
rule d: notify finish if after write "specs/**"`;

const program = (name) => ({ invoked: name, resolved: `/usr/bin/${name}` });
const exec = (...argv) => ({
  op: "exec",
  program: program(argv[0]),
  argv,
  environment: () => ["A=b"],
  cwd: "/project",
  origin: "outside",
});
const OPERATIONS = [
  ...[".env", "go.mod", "a.go", "specs/a"].map((name) => ({
    op: "open",
    file: { path: `/project/${name}`, id: name },
    read: true,
    write: true,
    create: false,
  })),
  { op: "rename", from: { path: "/project/specs", folder: true }, to: { path: "/project/b", folder: true } },
  exec("git", "-C", "x", "commit", "-m", "a"),
  exec("go", "test"),
  { op: "network", endpoint: { kind: "ip", address: "0".repeat(32), port: 80 }, connect: true, recv: false },
  { op: "finish" },
];

/** Judges a mix of operations, and returns the indexes beyond the tables that the evaluator read. */
function strayReads(words) {
  const stray = [];
  const watched = new Proxy(words, {
    get(target, key) {
      const value = target[key];
      if (value === undefined) stray.push(key);
      return typeof value === "function" ? value.bind(target) : value;
    },
  });
  const monitor = new Monitor([{ id: 1, words: watched }]);
  for (const operation of OPERATIONS) monitor.judge(monitor.launch(), operation);
  return stray;
}

test("the helper accepts the tables of every pack, and finds the gates that they move", () => {
  for (const name of Object.keys(PACKS)) {
    const { words, slots } = layerOf(1, `use "${name}"`, { guard: GUARD });
    expect(validateTables(words)).toEqual(expect.arrayContaining([...slots.gates.keys()]));
  }
});

test("damaged tables are refused, or else every walk of them ends and stays inside", () => {
  const { words: sound } = layerOf(1, POLICY);
  const outcomes = { refused: 0, accepted: 0 };
  for (const seed of seeds(1500)) {
    const random = new Random(seed);
    const words = sound.slice();
    for (let left = 1 + random.below(4); left > 0; left--) {
      const at = random.below(random.chance(0.2) ? HEADER.size + 8 : words.length);
      words[at] = random.pick([0, 1, at, words[at] + 1, words.length - 1, random.below(words.length), 2 ** 32 - 1]);
    }
    try {
      validateTables(words);
    } catch (error) {
      expect(error).toBeInstanceOf(MalformedTables);
      outcomes.refused++;
      continue;
    }
    expect({ seed, stray: strayReads(words) }).toEqual({ seed, stray: [] });
    outcomes.accepted++;
  }
  if (!process.env.SEED) expect(Math.min(outcomes.refused, outcomes.accepted)).toBeGreaterThan(50);
});

test("a refusal names the damage", () => {
  const { words: sound } = layerOf(1, POLICY);
  const damaged = (change) => () => {
    const words = sound.slice();
    change(words);
    validateTables(words);
  };
  const conditions = Array.from({ length: 32 }, (_, at) => sound[sound[HEADER.triggers] + at * TRIGGER.size]);
  const node = conditions.find((condition) => condition > 1);
  expect(damaged((words) => words.set([node], node + NODE.yes))).toThrow("a condition that loops");
  expect(damaged((words) => words.set([words.length], HEADER.files))).toThrow("out of bounds");
  expect(damaged((words) => words.set([1 << 20], HEADER.factWords))).toThrow("regions of facts");
  expect(() => validateTables(sound.subarray(0, -1))).toThrow("the header");
  expect(() => validateTables(new Uint32Array())).toThrow("their size");
});

test("frames survive being cut anywhere, and a huge one is refused before it is read", () => {
  const layers = [
    { id: 1, words: Uint32Array.of(7, 8) },
    { id: 2, words: Uint32Array.of(9) },
  ];
  const stream = Buffer.concat([...encodeFrame({ name: "é", args: layers }), ...encodeFrame([])]);
  for (let cut = 0; cut <= stream.length; cut++) {
    const reader = new FrameReader();
    const frames = [...reader.push(stream.subarray(0, cut)), ...reader.push(stream.subarray(cut))];
    expect(frames).toEqual([{ name: "é", args: layers }, []]);
  }
  expect(() => new FrameReader().push(Buffer.alloc(8, 0xff))).toThrow("too long");
});

test("a message cannot smuggle a path, a fraction or words that it did not send", () => {
  for (const pid of ["../1", 1.5, -1, null, [1], 2 ** 31]) {
    expect(() => new Input({ pid }).field("pid").integer(1)).toThrow("bad `pid`");
  }
  const layer = { id: 1, words: Uint32Array.of(7) };
  expect(() => new FrameReader().push(Buffer.concat(encodeFrame([layer, { id: 2, payloadWords: 1 }])))).toThrow(
    "lacks the tables",
  );
  expect(() => new Input([{ id: 1, words: [7] }]).layers()).toThrow("bad `words`");
  expect(new Input([layer]).layers()).toEqual([layer]);
});
