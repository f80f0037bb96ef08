import { fromBytes } from "../../evaluate/operation.ts";
import type { Reading } from "../../evaluate/requests.ts";
import { type Head, MalformedHttp, valuesOf } from "./http-message.ts";

/** A host as a client names it. `name` is in lower case, with no final dot, and may be an address. */
export interface Host {
  name: string;
  port?: number;
}

const HOST = /^((?:[a-z0-9_-]+\.)*[a-z0-9_-]+|\[[0-9a-f:.]+\])\.?(?::(\d{0,5}))?$/;
const ABSOLUTE = /^([a-z]+):\/\/([^/?#]*)(.*)$/is;
const DEFAULT_PORTS: Record<string, number> = { http: 80, ws: 80, https: 443, wss: 443, ftp: 21 };
const METHOD_OVERRIDES = ["x-http-method-override", "x-http-method", "x-method-override"];

/** Undefined for a text that servers could read differently, such as one with a user or an escape in it. */
export function parseHost(text: string): Host | undefined {
  const [, name, port] = HOST.exec(text.toLowerCase()) ?? [];
  return name && name.length <= 253 && Number(port ?? 0) <= 65535
    ? { name, port: Number(port) || undefined }
    : undefined;
}

function mustParseHost(text: string): Host {
  const host = parseHost(text);
  if (!host) throw new MalformedHttp("its host is no plain name");
  return host;
}

/** `header` is the `Host`. `proxied` is where the request asks a proxy to go, always with a port. */
export function hostsOf({ line: [method, target], headers }: Head): { header?: Host; proxied?: Required<Host> } {
  const [given, second] = valuesOf(headers, "host");
  if (second !== undefined) throw new MalformedHttp("it names two hosts");
  const header = given ? mustParseHost(given) : undefined;
  const [, scheme = "https", authority = method === "CONNECT" ? target : undefined] = ABSOLUTE.exec(target) ?? [];
  if (authority === undefined) return { header };
  const { name, port = DEFAULT_PORTS[scheme.toLowerCase()] ?? 0 } = mustParseHost(authority);
  return { header, proxied: { name, port } };
}

const unescaped = (text: string): string =>
  text.replace(/%([0-9a-f]{2})/gi, (_, digits) => String.fromCharCode(Number.parseInt(digits, 16)));

function resolveDots(names: string[]): string {
  const kept: string[] = [];
  for (const name of names) {
    if (name === "..") kept.pop();
    else if (name !== ".") kept.push(name);
  }
  return `/${kept.filter(Boolean).join("/")}`;
}

/** Servers differ in whether an escaped slash, a backslash and a doubled slash part names, and in what `;` means. */
function pathsOf(written: string): string[] {
  const strict = written.split("/").map((name) => unescaped(name).replaceAll("/", "%2F"));
  const loose = unescaped(written)
    .split(/[/\\]/)
    .map((name) => name.replace(/;.*/s, ""));
  return [strict, loose].flatMap((names) => [resolveDots(names), resolveDots(names.filter(Boolean))]);
}

const MOST_GRAPHQL_BYTES = 1 << 20;

/** GraphQL reads and writes with the same method and path, so its body is read before the request is judged. */
export function needsBody({ line: [method, target], headers }: Head): boolean {
  const [length = "", encoded] = [...valuesOf(headers, "content-length"), ...valuesOf(headers, "content-encoding")];
  const isSmall = /^\d+$/.test(length) && Number(length) <= MOST_GRAPHQL_BYTES && !encoded;
  return method === "POST" && target.endsWith("/graphql") && isSmall && valuesOf(headers, "expect").length === 0;
}

/** Any mention of a mutation counts, wherever and however it is spelled, and so does a stored operation. */
function isGraphqlQuery(body: Buffer): boolean {
  const text = body.toString();
  try {
    const { query, variables, operationName, ...others } = JSON.parse(text);
    // A server may take the same bytes for a form, whose escapes start with `%`.
    const unescapedText = unescaped(text.replace(/\\u00(?=[0-9a-f]{2})/gi, "%"));
    return typeof query === "string" && Object.keys(others).length === 0 && !unescapedText.includes("mutation");
  } catch {
    return false;
  }
}

/** Every way in which common servers read a request. The first is the plain one. */
export function readingsOf({ line: [method, target], headers }: Head, body?: Buffer): Reading[] {
  const [, path = "", query = ""] = /^([^?#]*)([^#]*)/.exec(ABSOLUTE.exec(target)?.[3] ?? target) ?? [];
  const overrides = [
    ...METHOD_OVERRIDES.flatMap((name) => valuesOf(headers, name)),
    ...new URLSearchParams(query).getAll("_method"),
  ];
  const isQuery = body !== undefined && query === "" && isGraphqlQuery(body);
  const methods = new Set([method, ...overrides.map((each) => each.trim().toUpperCase())]);
  const paths = new Set(pathsOf(path).map((each) => fromBytes(each.replace(/[\0#]/g, encodeURIComponent))));
  return [...methods].flatMap((each) => [...paths].map((path) => ({ method: each, path, isQuery })));
}
