import { type Address, type EndpointPattern, parseAddress, parseEndpoint } from "../../policy/endpoint.ts";
import type { Policy } from "../../policy/policy.ts";

export interface ProxyVariable {
  variable: string;
  /** `HOST:PORT`, without the password that the variable may hold. Undefined if the value is no URL. */
  endpoint?: string;
}

const VARIABLE = /^(http|https|all)_proxy$/i;
const PORTS: Record<string, number> = { "http:": 80, "https:": 443 };
const SOCKS_PORT = 1080;

/** The first proxy in the environment that the policy does not trust. */
export function untrustedProxy(policy: Policy, environment: NodeJS.ProcessEnv): ProxyVariable | undefined {
  if ((environment.no_proxy ?? environment.NO_PROXY) === "*") return undefined;
  const trusted = policy.trusts.flatMap(({ kind, pattern }) => (kind === "endpoint" ? parseEndpoint(pattern) : []));
  for (const [variable, value] of Object.entries(environment)) {
    if (!value || !VARIABLE.test(variable)) continue;
    const url = URL.parse(value.includes("://") ? value : `http://${value}`);
    if (!url?.hostname) return { variable };
    const [host, port] = [url.hostname.toLowerCase(), Number(url.port) || (PORTS[url.protocol] ?? SOCKS_PORT)];
    if (!trusted.some((pattern) => covers(pattern, host, port))) return { variable, endpoint: `${host}:${port}` };
  }
  return undefined;
}

function covers(pattern: EndpointPattern, host: string, port: number): boolean {
  if (pattern.kind === "unix" || (pattern.port ?? port) !== port) return false;
  if (pattern.kind === "name") return pattern.subdomains ? host.endsWith(`.${pattern.name}`) : host === pattern.name;
  const address = parseAddress(host === "localhost" ? "127.0.0.1" : host.replace(/^\[(.*)\]$/, "$1"));
  const prefix = (of: Address): bigint => BigInt(`0x${of}`) >> BigInt(128 - pattern.bits);
  return pattern.bits === 0 || (address !== undefined && prefix(address) === prefix(pattern.address));
}
