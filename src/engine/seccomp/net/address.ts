import type { Bytes, Endpoint, ObjectId } from "../../../evaluate/operation.ts";
import { isLoopbackAddress } from "../../../policy/endpoint.ts";
import { AF } from "../../../system/socket.ts";

export type IpEndpoint = Extract<Endpoint, { kind: "ip" }>;

const MAPPED = "00000000000000000000ffff";
const IPV6_LOOPBACK = "1".padStart(32, "0");
/** Connecting to an unspecified address reaches this machine. */
const UNSPECIFIED = new Map([
  ["0".repeat(32), IPV6_LOOPBACK],
  [`${MAPPED}00000000`, `${MAPPED}7f000001`],
]);
const LENGTH = { inet: 16, inet6: 24, unix: 110 } as const;

export const familyOf = (address: Buffer): number => (address.length < 2 ? -1 : address.readUInt16LE(0));

/** Undefined for another family, and for an address that the kernel will find too short. */
export function ipEndpoint(address: Buffer, family = familyOf(address)): IpEndpoint | undefined {
  let hex: string;
  if (family === AF.INET && address.length >= LENGTH.inet) hex = MAPPED + address.toString("hex", 4, 8);
  else if (family === AF.INET6 && address.length >= LENGTH.inet6) hex = address.toString("hex", 8, 24);
  else return undefined;
  return { kind: "ip", address: UNSPECIFIED.get(hex) ?? hex, port: address.readUInt16BE(2) };
}

export function isLoopback({ address }: IpEndpoint): boolean {
  return isLoopbackAddress(address);
}

const isUnspecified = (address: Buffer): boolean =>
  address.subarray(...(familyOf(address) === AF.INET6 ? [8, 24] : [4, 8])).every((byte) => byte === 0);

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

/** What a unix address names: a path, or else `@name` in the abstract namespace. */
export function unixName(address: Buffer): { path: Bytes } | { abstract: Bytes } | undefined {
  if (familyOf(address) !== AF.UNIX || address.length <= 2 || address.length > LENGTH.unix) return undefined;
  const text = address.toString("latin1", 2);
  if (text[0] === "\0") return { abstract: text.replaceAll("\0", "@") };
  return { path: text.split("\0", 1)[0] as Bytes };
}

export function unixAddress(path: Bytes): Buffer {
  const address = Buffer.from(`\0\0${path}\0`, "latin1");
  address.writeUInt16LE(AF.UNIX);
  return address;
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
