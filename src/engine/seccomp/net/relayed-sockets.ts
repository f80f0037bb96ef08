import type { ObjectId } from "../../../evaluate/operation.ts";
import { isLoopbackAddress } from "../../../policy/endpoint.ts";
import { ownAddress, peerAddress, socketCookie } from "../../../system/socket.ts";
import type { Tracee } from "../process/tracee.ts";
import { type IpEndpoint, ipEndpoint } from "./address.ts";

interface Relayed {
  /** Who connected it. */
  tracee: Tracee;
  id: ObjectId;
  /** The address that `connect` was given. */
  address: Buffer;
  /** What the rules take it to be connected to. */
  endpoint: IpEndpoint;
}

/** The TCP sockets that go to the launcher's relay in place of their server, until the relay is done with them. */
export class RelayedSockets {
  readonly byCookie = new Map<string, Relayed>();
  /** The relay's, once it has been used. */
  port = 0;

  add(socket: number, relayed: Relayed, port: number): void {
    this.byCookie.set(socketCookie(socket), relayed);
    this.port = port;
  }

  of(socket: number): Relayed | undefined {
    return this.byCookie.size ? this.byCookie.get(socketCookie(socket)) : undefined;
  }

  /** Whether the socket is connected, or connecting, to the relay. */
  isConnected(socket: number): boolean {
    const peer = this.port ? ipEndpoint(peerAddress(socket, ownAddress(socket).length)) : undefined;
    return peer !== undefined && this.isRelay(peer);
  }

  isRelay({ address, port }: IpEndpoint): boolean {
    return port === this.port && port > 0 && isLoopbackAddress(address);
  }
}
