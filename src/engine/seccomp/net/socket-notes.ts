import type { Endpoint, ObjectId } from "../../../evaluate/operation.ts";
import type { PeerList } from "../../../evaluate/peers.ts";
import type { ObjectRecords } from "../files/records.ts";
import type { Tracee } from "../process/tracee.ts";
import type { IpEndpoint } from "./address.ts";

/** What the packet filter of a UDP socket is built from. */
export interface UdpFilter {
  holders: Tracee[];
  /** Peers that it was allowed to send to, and that the filter would otherwise drop. The latest is first. */
  admitted: string[];
  /** The port that the process chose, by which its peers are matched. */
  port?: number;
  /** Its port is meant for strangers, and it has been given the labels of everyone who may send to it. */
  public?: boolean;
  drops: PeerList;
}

/** What the kernel does not keep about a socket. */
export interface SocketNote {
  /** What a unix socket connected to. */
  endpoint?: Endpoint;
  acceptedFrom?: IpEndpoint;
  /** The objects that stand for the name that it is bound to, and the one that it connected to. */
  bound?: ObjectId;
  connected?: ObjectId;
  udpFilter?: UdpFilter;
}

/** The notes on the run's sockets, each kept for as long as some process holds the socket. */
export class SocketNotes {
  private readonly notes = new Map<ObjectId, SocketNote>();

  constructor(private readonly records: ObjectRecords) {}

  get(socket: ObjectId): SocketNote | undefined {
    return this.notes.get(socket);
  }

  add(socket: ObjectId, note: SocketNote): void {
    this.notes.set(socket, { ...this.notes.get(socket), ...note });
    this.records.expectEnd(socket);
  }

  delete(socket: ObjectId): void {
    this.notes.delete(socket);
  }
}
