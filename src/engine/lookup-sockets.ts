import type { Address } from "../policy/endpoint.ts";

/** A socket that has been forgotten gets no answers, so its client opens another. */
const REMEMBERED = 4096;
/** A resolver may put one question to all its servers from one socket. */
const MOST_SERVERS = 4;

/** For each socket that was led to the stub resolver: who used it, and for which servers. */
export class LookupSockets<Sender> {
  private readonly sockets = new Map<number, { senders: Set<Sender>; servers: Address[] }>();

  /** `server` is undefined for a send on a connected socket. `connecting`: it replaces those named earlier. */
  note(inode: number, sender: Sender, server: Address | undefined, connecting: boolean): void {
    const { senders, servers } = this.sockets.get(inode) ?? { senders: new Set<Sender>(), servers: [] };
    const all = new Set([...(server ? [server] : []), ...(connecting ? [] : servers)]);
    this.sockets.delete(inode);
    this.sockets.set(inode, { senders: senders.add(sender), servers: [...all].slice(0, MOST_SERVERS) });
    if (this.sockets.size > REMEMBERED) this.sockets.delete(this.sockets.keys().next().value as number);
  }

  find(inodes: number[]): { senders: Sender[]; servers: Address[] } {
    const found = inodes.flatMap((inode) => this.sockets.get(inode) ?? []);
    return { senders: found.flatMap(({ senders }) => [...senders]), servers: found.flatMap(({ servers }) => servers) };
  }
}
