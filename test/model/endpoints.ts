import { BlockList, isIP } from "node:net";
import { type Endpoint, fromBytes } from "../../src/evaluate/operation.ts";
import type { Pattern } from "../../src/policy/policy.ts";
import { expandBraces } from "./glob.ts";
import { matchesPath, type Stance } from "./paths.ts";

/** An endpoint with all that the run knows of it. A lookup has a name and no address. */
export type Peer =
  Extract<Endpoint, { kind: "unix" }> | { kind: "ip"; address?: string; names: string[]; port: number };

export function matchesPeer(pattern: Pattern, peer: Peer, stance: Stance): boolean {
  const { value } = pattern;
  if (value.startsWith("unix:")) {
    return peer.kind === "unix" && matchesPath({ ...pattern, value: value.slice(5) }, fromBytes(peer.path), stance);
  }
  if (peer.kind === "unix") return false;
  return expandBraces(value).some((text) => {
    const [, host = text, port] = /^(\[.*\]|[^:]*):(\d+)$/.exec(text) ?? [];
    if (port && Number(port) !== peer.port) return false;
    if (host === "*") return true;
    const ranges = rangesOf(host.replace(/[[\]]/g, ""));
    if (ranges.length) return ranges.some((range) => inRange(range, peer.address));
    return peer.names.some((name) => (host.startsWith("*.") ? name.endsWith(host.slice(1)) : name === host));
  });
}

/** A host as CIDR ranges, or none if it is a name. */
function rangesOf(host: string): string[] {
  if (host === "localhost") return ["127.0.0.0/8", "::1/128"];
  if (host.includes("/")) return [host];
  if (isIP(host)) return [`${host}/${isIP(host) === 4 ? 32 : 128}`];
  if (!/^(\d+\.)+$/.test(host)) return [];
  const octets = host.split(".").slice(0, -1);
  return [`${[...octets, 0, 0, 0].slice(0, 4).join(".")}/${8 * octets.length}`];
}

function inRange(range: string, address: string | undefined): boolean {
  if (!address) return false;
  const [base = "", bits] = range.split("/");
  const list = new BlockList();
  if (isIP(base) === 4) list.addSubnet(`::ffff:${base}`, 96 + Number(bits), "ipv6");
  else list.addSubnet(base, Number(bits), "ipv6");
  return list.check(address.replace(/(.{4})(?!$)/g, "$1:"), "ipv6");
}
