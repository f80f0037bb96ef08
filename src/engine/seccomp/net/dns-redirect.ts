import type { Monitor } from "../../../evaluate/monitor.ts";
import { isLoopbackAddress } from "../../../policy/endpoint.ts";
import { ERRNO } from "../../../system/libc.ts";
import { IPPROTO, ownNetwork, SO, SOCK, socketOption } from "../../../system/socket.ts";
import { NR } from "../../../system/syscalls.ts";
import { type Asking, DNS_PORT } from "../../engine.ts";
import { LookupSockets } from "../../lookup-sockets.ts";
import { fail, statOf } from "../failure.ts";
import type { Call } from "../notify/call.ts";
import { actorOf, type Tracee } from "../process/tracee.ts";
import type { Tree } from "../process/tree.ts";
import { type Destination, type IpEndpoint, onLoopback } from "./address.ts";
import { lookupChannel } from "./channels.ts";

/** Leads a run's port-53 traffic to the launcher's stub resolver, and knows whose it is. */
export class DnsRedirect {
  private port = 0;
  private network = 0;
  private readonly sockets = new LookupSockets<Tracee>();
  /** For each descriptor, the address that it was last given. Answers must seem to come from there. */
  private readonly meant = new WeakMap<Tracee, Map<number, { inode: number; address: Buffer }>>();

  constructor(
    private readonly monitor: Monitor,
    private readonly tree: Tree,
  ) {}

  redirectTo(port: number): void {
    this.network = ownNetwork();
    this.port = port;
  }

  isStub(socket: number, peer: IpEndpoint): boolean {
    return this.port > 0 && peer.port === this.port && isLoopbackAddress(peer.address) && this.canReachStub(socket);
  }

  /** Where an address given to `connect` or a send leads instead, if it is a name server's. */
  divert(call: Call, socket: number, to: IpEndpoint, given: Buffer, family: number): Destination | undefined {
    if (this.isStub(socket, to)) fail(ERRNO.ECONNREFUSED);
    if (!this.port || to.port !== DNS_PORT || !this.canReachStub(socket)) return undefined;
    const { inode } = statOf(socket);
    this.sockets.note(inode, call.tracee, to.address, call.notification.number === NR.connect);
    this.meant.getOrInsertComputed(call.tracee, () => new Map()).set(call.int(0), { inode, address: given });
    return { address: onLoopback(given, to, this.port, family), channels: [lookupChannel(inode)] };
  }

  /** The socket behind a call's first argument, if its traffic was diverted, and the address that it was given. */
  diverted(call: Call): { socket: number; address: Buffer } | undefined {
    const descriptors = this.meant.get(call.tracee);
    const meant = descriptors?.get(call.int(0));
    if (!meant) return undefined;
    const socket = call.descriptor(call.int(0));
    if (statOf(socket).inode === meant.inode) return { socket, address: meant.address };
    descriptors?.delete(call.int(0));
    return undefined;
  }

  askersOf(inodes: number[]): Asking {
    const { monitor, tree } = this;
    const { senders, servers } = this.sockets.find(inodes);
    // If a sender has exited, its labels are gone, and the query cannot be judged.
    if (senders.some((tracee) => tree.find(tracee.pid) !== tracee)) return { askers: [], servers };
    const askers: Asking["askers"] = [];
    monitor.flow.tentatively(() => {
      for (const tracee of senders) {
        for (const inode of inodes) monitor.flow.moveOnRead(tracee.state, lookupChannel(inode));
        askers.push({ actor: actorOf(tracee), snapshot: monitor.snapshot(tracee.state) });
      }
      return false;
    });
    return { askers, servers };
  }

  /**
   * A socket in another network namespace cannot reach the stub, nor leave that namespace but through a process of the
   * run.
   */
  private canReachStub(socket: number): boolean {
    const [protocol, type] = [socketOption(socket, SO.PROTOCOL), socketOption(socket, SO.TYPE)];
    const carriesDns = type !== SOCK.RAW && (protocol === IPPROTO.UDP || protocol === IPPROTO.TCP);
    return carriesDns && socketOption(socket, SO.NETNS_COOKIE) === this.network;
  }
}
