import { AF } from "./socket.ts";

// The `struct sockaddr` of each family, as a buffer of its bytes. An IP address is in hexadecimal, 8 or 32 digits.

const OFFSET = { port: 2, ipv4: 4, ipv6: 8, path: 2 } as const;
/** The least for IP, and the most for a unix socket. */
const LENGTH = { inet: 16, inet6: 24, unix: 110 } as const;

export const familyOf = (address: Buffer): number => (address.length < 2 ? -1 : address.readUInt16LE(0));

/** Undefined for another family, and for an address that the kernel will find too short. */
export function decodeIp(address: Buffer, family = familyOf(address)): { hex: string; port: number } | undefined {
  let hex: string;
  if (family === AF.INET && address.length >= LENGTH.inet) hex = address.toString("hex", OFFSET.ipv4, OFFSET.ipv4 + 4);
  else if (family === AF.INET6 && address.length >= LENGTH.inet6)
    hex = address.toString("hex", OFFSET.ipv6, LENGTH.inet6);
  else return undefined;
  return { hex, port: address.readUInt16BE(OFFSET.port) };
}

/** A copy of the address with another host and port, and no IPv6 flow or scope. */
export function withIp(address: Buffer, hex: string, port: number): Buffer {
  const copy = Buffer.from(address).fill(0, OFFSET.ipv4);
  copy.writeUInt16BE(port, OFFSET.port);
  copy.write(hex, hex.length === 8 ? OFFSET.ipv4 : OFFSET.ipv6, "hex");
  return copy;
}

/** What a unix address names: a path, or else `@name` in the abstract namespace. Each character is one byte. */
export function unixName(address: Buffer): { path: string } | { abstract: string } | undefined {
  if (familyOf(address) !== AF.UNIX || address.length <= OFFSET.path || address.length > LENGTH.unix) return undefined;
  const text = address.toString("latin1", OFFSET.path);
  if (text[0] === "\0") return { abstract: text.replaceAll("\0", "@") };
  return { path: text.split("\0", 1)[0] as string };
}

export function unixAddress(path: string): Buffer {
  const address = Buffer.from(`\0\0${path}\0`, "latin1");
  address.writeUInt16LE(AF.UNIX);
  return address;
}
