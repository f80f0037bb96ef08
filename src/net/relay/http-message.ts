import { HTTPParser, methods } from "node:_http_common";
import type { Duplex } from "node:stream";
import { nextChunk, send } from "./streams.ts";

// HTTP/1 messages are read with llhttp, and written out again from what it made of them. So the other side cannot
// take the same bytes for other messages than the ones that were judged.

/** Names and values as they were sent, one byte to a character. */
export type Headers = [name: string, value: string][];

export interface Head {
  /** The three parts of the first line: method, target and version, or version, status and phrase. */
  line: [string, string, string];
  headers: Headers;
  /** What follows this message is no longer HTTP, if the server agrees. */
  upgrades: boolean;
  keepsAlive: boolean;
}

/** The bytes are not HTTP/1, or could be read in two ways. */
export class MalformedHttp extends Error {}

const MOST_HEAD_BYTES = 1 << 18;
/** What a callback returns to llhttp after a head. */
const BODY = { follows: 0, none: 1, otherProtocol: 2 } as const;
const END = Symbol("the end of a message");

export const valuesOf = (headers: Headers, name: string): string[] =>
  headers.flatMap(([each, value]) => (each.toLowerCase() === name ? [value] : []));

export const withoutHeaders = (headers: Headers, ...names: string[]): Headers =>
  headers.filter(([name]) => !names.includes(name.toLowerCase()));

/** The messages that arrive on a stream, in turn: a head, then its body. */
export class HttpReader {
  /** For responses: the method of the request that the next one answers. */
  method = "";
  /** Those of the latest body, once it has been read. */
  trailers: Headers = [];
  private readonly parser = new HTTPParser();
  private readonly parts: (Head | Buffer | typeof END)[] = [];
  private fields: string[] = [];
  private target = "";
  private failure?: Error;

  constructor(
    private readonly stream: Duplex,
    private readonly kind: "REQUEST" | "RESPONSE",
  ) {
    const { parser } = this;
    // Servers are not the ones being judged, and some end their lines carelessly.
    parser.initialize(HTTPParser[kind], {}, MOST_HEAD_BYTES, kind === "RESPONSE" ? HTTPParser.kLenientAll : 0);
    // Many headers come in batches, and trailers always come this way.
    parser[HTTPParser.kOnHeaders] = (fields: string[], target: string) => {
      this.fields.push(...fields);
      this.target += target;
    };
    parser[HTTPParser.kOnHeadersComplete] = this.onHead.bind(this);
    parser[HTTPParser.kOnBody] = (bytes: Buffer) => void this.parts.push(bytes);
    parser[HTTPParser.kOnMessageComplete] = () => {
      this.trailers = this.takeFields();
      this.parts.push(END);
    };
  }

  /** Undefined once the stream has ended. */
  async head(): Promise<Head | undefined> {
    return (await this.next()) as Head | undefined;
  }

  async *body(): AsyncGenerator<Buffer> {
    for (let part = await this.next(); part !== END; part = await this.next()) {
      if (!part) throw new Error("the connection ended in the middle of a message");
      yield part as Buffer;
    }
  }

  close(): void {
    this.parser.close();
  }

  private async next(): Promise<Head | Buffer | typeof END | undefined> {
    while (this.parts.length === 0) {
      if (this.failure) throw this.failure;
      const bytes = await nextChunk(this.stream);
      if (!bytes) {
        // A response with no stated length ends with its connection, unless that was cut.
        if (!this.stream.errored) this.parser.finish();
        break;
      }
      const used = this.parser.execute(bytes);
      if (typeof used !== "number") this.failure = new MalformedHttp(used.reason);
      else if (used < bytes.length) this.stream.unshift(bytes.subarray(used));
    }
    return this.parts.shift();
  }

  private takeFields(more: string[] = []): Headers {
    const fields = [...this.fields.splice(0), ...more];
    this.target = "";
    return fields.flatMap((name, at): Headers => (at % 2 ? [] : [[name, fields[at + 1] ?? ""]]));
  }

  private onHead(
    major: number,
    minor: number,
    fields: string[] | undefined,
    method: number,
    target: string | undefined,
    status: number,
    phrase: string,
    upgrades: boolean,
    keepsAlive: boolean,
  ): number {
    const version = `HTTP/${major}.${minor}`;
    if (this.kind === "REQUEST") {
      const line: Head["line"] = [methods[method] ?? "", target ?? this.target, version];
      this.parts.push({ line, headers: this.takeFields(fields), upgrades, keepsAlive });
      return BODY.follows;
    }
    const switches = status === 101 || (this.method === "CONNECT" && status >= 200 && status < 300);
    const line: Head["line"] = [version, String(status), phrase];
    this.parts.push({ line, headers: this.takeFields(fields), upgrades: switches, keepsAlive });
    return switches ? BODY.otherProtocol : hasBody(this.method, status) ? BODY.follows : BODY.none;
  }
}

export const hasBody = (method: string, status: number): boolean =>
  method !== "HEAD" && status >= 200 && status !== 204 && status !== 304;

const fieldLines = (headers: Headers): string => headers.map(([name, value]) => `${name}: ${value}\r\n`).join("");

export const headBytes = ({ line, headers }: Pick<Head, "line" | "headers">): Buffer =>
  Buffer.from(`${line.join(" ")}\r\n${fieldLines(headers)}\r\n`, "latin1");

export const isChunked = (headers: Headers): boolean =>
  /chunked\s*$/i.test(valuesOf(headers, "transfer-encoding").join());

const LINE_END = Buffer.from("\r\n");

/** With `trailers`, the body is sent in chunks. It is called once the body has been read. */
export async function sendBody(
  stream: Duplex,
  body: AsyncIterable<Buffer> | Buffer[],
  trailers?: () => Headers,
): Promise<void> {
  for await (const bytes of body) {
    if (bytes.length === 0) continue;
    await send(
      stream,
      trailers ? Buffer.concat([Buffer.from(`${bytes.length.toString(16)}\r\n`), bytes, LINE_END]) : bytes,
    );
  }
  if (trailers) await send(stream, Buffer.from(`0\r\n${fieldLines(trailers())}\r\n`, "latin1"));
}
