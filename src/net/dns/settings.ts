import { hostname } from "node:os";
import { type Address, parseAddress } from "../../policy/endpoint.ts";

export interface ResolverSettings {
  /** The machine's name servers, each as written: a link-local one has its interface. */
  servers: Map<Address, string>;
  /** The domains that clients append to a name, longest first. */
  search: string[];
  /** A name with fewer dots than this is tried with the search domains first. */
  ndots: number;
  /** What programs look up to learn about the machine itself. */
  ownNames: string[];
}

const MISSING_SERVER = "127.0.0.1";

export const canonical = (name: string): string => name.toLowerCase().replace(/\.$/, "");

const fieldsOf = (text: string): string[][] =>
  text.split("\n").map((line) =>
    line
      .replace(/[#;].*/, "")
      .trim()
      .split(/\s+/),
  );

const addressOf = (text: string): Address | undefined => parseAddress(text.replace(/%.*/, ""));

/** Reads resolv.conf, with the defaults that the C library has for what it leaves out. */
export function parseResolver(text: string): ResolverSettings {
  const lines = fieldsOf(text);
  const written = lines.flatMap(([keyword, server]) => (keyword === "nameserver" && server ? [server] : []));
  const servers = new Map<Address, string>();
  for (const server of written.length ? written : [MISSING_SERVER]) {
    const address = addressOf(server);
    if (address) servers.set(address, server);
  }
  const own = canonical(hostname());
  const [short = own, ...domain] = own.split(".");
  const listed = lines.findLast(([keyword]) => keyword === "search" || keyword === "domain")?.slice(1);
  const search = (process.env.LOCALDOMAIN?.split(/\s+/) ?? listed ?? [domain.join(".")]).map(canonical).filter(Boolean);
  const options = [...lines.filter(([keyword]) => keyword === "options").flat(), process.env.RES_OPTIONS].join(" ");
  const ndots = Number(/.*\bndots:(\d+)/.exec(options)?.[1] ?? 1);
  return { servers, ndots, search: search.sort((a, b) => b.length - a.length), ownNames: [own, short] };
}

/** The addresses of each name in a hosts file. */
export function parseHosts(text: string): Map<string, Address[]> {
  const hosts = new Map<string, Address[]>();
  for (const [first = "", ...names] of fieldsOf(text)) {
    const address = addressOf(first);
    if (address) for (const name of names) hosts.getOrInsert(canonical(name), []).push(address);
  }
  return hosts;
}
