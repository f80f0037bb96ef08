import type { Endpoint, ObjectId } from "../../../evaluate/operation.ts";
import { isIpv4, isLoopbackAddress } from "../../../policy/endpoint.ts";
import { AF } from "../../../system/socket.ts";
import { decodeIp, familyOf, withIp } from "../../../system/socket-address.ts";

export type IpEndpoint = Extract<Endpoint, { kind: "ip" }>;

const MAPPED = "00000000000000000000ffff";
const IPV6_LOOPBACK = "1".padStart(32, "0");
/** Connecting to an unspecified address reaches this machine. */
const UNSPECIFIED = new Map([
  ["0".repeat(32), IPV6_LOOPBACK],
  [`${MAPPED}00000000`, `${MAPPED}7f000001`],
]);

/** Undefined for another family, and for an address that the kernel will find too short. */
export function ipEndpoint(address: Buffer, family = familyOf(address)): IpEndpoint | undefined {
  const ip = decodeIp(address, family);
  if (!ip) return undefined;
  const hex = family === AF.INET ? MAPPED + ip.hex : ip.hex;
  return { kind: "ip", address: UNSPECIFIED.get(hex) ?? hex, port: ip.port };
}

/** An address of the same form as the one that was given for `to`, but for this port of loopback. */
export function onLoopback(given: Buffer, to: IpEndpoint, port: number, family = familyOf(given)): Buffer {
  if (family === AF.INET) return withIp(given, "7f000001", port);
  return withIp(given, isIpv4(to.address) ? `${MAPPED}7f000001` : IPV6_LOOPBACK, port);
}

export function isLoopback({ address }: IpEndpoint): boolean {
  return isLoopbackAddress(address);
}

const isUnspecified = (address: Buffer): boolean => !/[^0]/.test(decodeIp(address)?.hex ?? "");

/** The digits that every sender to a socket with this address starts with. */
export function senderPrefix(address: Buffer): string {
  const own = ipEndpoint(address);
  if (!own || isUnspecified(address) || !isLoopback(own)) return familyOf(address) === AF.INET ? MAPPED : "";
  return own.address === IPV6_LOOPBACK ? own.address : `${MAPPED}7f`;
}

/** Who can reach a socket that is bound to `address`, which reads as `own`. 0.0.0.0 stands for every other machine. */
export function sendersTo(address: Buffer, own: IpEndpoint): IpEndpoint[] {
  return isLoopback(own) && !isUnspecified(address) ? [own] : [own, { ...own, address: `${MAPPED}00000000` }];
}

/** Where an address leads. */
export interface Destination {
  /** Absent for an address that no rule can name. */
  endpoint?: Endpoint;
  /** What to give the kernel. */
  address: Buffer;
  /** The objects that hold the labels of what is sent there, until someone receives it. */
  channels: ObjectId[];
}
