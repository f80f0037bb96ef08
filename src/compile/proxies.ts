import { type Address, type EndpointPattern, parseAddress, parseEndpoint } from "../policy/endpoint.ts";
import type { Policy } from "../policy/policy.ts";
import type { Site } from "./layer.ts";

/** A variable that sends clients through a proxy. */
interface ProxyVariable {
  variable: string;
  /** `HOST:PORT`, without the password that the variable may hold. Undefined if the value is no URL. */
  endpoint?: string;
  /** The proxy is spoken to in plain HTTP, so the relay can read what it is asked for. */
  readable: boolean;
  /** The policy has `trust endpoint` for it. */
  trusted: boolean;
}

const VARIABLES = ["http_proxy", "https_proxy", "all_proxy"].flatMap((name) => [name, name.toUpperCase()]);
const PORTS: Record<string, number> = { "http:": 80, "https:": 443 };
const SOCKS_PORT = 1080;

export function proxiesOf(policy: Policy, environment: Site["environment"]): ProxyVariable[] {
  if ((environment.no_proxy ?? environment.NO_PROXY) === "*") return [];
  const trusts = policy.trusts.flatMap(({ kind, pattern }) => (kind === "endpoint" ? parseEndpoint(pattern) : []));
  return VARIABLES.flatMap((variable) => {
    const value = environment[variable];
    if (!value) return [];
    const url = URL.parse(value.includes("://") ? value : `http://${value}`);
    if (!url?.hostname) return { variable, readable: false, trusted: false };
    const [host, port] = [url.hostname.toLowerCase(), Number(url.port) || (PORTS[url.protocol] ?? SOCKS_PORT)];
    const trusted = trusts.some((pattern) => covers(pattern, host, port));
    return { variable, endpoint: `${host}:${port}`, readable: url.protocol === "http:", trusted };
  });
}

/** Whether the pattern matches a host, given by its name or its address. */
export function covers(pattern: EndpointPattern, host: string, port: number): boolean {
  if (pattern.kind === "unix" || (pattern.port ?? port) !== port) return false;
  if (pattern.kind === "name") return pattern.subdomains ? host.endsWith(`.${pattern.name}`) : host === pattern.name;
  const address = addressOfHost(host);
  const prefix = (of: Address): bigint => BigInt(`0x${of}`) >> BigInt(128 - pattern.bits);
  return pattern.bits === 0 || (address !== undefined && prefix(address) === prefix(pattern.address));
}

/** The address that a URL's host is, unless it is a name that must be looked up. */
export const addressOfHost = (host: string): Address | undefined =>
  parseAddress(host === "localhost" ? "127.0.0.1" : host.replace(/^\[(.*)\]$/, "$1"));
