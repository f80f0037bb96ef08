import { expect, test } from "bun:test";
import { readingsOf } from "../../src/net/relay/request-target.ts";
import { SecretSwap, standInFor } from "../../src/net/relay/secrets.ts";

const secretOf = (real) => ({ real, standIn: standInFor(real) });

test("a stand-in keeps a token's kind, and no word of a passphrase", () => {
  expect(standInFor("sk-ant-made0up7Qz4-LmX9vT2b_K8wR5nY")).toStartWith("sk-ant-");
  expect(standInFor("purple-walrus-eats-seven-lanterns-2026")).not.toMatch(/purple|walrus/);
});

test("a secret that contains another is concealed whole", () => {
  const [id, pair] = [secretOf("made0up7Qz4"), secretOf("made0up7Qz4:LmX9vT2bK8wR5nY")];
  expect(new SecretSwap([id, pair]).conceal(`${pair.real} ${id.real}`)).toBe(`${pair.standIn} ${id.standIn}`);
});

test.each([
  ["a URL", encodeURIComponent],
  ["JSON", (text) => text.replaceAll("/", "\\/")],
])("a secret is concealed as %s escapes it, and the length stays", (_, escaped) => {
  const secret = secretOf("made0up/7Qz4+LmX9vT2b==");
  expect(new SecretSwap([secret]).conceal(escaped(secret.real))).toBe(escaped(secret.standIn));
});

test.each([
  ['{"query":"{ a(search: \\"50%\\") }"}', true],
  ['{"query":"\\u006dutation { a }"}', false],
  ['{"query":"{ a }","variables":"&query=%6dutation{a}&"}', false],
])("whether the GraphQL body %s only reads: %p", (body, isQuery) => {
  const [reading] = readingsOf({ line: ["POST", "/graphql", "HTTP/1.1"], headers: [] }, Buffer.from(body));
  expect(reading.isQuery).toBe(isQuery);
});
