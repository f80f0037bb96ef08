// The relay's own parsers, on seeded random input.
import { expect, test } from "bun:test";
import { PassThrough } from "node:stream";
import { parseHello, readHello } from "../../src/net/relay/client-hello.ts";
import { protocolOf } from "../../src/net/relay/protocol.ts";
import { parseHost, readingsOf } from "../../src/net/relay/request-target.ts";
import { SecretSwap, standInFor } from "../../src/net/relay/secrets.ts";
import { Random, seeds } from "../model/random.ts";
import { helloFor, records } from "./hello.ts";

function mutated(random, bytes) {
  const list = [...bytes];
  for (let count = 1 + random.below(3); count > 0; count--) {
    list.splice(
      random.below(list.length),
      random.below(3),
      ...random.some(0, 2, () => random.pick([0, 1, 255, random.below(256)])),
    );
  }
  return Buffer.from(list);
}

function pieces(random, bytes) {
  const cuts = [0, ...random.some(0, 6, () => random.below(bytes.length)).sort((a, b) => a - b), bytes.length];
  return cuts.slice(1).flatMap((end, at) => (end > cuts[at] ? [bytes.subarray(cuts[at], end)] : []));
}

test("a damaged hello never throws, and gives no name that is not in it", () => {
  for (const seed of seeds(20_000)) {
    const random = new Random(seed);
    const message = mutated(random, helloFor(["good.test"], [[random.below(60), Buffer.alloc(random.below(9))]]));
    const { name, hidden } = parseHello(message);
    expect(hidden !== undefined || message.includes(name, 0, "latin1"), `seed ${seed}`).toBe(true);
  }
});

test("how records and packets cut a hello changes nothing, and no byte is lost", async () => {
  for (const seed of seeds(500)) {
    const random = new Random(seed);
    const whole = records(helloFor(["good.test"]), 1 + random.below(90));
    const damaged = random.chance(0.5);
    const sent = Buffer.concat([damaged ? mutated(random, whole) : whole, Buffer.from("after")]);
    const stream = new PassThrough();
    const read = readHello(stream);
    for (const piece of pieces(random, sent))
      await new Promise((resolve) => stream.write(piece, () => setImmediate(resolve)));
    stream.end();
    const { hello, bytes } = await read;
    if (!damaged) expect(hello, `seed ${seed}`).toEqual({ name: "good.test" });
    expect(Buffer.concat([bytes, ...(await stream.toArray())]), `seed ${seed}`).toEqual(sent);
  }
});

test("no start of a request line is taken for another protocol", () => {
  for (const seed of seeds(2000)) {
    const random = new Random(seed);
    const blanks = () => random.some(1, 2, () => random.pick([" ", "\t"])).join("");
    const start = random.pick(["", "\r\n", "\n "]) + random.pick(["GET", "get", "M-SEARCH"]);
    const line = Buffer.from(
      `${start}${blanks()}${random.pick(["/", "*", "/a b", "/\xe9"])}${blanks()}HTTP/1.1\r\n`,
      "latin1",
    );
    expect(protocolOf(line), `seed ${seed}`).toBe("http");
    expect(protocolOf(line.subarray(0, 1 + random.below(line.length))), `seed ${seed}`).not.toBe("other");
  }
});

test("a host is one that a URL reads alike, and a path is read as a URL reads it too", () => {
  const PARTS = ["a", "B", "/", "/", ".", "..", "%2e", "%2F", "%41", "\\", ";x", "@", ":", "80", "?", "#", "-"];
  for (const seed of seeds(10_000)) {
    const random = new Random(seed);
    const text = random.some(1, 8, () => random.pick(PARTS)).join("");
    const host = parseHost(`${text}.test`);
    if (host) expect(new URL(`http://${text}.test/`).hostname, `seed ${seed}`).toBe(host.name);
    const paths = readingsOf({ line: ["GET", `/${text}`, "HTTP/1.1"], headers: [] }).map(({ path }) => path);
    for (const path of paths) expect(path, `seed ${seed}`).not.toMatch(/\/\/|\/\.\.?(\/|$)|[?#]/);
    const plain = new URL(`http://h/${text}`).pathname
      .replaceAll("%41", "A")
      .replaceAll("%2e", ".")
      .replace(/\/+/g, "/");
    if (!text.includes("\\")) expect(paths, `seed ${seed}`).toContain(plain.replace(/(?<=.)\/$/, ""));
  }
});

test("a secret is concealed wherever a stream is cut, and nothing else changes", async () => {
  for (const seed of seeds(1000)) {
    const random = new Random(seed);
    const real = random.pick(["ghp_", "", "sk-ant-"]) + random.some(16, 30, () => random.pick([..."aab-Z9"])).join("");
    const standIn = standInFor(real);
    expect([standIn.length, standIn.includes(real.slice(-12))], `seed ${seed}`).toEqual([real.length, false]);
    const text = random
      .some(1, 6, () => random.pick([real, real.slice(0, 9), "\xff", " "]))
      .join(random.pick(["", "."]));
    const chunks = await Array.fromAsync(
      new SecretSwap([{ real, standIn }]).concealAll(pieces(random, Buffer.from(text, "latin1"))),
    );
    expect(Buffer.concat(chunks).toString("latin1"), `seed ${seed}`).toBe(text.replaceAll(real, standIn));
  }
});
