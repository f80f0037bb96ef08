import { type Duplex, pipeline, Readable, type Transform } from "node:stream";
import { createBrotliDecompress, createUnzip, createZstdDecompress } from "node:zlib";
import type { DenialReason, Gatekeeper } from "./gatekeeper.ts";
import {
  type Head,
  type Headers,
  HttpReader,
  hasBody,
  headBytes,
  isChunked,
  MalformedHttp,
  sendBody,
  valuesOf,
  withoutHeaders,
} from "./http-message.ts";
import { hostsOf, needsBody, readingsOf } from "./request-target.ts";
import type { SecretSwap } from "./secrets.ts";
import { send } from "./streams.ts";

const NOTHING = Buffer.alloc(0);
const DECODERS: Record<string, () => Transform> = {
  gzip: createUnzip,
  "x-gzip": createUnzip,
  deflate: createUnzip,
  br: createBrotliDecompress,
  zstd: createZstdDecompress,
};

interface HttpConnection {
  client: Duplex;
  server: Duplex;
  gatekeeper: Gatekeeper;
  /** The start of the first request line, if the server has been sent that already. */
  sent?: Buffer;
  /** Set inside TLS: the name that the server has proved to have, and its secrets if it has any. */
  decrypted?: { name: string; swap?: SecretSwap };
}

/** What the connection carries once it is no longer HTTP: a proxy's tunnel, a protocol such as WebSocket, or nothing. */
type AfterHttp = "tunnel" | "upgraded" | "closed";

/** Passes on requests that the gatekeeper allows, one at a time, and their responses. */
export async function relayHttp(connection: HttpConnection): Promise<AfterHttp> {
  const relay = new HttpRelay(connection);
  try {
    let sequel: AfterHttp | undefined;
    while (!sequel) sequel = await relay.exchange();
    return sequel;
  } finally {
    relay.close();
  }
}

class HttpRelay {
  private readonly requests: HttpReader;
  private readonly responses: HttpReader;
  private sent: Buffer;

  constructor(private readonly connection: HttpConnection) {
    this.requests = new HttpReader(connection.client, "REQUEST");
    this.responses = new HttpReader(connection.server, "RESPONSE");
    this.sent = connection.sent ?? NOTHING;
  }

  close(): void {
    this.requests.close();
    this.responses.close();
  }

  /** One request and its response. Undefined if another may follow. */
  async exchange(): Promise<AfterHttp | undefined> {
    const { requests, responses } = this;
    const { server, gatekeeper } = this.connection;
    // A server may close an idle connection, which the client must learn before it sends more.
    const answered = responses.head();
    answered.catch(() => {});
    let request: Head | undefined;
    let denial: DenialReason;
    let body: Buffer[] | undefined;
    try {
      request = await Promise.race([requests.head(), answered.then(() => undefined)]);
      if (request && needsBody(request)) body = await Array.fromAsync(requests.body());
      denial = request && (await this.judge(request, body && Buffer.concat(body)));
    } catch (error) {
      if (!(error instanceof MalformedHttp)) throw error;
      denial = gatekeeper.refuse(`its HTTP request cannot be read as HTTP/1 (${error.message})`);
    }
    if (denial) return this.refuse(403, "Forbidden", denial);
    if (!request) return "closed";
    responses.method = request.line[0];
    await send(server, headBytes(this.outgoing(request)).subarray(this.sent.length));
    this.sent = NOTHING;
    const uploaded = sendBody(
      server,
      body ?? requests.body(),
      isChunked(request.headers) ? () => requests.trailers : undefined,
    );
    // A client that breaks off its body gets no response, and the server must not wait for the rest.
    uploaded.catch(() => server.end());
    const sequel = await this.respond(request, answered);
    if (sequel !== "closed") await uploaded;
    return sequel;
  }

  private async judge(request: Head, body?: Buffer): Promise<DenialReason> {
    const { gatekeeper, decrypted } = this.connection;
    const { header, proxied } = hostsOf(request);
    if (!this.sent.equals(headBytes(request).subarray(0, this.sent.length)))
      throw new MalformedHttp("it has stray blanks");
    if (gatekeeper.isProxy && !proxied) throw new MalformedHttp("it asks the proxy for no host");
    if (decrypted && request.line[0] === "CONNECT") return gatekeeper.refuse("a tunnel would hide its requests");
    let denial = proxied && (await gatekeeper.judgeProxied(proxied));
    if (request.line[0] === "CONNECT") return denial;
    if (header) denial ??= await gatekeeper.judgeName(header.name);
    const names = [proxied, header, decrypted].flatMap((host) => host?.name ?? []);
    return denial ?? gatekeeper.judgeRequest(names, readingsOf(request, body));
  }

  private outgoing(request: Head): Head {
    const { decrypted } = this.connection;
    let { headers } = request;
    // HTTP/2 would carry further requests where they cannot be read.
    if (/h2/i.test(valuesOf(headers, "upgrade").join())) headers = withoutHeaders(headers, "upgrade", "http2-settings");
    if (!decrypted?.swap) return { ...request, headers };
    // A secret that comes back must be recognisable, so nothing is to be compressed.
    headers = [
      ...withoutHeaders(headers, "accept-encoding", "sec-websocket-extensions"),
      ["Accept-Encoding", "identity"],
    ];
    // A server that hosts several sites could hand the request to another one.
    const { header, proxied } = hostsOf(request);
    const reachesOwner = header?.name === decrypted.name && (proxied ?? header).name === decrypted.name;
    return { ...request, headers: reachesOwner ? decrypted.swap.reveal(headers) : headers };
  }

  private async respond(request: Head, first: Promise<Head | undefined>): Promise<AfterHttp | undefined> {
    const [method] = request.line;
    for (let response = await first; response; response = await this.responses.head()) {
      const status = Number(response.line[1]);
      if (!(await this.pass(response, hasBody(method, status) && !response.upgrades))) return "closed";
      if (response.upgrades) return method === "CONNECT" ? "tunnel" : "upgraded";
      if (status >= 200) return response.keepsAlive && request.keepsAlive ? undefined : "closed";
    }
    return "closed";
  }

  /** Returns whether the connection can go on. */
  private async pass(response: Head, withBody: boolean): Promise<boolean> {
    const { client, decrypted, gatekeeper } = this.connection;
    const swap = decrypted?.swap;
    const conceal = (headers: Headers): Headers =>
      headers.map(([name, value]) => [name, swap?.conceal(value) ?? value]);
    let { headers } = response;
    let body: AsyncIterable<Buffer> = this.responses.body();
    const encoding = valuesOf(headers, "content-encoding").join().toLowerCase();
    if (swap && withBody && encoding && encoding !== "identity") {
      if (!Object.hasOwn(DECODERS, encoding)) {
        await this.refuse(
          502,
          "Bad Gateway",
          gatekeeper.refuse("the reply is encoded so that a secret could hide in it"),
        );
        return false;
      }
      body = pipeline(Readable.from(body), (DECODERS[encoding] as () => Transform)(), () => {});
      const kept = withoutHeaders(headers, "content-encoding", "content-length", "transfer-encoding");
      headers = [...kept, ["Transfer-Encoding", "chunked"]];
    }
    const [version, status, phrase] = response.line;
    await send(
      client,
      headBytes({ line: [version, status, swap?.conceal(phrase) ?? phrase], headers: conceal(headers) }),
    );
    const trailers = withBody && isChunked(headers) ? () => conceal(this.responses.trailers) : undefined;
    await sendBody(client, swap?.concealAll(body) ?? body, trailers);
    return true;
  }

  private async refuse(status: number, phrase: string, reason: string): Promise<AfterHttp> {
    const body = Buffer.from(`${reason}\n`);
    const headers: Headers = [
      ["Content-Type", "text/plain; charset=utf-8"],
      ["Content-Length", String(body.length)],
      ["Connection", "close"],
    ];
    await send(
      this.connection.client,
      Buffer.concat([headBytes({ line: ["HTTP/1.1", String(status), phrase], headers }), body]),
    );
    return "closed";
  }
}
