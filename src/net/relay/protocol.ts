import { RECORD } from "./client-hello.ts";

export type Protocol = "tls" | "http" | "other";

/** A first line that is still undecided at this length is taken for HTTP. */
const LONGEST_LINE_BYTES = 1 << 14;

const METHOD = /^\s*[!#-'*+\-.0-9A-Z^-z|~]{1,64}/;
/** After the method: a target and a version, or as in HTTP/0.9 only a URL. Servers differ in the blanks they take. */
const REQUEST_LINE = /^[ \t]+(\S.*[ \t]HTTP\/|[a-z]+:\/\/)/is;

export const mayBeTls = ([type = 0]: Buffer): boolean => type >= RECORD.changeCipherSpec && type <= RECORD.heartbeat;

/**
 * What a client's first bytes are the start of, or undefined if more are needed to tell. It errs towards TLS and
 * HTTP, since those are then read strictly, while any other protocol is passed on unread.
 */
export function protocolOf(bytes: Buffer): Protocol | undefined {
  if (mayBeTls(bytes)) return bytes.length < 2 ? undefined : bytes[1] === 3 ? "tls" : "other";
  const text = bytes.toString("latin1", 0, LONGEST_LINE_BYTES);
  const unfinished = text.length < LONGEST_LINE_BYTES ? undefined : "http";
  const method = METHOD.exec(text)?.[0];
  if (method === undefined) return text.trim() ? "other" : unfinished;
  const end = text.indexOf("\n", method.length);
  const rest = text.slice(method.length, end < 0 ? undefined : end);
  if (REQUEST_LINE.test(rest)) return "http";
  return end < 0 && /^([ \t]|$)/.test(rest) ? unfinished : "other";
}
