import { once } from "node:events";
import type { Duplex } from "node:stream";
import { connect, TLSSocket } from "node:tls";
import { ACCESS_DENIED, type Hello, readHello, readServerHello } from "./client-hello.ts";
import type { Decryption, DenialReason, Gatekeeper } from "./gatekeeper.ts";
import { relayHttp } from "./http-relay.ts";
import { mayBeTls, type Protocol, protocolOf } from "./protocol.ts";
import { parseHost } from "./request-target.ts";
import { SecretSwap } from "./secrets.ts";
import { firstChunk, joinStreams, nextChunk, send } from "./streams.ts";

/** Inside a WebSocket nothing says where a message ends, so what could begin a secret is held back only this long. */
const PAUSE_MS = 200;

/**
 * Carries one connection from the run to its server, for as long as the gatekeeper allows what the client asks for.
 * Resolves when there is nothing more to carry, and rejects if either side failed.
 */
export async function relayConnection(client: Duplex, server: Duplex, gatekeeper: Gatekeeper): Promise<unknown> {
  const { protocol, sent }: Opening = gatekeeper.isProxy ? { protocol: "http" } : await readOpening(client, server);
  if (protocol === "other") return joinStreams(client, server);
  if (protocol === "tls") return relayTls(client, server, gatekeeper);
  const sequel = await relayHttp({ client, server, gatekeeper, sent });
  if (sequel === "tunnel") return relayConnection(client, server, gatekeeper.intoTunnel());
  return sequel === "upgraded" && joinStreams(client, server);
}

interface Opening {
  protocol: Protocol;
  /** The start of an HTTP request that the server has been sent. It can still be read from the client. */
  sent?: Buffer;
}

/**
 * Finds out which protocol the client speaks. Part of a first line is passed on meanwhile: a web server does nothing
 * with it, and any other may be waiting for just that. So is whatever the server says first.
 */
async function readOpening(client: Duplex, server: Duplex): Promise<Opening> {
  let sent: Buffer = Buffer.alloc(0);
  let held: Buffer = sent;
  for (;;) {
    const { from, bytes } = await firstChunk(client, server);
    if (!bytes) {
      await send(server, held);
      return { protocol: "other" };
    }
    if (from === server) {
      await send(client, bytes);
      continue;
    }
    const seen = Buffer.concat([sent, held, bytes]);
    const protocol = protocolOf(seen);
    if (protocol) {
      client.unshift(protocol === "other" ? seen.subarray(sent.length) : seen);
      return { protocol, sent };
    }
    if (mayBeTls(seen)) held = seen;
    else {
      await send(server, bytes);
      sent = seen;
    }
  }
}

const nameIn = (hello: Hello): string | undefined => ("name" in hello ? parseHost(hello.name)?.name : undefined);

function judgeHello(hello: Hello, gatekeeper: Gatekeeper): Promise<DenialReason> {
  const name = nameIn(hello);
  if (name) return gatekeeper.judgeName(name);
  return gatekeeper.judgeHidden("hidden" in hello ? hello.hidden : "the name in its TLS hello is no plain name");
}

async function relayTls(client: Duplex, server: Duplex, gatekeeper: Gatekeeper): Promise<unknown> {
  const first = await readHello(client);
  if (await judgeHello(first.hello, gatekeeper)) return send(client, ACCESS_DENIED);
  const name = nameIn(first.hello);
  const decryption = name && (await gatekeeper.decryptionFor(name));
  if (decryption) {
    client.unshift(first.bytes);
    return relayDecrypted(client, server, gatekeeper, name, decryption);
  }
  await send(server, first.bytes);
  const answer = await readServerHello(server);
  await send(client, answer.bytes);
  if (!answer.wantsRetry) return joinStreams(client, server);
  // The client sends its second hello once it has the whole request for it.
  server.pipe(client, { end: false });
  const second = await readHello(client, true);
  server.unpipe(client);
  if (!Bun.deepEquals(second.hello, first.hello)) {
    gatekeeper.refuse("its second TLS hello does not name the host that its first did");
    return send(client, ACCESS_DENIED);
  }
  await send(server, second.bytes);
  return joinStreams(client, server);
}

async function relayDecrypted(
  rawClient: Duplex,
  rawServer: Duplex,
  gatekeeper: Gatekeeper,
  name: string,
  { identity, trusted }: Decryption,
): Promise<unknown> {
  const ALPNProtocols = ["http/1.1", "http/1.0"];
  const server = connect({ socket: rawServer, servername: name, ca: trusted, rejectUnauthorized: true, ALPNProtocols });
  server.on("error", () => {});
  try {
    await once(server, "secureConnect");
  } catch (error) {
    gatekeeper.refuse(`the server could not be verified as ${name}: ${(error as Error).message}`);
    return send(rawClient, ACCESS_DENIED);
  }
  const client = new TLSSocket(rawClient, { isServer: true, ...identity, ALPNProtocols });
  client.on("error", () => {});
  const secrets = gatekeeper.secretsFor(name);
  const swap = secrets.length ? new SecretSwap(secrets) : undefined;
  if ((await relayHttp({ client, server, gatekeeper, decrypted: { name, swap } })) !== "closed") {
    if (!swap) return joinStreams(client, server);
    client.pipe(server);
    for await (const bytes of swap.concealAll(withPauses(server))) await send(client, bytes);
  }
  server.end();
  return new Promise((resolve) => client.end(resolve as () => void));
}

/** A stream's data, with an empty chunk wherever the sender pauses. */
async function* withPauses(stream: Duplex): AsyncGenerator<Buffer> {
  for (;;) {
    const next = nextChunk(stream);
    const { promise: paused, resolve } = Promise.withResolvers<true>();
    const timer = setTimeout(resolve, PAUSE_MS, true);
    if ((await Promise.race([next, paused])) === true) yield Buffer.alloc(0);
    clearTimeout(timer);
    const bytes = await next;
    if (!bytes) return;
    yield bytes;
  }
}
