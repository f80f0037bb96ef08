import { mappedAddress } from "../../policy/endpoint.ts";
import { readProcFile } from "../../system/proc.ts";
import type { Client } from "./stub.ts";

/** A line of /proc/net/udp and its kin: the local address and port, and the inode. */
const LINE = /^ *\d+: (\w+):(\w+) (?:\S+ +){7}([1-9]\d*) /gm;
/** A line can be missed when others come and go during the read. */
const READS = 3;

/** The inodes of the sockets that a query can have come from. One that has been closed is not among them. */
export function socketsOf({ protocol, address, port }: Client): number[] {
  for (let reads = 0; reads < READS; reads++) {
    for (const table of [protocol, `${protocol}6`]) {
      const lines = [...(readProcFile(`/proc/self/net/${table}`) ?? "").matchAll(LINE)];
      const found = lines.filter(([, local = "", localPort = ""]) => {
        if (Number.parseInt(localPort, 16) !== port) return false;
        const hex = Buffer.from(local, "hex").swap32().toString("hex");
        const ipv4 = hex.length === 8;
        if (/^0+$/.test(hex)) return !ipv4 || address === mappedAddress(address.slice(-8));
        return address === (ipv4 ? mappedAddress(hex) : hex);
      });
      if (found.length) return found.map(([, , , inode]) => Number(inode));
    }
  }
  return [];
}
