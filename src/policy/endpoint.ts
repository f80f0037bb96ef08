import { PolicyError } from "./error.ts";
import { type Glob, literalOf, parseGlob } from "./glob.ts";
import type { Pattern } from "./policy.ts";

/** An address is 32 lower-case hex digits: IPv6, with IPv4 mapped into `::ffff:0:0/96`. */
export type Address = string;

export type EndpointPattern =
  | { kind: "range"; address: Address; bits: number; port?: number }
  /** `subdomains` is set for `*.name`, which does not match the name itself. */
  | { kind: "name"; name: string; subdomains: boolean; port?: number }
  | { kind: "unix"; path: Pattern };

export type NamePattern = Extract<EndpointPattern, { kind: "name" }>;

const MAPPED = "00000000000000000000ffff";
const FORMS = 'write "*", "HOST", "HOST:PORT", "10.0.0.0/8", "[::1]:PORT", "*.example.com" or "unix:PATH"';

/** `ipv4` is eight hex digits. */
export const mappedAddress = (ipv4: string): Address => MAPPED + ipv4;

export const isIpv4 = (address: Address): boolean => address.startsWith(MAPPED);

export const isLoopbackAddress = (address: Address): boolean =>
  address.startsWith(`${MAPPED}7f`) || address === "1".padStart(32, "0");

/** Parses `1.2.3.4` or `::1`. */
export function parseAddress(text: string): Address | undefined {
  if (!text.includes(":")) return text.split(".").length === 4 ? octets(text) : undefined;
  const host = URL.parse(`http://[${text}]/`)?.hostname;
  if (!host) return undefined;
  const [head = [], tail = []] = host
    .slice(1, -1)
    .split("::")
    .map((half) => half.split(":").filter(Boolean));
  const groups = [...head, ...Array<string>(8 - head.length - tail.length).fill(""), ...tail];
  return groups.map((group) => group.padStart(4, "0")).join("");
}

/** `1.2.3.4` or `[::1]`. */
export function formatAddress(address: Address): string {
  if (address.startsWith(MAPPED)) return Buffer.from(address.slice(MAPPED.length), "hex").join(".");
  return new URL(`http://[${address.match(/.{4}/g)?.join(":")}]/`).hostname;
}

function octets(text: string): Address | undefined {
  const parts = text.split(".");
  if (parts.length > 4 || parts.some((part) => !/^(0|[1-9]\d{0,2})$/.test(part) || Number(part) > 255)) return;
  return (MAPPED + Buffer.from(parts.map(Number)).toString("hex")).padEnd(32, "0");
}

/** Parses an endpoint pattern into its alternatives. Throws a PolicyError for a malformed one. */
export function parseEndpoint(pattern: Pattern): EndpointPattern[] {
  const { value, span } = pattern;
  if (value.startsWith("unix:")) {
    const path = { value: value.slice("unix:".length), span };
    if (!path.value) throw new PolicyError("`unix:` needs a path", span, 'write "unix:/**" for every unix socket');
    parseGlob(path);
    return [{ kind: "unix", path }];
  }
  // Brackets belong to IPv6 here, so only braces and stars are read as a glob's.
  return parseGlob({ value: value.replace(/(?<!\\)[[\]]/g, "\\$&"), span }).flatMap((glob) => {
    const text = spell(glob);
    const parsed = parseHostAndPort(text);
    if (parsed) return parsed;
    const host = text.includes("://") ? URL.parse(text)?.host : undefined;
    throw new PolicyError(`"${text}" is no endpoint`, span, host ? `write "${host}"` : FORMS);
  });
}

export const namesIn = (pattern: Pattern): NamePattern[] =>
  parseEndpoint(pattern).filter((each) => each.kind === "name");

function spell(glob: Glob): string {
  return glob.map((element) => literalOf([element]) ?? (element.kind === "set" ? "?" : "*")).join("");
}

function parseHostAndPort(text: string): EndpointPattern[] | undefined {
  const [, host = text, digits] = /^(\[.*\](?:\/\d+)?|[^:]*|.*\/\d+):(\d+|\*)$/.exec(text) ?? [];
  const port = digits && digits !== "*" ? Number(digits) : undefined;
  if (port !== undefined && (port < 1 || port > 65535)) return undefined;
  return parseHost(host.replace(/^\[(.*)\]/, "$1").toLowerCase())?.map((parsed) => ({ ...parsed, port }));
}

function parseHost(host: string): Exclude<EndpointPattern, { kind: "unix" }>[] | undefined {
  if (host === "*") return [{ kind: "range", address: "0".repeat(32), bits: 0 }];
  if (host === "localhost") return ["127.0.0.0/8", "::1"].flatMap((range) => parseHost(range) ?? []);
  const prefix = /^([\d.]+)\.\*?$/.exec(host)?.[1];
  if (prefix) {
    const address = octets(prefix);
    return address ? [{ kind: "range", address, bits: 96 + 8 * prefix.split(".").length }] : undefined;
  }
  const [, base = host, length] = /^(.*)\/(\d+)$/.exec(host) ?? [];
  const address = parseAddress(base);
  if (address) {
    const bits = length ? Number(length) + (base.includes(":") ? 0 : 96) : 128;
    return bits <= 128 ? [{ kind: "range", address, bits }] : undefined;
  }
  const subdomains = host.startsWith("*.");
  const written = host.slice(subdomains ? 2 : 0).replace(/\.$/, "");
  if (/[/:?#@\\%]|^[\d.]*$/.test(written)) return undefined;
  const name = URL.parse(`http://${written}/`)?.hostname ?? "";
  return /^([a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}$/.test(name) ? [{ kind: "name", name, subdomains }] : undefined;
}
