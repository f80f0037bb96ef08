// The relay's handling of one connection, with a gatekeeper that allows good.test and decrypts secret.test.
import { afterAll, expect, test } from "bun:test";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import * as tls from "node:tls";
import { gzipSync } from "node:zlib";
import { RunAuthority } from "../../src/net/relay/authority.ts";
import { relayConnection } from "../../src/net/relay/connection.ts";
import { helloFor, records } from "./hello.ts";

const SECRET = { real: "tok_realRealReal0123456789", standIn: "tok_fakeFakeFake9876543210" };
const [theirs, ours] = [new RunAuthority(["test"]), new RunAuthority(["secret.test"])];
const closers = [];
afterAll(() => {
  for (const close of closers) close();
});

async function listen(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  closers.push(() => server.close());
  return server.address().port;
}

/** A relay in front of a port. `judged` lists what it asked about. */
async function relayTo(port, { isProxy = false, trusted = [theirs.certificate] } = {}) {
  const judged = [];
  const judge = async (text, allowed) => {
    judged.push(text);
    return allowed ? undefined : `denied ${text}`;
  };
  const gatekeeper = {
    isProxy,
    judgeName: (name) => judge(name, /^(good|secret)\.test$/.test(name)),
    judgeHidden: (cause) => judge(cause, false),
    judgeProxied: ({ name, port }) => judge(`${name}:${port}`, name === "good.test"),
    intoTunnel: () => ({ ...gatekeeper, isProxy: false }),
    judgeRequest: async (_, readings) => (readings.some(({ method }) => method === "DELETE") ? "no DELETE" : undefined),
    decryptionFor: async (name) => (name === "secret.test" ? { identity: ours.identityFor(name), trusted } : undefined),
    secretsFor: () => [SECRET],
    refuse: (cause) => `refused ${judged.push(cause)}`,
  };
  const relay = createServer({ allowHalfOpen: true, noDelay: true }, async (client) => {
    const server = connect({ port, host: "127.0.0.1", allowHalfOpen: true, noDelay: true });
    for (const socket of [client, server]) socket.on("error", () => {});
    await relayConnection(client, server, gatekeeper).catch(() => {});
    for (const socket of [client, server]) socket.end();
  });
  return { port: await listen(relay), judged };
}

/** A server that keeps what it gets. `answer` is called with all of that so far. */
async function recorder(answer = () => {}) {
  const closed = Promise.withResolvers();
  const server = createServer((socket) => {
    let got = "";
    socket.on("error", () => {}).on("close", () => closed.resolve(got));
    socket.on("data", (bytes) => {
      got += bytes.toString("latin1");
      answer(socket, got);
    });
  });
  return { port: await listen(server), got: closed.promise };
}

/** Sends the pieces one by one, and returns all that comes back until the connection ends. */
async function talk(socket, pieces, { end = true } = {}) {
  let got = "";
  socket.on("error", () => {}).on("data", (bytes) => (got += bytes.toString("latin1")));
  const closed = new Promise((resolve) => socket.on("close", resolve));
  for (const piece of pieces) {
    socket.write(piece);
    await Bun.sleep(1);
  }
  if (end) socket.end();
  await closed;
  return got;
}

const dial = (port) => connect({ port, host: "127.0.0.1", noDelay: true });
const bytewise = (bytes) => [...Buffer.from(bytes)].map((byte) => Buffer.of(byte));
const get = (host, more = "") => `GET / HTTP/1.1\r\nHost: ${host}\r\n${more}\r\n`;
const answerEach = (socket, got) =>
  got.endsWith("\r\n\r\n") && socket.write("HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok");

test.each([
  ["in one piece", (hello) => [records(hello)]],
  ["over records of three bytes", (hello) => [records(hello, 3)]],
  ["a byte to a packet", (hello) => bytewise(records(hello))],
])("a hello %s reaches the server only if its name is allowed", async (_, split) => {
  for (const [name, allowed] of [
    ["GOOD.test.", true],
    ["evil.test", false],
  ]) {
    const server = await recorder((socket) => socket.write("x".repeat(43)));
    const relay = await relayTo(server.port);
    const pieces = split(helloFor([name]));
    const reply = await talk(dial(relay.port), pieces);
    expect(relay.judged).toEqual([allowed ? "good.test" : name]);
    expect(await server.got).toBe(allowed ? Buffer.concat(pieces).toString("latin1") : "");
    if (!allowed) expect(reply).toBe("\x15\x03\x03\x00\x02\x02\x31");
  }
});

test.each([
  ["no name", records(helloFor([])), /names no host/],
  ["two names", records(helloFor(["good.test", "evil.test"])), /malformed/],
  ["an encrypted name", records(helloFor(["good.test"], [[0xfe0d, Buffer.alloc(40)]])), /ECH/],
  ["a NUL in its name", records(helloFor(["evil.test\0.good.test"])), /no plain name/],
  [
    "an alert before it",
    Buffer.concat([Buffer.of(21, 3, 3, 0, 2, 1, 90), records(helloFor(["evil.test"]))]),
    /malformed/,
  ],
])("a hello with %s is judged as hiding its host", async (_, bytes, cause) => {
  const server = await recorder();
  const relay = await relayTo(server.port);
  await talk(dial(relay.port), [bytes]);
  expect(relay.judged).toEqual([expect.stringMatching(cause)]);
  expect(await server.got).toBe("");
});

test("the hello after a server's request to retry cannot name another host", async () => {
  const retry = Buffer.concat([Buffer.alloc(11), Bun.SHA256.hash("HelloRetryRequest")]);
  for (const second of ["good.test", "evil.test"]) {
    const server = await recorder((socket) => socket.write(retry));
    const relay = await relayTo(server.port);
    const changeCipherSpec = Buffer.of(20, 3, 3, 0, 1, 1);
    await talk(dial(relay.port), [records(helloFor(["good.test"])), changeCipherSpec, records(helloFor([second]))]);
    expect((await server.got).match(/\w+\.test/g)).toEqual(second === "good.test" ? [second, second] : ["good.test"]);
  }
});

test.each([
  ["a second request", [get("good.test") + get("evil.test")]],
  [
    "a request after an upgrade that was not granted",
    [get("good.test", "Connection: upgrade\r\nUpgrade: x\r\n") + get("evil.test")],
  ],
  ["a request sent a byte at a time", bytewise(get("evil.test"))],
  ["a request after blank lines", ["\r\n", "\r\n", get("evil.test")]],
  ["two Host headers", [get("good.test", "Host: evil.test\r\n")]],
  ["a URL for a target", ["GET http://evil.test/ HTTP/1.1\r\nHost: good.test\r\n\r\n"]],
  ["a folded header", [get("good.test", "X: 1\r\n Host: evil.test\r\n")]],
  [
    "two lengths",
    [`${get("good.test", "Content-Length: 40\r\nTransfer-Encoding: chunked\r\n")}0\r\n\r\n${get("evil.test")}`],
  ],
  ["HTTP/2 with no TLS", ["PRI * HTTP/2.0\r\n\r\nSM\r\n\r\nevil.test"]],
])("%s does not bring another host's name to the server", async (_, pieces) => {
  const server = await recorder(answerEach);
  const reply = await talk(dial((await relayTo(server.port)).port), pieces, { end: false });
  expect(reply).toContain("HTTP/1.1 403 Forbidden");
  expect(await server.got).not.toContain("evil");
});

test("allowed requests arrive as they were sent, however they are split", async () => {
  const sent = `${get("good.test:8080", "x-Odd-CASE: 1\r\n")}POST /a?b HTTP/1.1\r\nHost: good.test\r\nContent-Length: 4\r\n\r\n\r\n\r\n`;
  for (const pieces of [[sent], bytewise(sent)]) {
    const server = await recorder(
      (socket, got) => [sent.indexOf("POST"), sent.length].includes(got.length) && answerEach(socket, got),
    );
    expect((await talk(dial((await relayTo(server.port)).port), pieces)).match(/200 OK/g)).toHaveLength(2);
    expect(await server.got).toBe(sent);
  }
});

test.each([
  ["SSH-2.0-Client\r\n"],
  ["\0\0\0\x08\x04\x16/"],
  ["words with no end of line"],
  ["SET url http://a.test/\r\n"],
])("another protocol, starting with %j, is passed on unread", async (text) => {
  const server = await recorder((socket, got) => got === text && socket.end("answer"));
  const relay = await relayTo(server.port);
  expect(await talk(dial(relay.port), [text], { end: false })).toBe("answer");
  expect(relay.judged).toEqual([]);
});

test("a proxy is asked only for allowed hosts, and the tunnel is read too", async () => {
  const open = (host) => `CONNECT ${host}:443 HTTP/1.1\r\nHost: ${host}:443\r\n\r\n`;
  const attempt = async (...pieces) => {
    const proxy = await recorder((socket, got) => got === open("good.test") && socket.write("HTTP/1.1 200 OK\r\n\r\n"));
    const relay = await relayTo(proxy.port, { isProxy: true });
    await talk(dial(relay.port), pieces);
    return [relay.judged.at(-1), await proxy.got];
  };
  expect(await attempt(open("evil.test"))).toEqual(["evil.test:443", ""]);
  expect(await attempt(open("good.test"), records(helloFor(["evil.test"])))).toEqual(["evil.test", open("good.test")]);
  expect(await attempt(`${open("good.test")}SSH-2.0-x\r\n`)).toEqual([
    "good.test:443",
    `${open("good.test")}SSH-2.0-x\r\n`,
  ]);
  expect(await attempt("\x05\x01\x00")).toEqual([expect.stringContaining("cannot be read"), ""]);
});

/** A TLS server for secret.test, which answers each request with `answer(socket, request)`. */
async function secretServer(answer, options) {
  const requests = [];
  const server = tls.createServer(theirs.identityFor("secret.test"), (socket) => {
    socket.on("error", () => {}).on("data", (bytes) => answer(socket, requests[requests.push(String(bytes)) - 1]));
  });
  const relay = await relayTo(await listen(server), options);
  const ask = (request) =>
    talk(
      tls.connect({ port: relay.port, host: "127.0.0.1", servername: "secret.test", ca: [ours.certificate] }),
      [request],
      { end: false },
    );
  return { requests, ask, judged: relay.judged };
}

const basic = (token) => `Authorization: Basic ${btoa(`user:${token}`)}\r\n`;
const CLOSE = "Connection: close\r\n";

test("the server gets the real value in headers, and the client never does", async () => {
  const { requests, ask } = await secretServer(async (socket, request) => {
    socket.write(`HTTP/1.1 200 OK\r\nX-Echo: ${SECRET.real}\r\nTransfer-Encoding: chunked\r\n\r\n`);
    for (const piece of request.match(/.{1,7}/gs)) socket.write(`${piece.length}\r\n${piece}\r\n`);
    socket.end("0\r\n\r\n");
  });
  const request = `GET /${SECRET.standIn} HTTP/1.1\r\nHost: secret.test\r\nX-Key: a ${SECRET.standIn}\r\n${basic(SECRET.standIn)}${CLOSE}\r\n`;
  const [head, ...chunks] = (await ask(request)).split(/\r\n\r\n(.*)/s);
  expect(requests[0]).toStartWith(
    `GET /${SECRET.standIn} HTTP/1.1\r\nHost: secret.test\r\nX-Key: a ${SECRET.real}\r\n${basic(SECRET.real)}`,
  );
  expect(head).toContain(`X-Echo: ${SECRET.standIn}`);
  let body = "";
  for (let rest = chunks[0]; rest; ) {
    const [line] = rest.split("\r\n", 1);
    const end = line.length + 2 + Number.parseInt(line, 16);
    body += rest.slice(line.length + 2, end);
    rest = rest.slice(end + 2);
  }
  expect(body).toStartWith(request.slice(0, -2));
});

test("a reply that is compressed all the same is searched too", async () => {
  const body = gzipSync(`token ${SECRET.real}`);
  const { ask } = await secretServer((socket) => {
    socket.write(`HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nContent-Length: ${body.length}\r\n\r\n`);
    socket.end(body);
  });
  expect(await ask(get("secret.test", CLOSE))).toContain(`token ${SECRET.standIn}`);
});

test("another site on the same server gets no secret, and a denied request is not sent", async () => {
  const { requests, ask } = await secretServer(answerEach);
  expect(await ask(get("good.test", `X-Key: ${SECRET.standIn}\r\n${CLOSE}`))).toContain("200 OK");
  expect(await ask("DELETE / HTTP/1.1\r\nHost: secret.test\r\n\r\n")).toEndWith("\r\n\r\nno DELETE\n");
  expect(await ask("CONNECT good.test:443 HTTP/1.1\r\n\r\n")).toContain("403 Forbidden");
  expect(requests).toEqual([expect.stringContaining(`X-Key: ${SECRET.standIn}`)]);
});

test("a server that cannot be verified gets nothing", async () => {
  const { requests, ask, judged } = await secretServer(answerEach, { trusted: [ours.certificate] });
  expect(await ask(get("secret.test", `X-Key: ${SECRET.standIn}\r\n`))).toBe("");
  expect(judged.at(-1)).toStartWith("the server could not be verified as secret.test");
  expect(requests).toEqual([]);
});
