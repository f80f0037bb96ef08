import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { formatAddress, isIpv4, parseAddress } from "../../policy/endpoint.ts";
import { findTcpSocket, type SocketEnd } from "../../system/tcp-diagnostics.ts";
import { bindLoopback } from "../loopback.ts";
import { relayConnection } from "./connection.ts";
import type { Gatekeeper } from "./gatekeeper.ts";

const SOCKET_OPTIONS = { allowHalfOpen: true, noDelay: true, highWaterMark: 1 << 19 };
/** How long a client that does not wait for its connection is held, in case the server refuses at once. */
const QUICK_ANSWER_MS = 5;
/** The same for IPv6, until it has worked once. Where it leads nowhere, the client must go on to IPv4. */
const IPV6_TRIAL_MS = 300;
/** A client whose `connect` has been let through arrives at once, unless it has been stopped or killed. */
const ARRIVAL_MS = 60_000;

/** A connection that a process of the run is about to make. */
interface Dialling {
  /** The `SO_COOKIE` of its socket, by which it is known when it arrives. */
  cookie: string;
  destination: SocketEnd;
  /** Its `connect` waits for the outcome. */
  blocking: boolean;
  gatekeeper: Gatekeeper;
  /** Called once, when the relay is done with it. */
  onEnd(): void;
}

interface Expected extends Dialling {
  server: Socket;
  timer: Timer;
}

/**
 * Stands between the run and the servers that rules on names are about. An engine leads a connection to the relay's
 * port on loopback, while the relay makes the real one. Whoever else connects to that port is turned away.
 */
export class Relay {
  private readonly expected = new Map<string, Expected>();
  private port: Promise<number> | undefined;
  private ipv6Works = false;

  /** Connects to the server. Returns the port of loopback to lead the client to, or undefined if that failed. */
  async expect(dialling: Dialling): Promise<number | undefined> {
    const { cookie, destination, blocking } = dialling;
    const ipv4 = isIpv4(destination.address);
    const host = formatAddress(destination.address).replace(/[[\]]/g, "");
    const server = connect({
      ...SOCKET_OPTIONS,
      host,
      port: destination.port,
      keepAlive: true,
      keepAliveInitialDelay: 60_000,
    });
    server.unref().on("error", () => {});
    const connected = once(server, "connect").then(
      () => {
        this.ipv6Works ||= !ipv4;
        return true;
      },
      () => false,
    );
    const hopeful = ipv4 || this.ipv6Works;
    const assumed = (): Promise<boolean> => Bun.sleep(hopeful ? QUICK_ANSWER_MS : IPV6_TRIAL_MS).then(() => hopeful);
    if (!(await (blocking ? connected : Promise.race([connected, assumed()])))) {
      void connected.then(() => server.destroy());
      return undefined;
    }
    const timer = setTimeout(() => this.giveUp(cookie), ARRIVAL_MS).unref();
    this.expected.get(cookie)?.server.destroy();
    clearTimeout(this.expected.get(cookie)?.timer);
    this.expected.set(cookie, { ...dialling, server, timer });
    this.port ??= bindLoopback((loopback, port) => this.listen(loopback, port));
    return this.port;
  }

  private giveUp(cookie: string): void {
    const expected = this.expected.get(cookie);
    this.expected.delete(cookie);
    expected?.server.destroy();
    expected?.onEnd();
  }

  private async listen(host: string, wanted: number): Promise<{ port: number; close(): void }> {
    const listener = createServer(SOCKET_OPTIONS, (client) => void this.serve(client, host, port));
    await once(listener.listen({ host, port: wanted, backlog: 4096 }).unref(), "listening");
    const { port } = listener.address() as AddressInfo;
    return { port, close: () => listener.close() };
  }

  private async serve(client: Socket, host: string, port: number): Promise<void> {
    client.unref().on("error", () => {});
    const theirs = { address: parseAddress(client.remoteAddress ?? host) ?? "", port: client.remotePort ?? 0 };
    const cookie = findTcpSocket(theirs, { address: parseAddress(host) ?? "", port })?.cookie ?? "";
    const expected = this.expected.get(cookie);
    if (!expected) return void client.resetAndDestroy();
    this.expected.delete(cookie);
    const { server, gatekeeper, timer, onEnd } = expected;
    clearTimeout(timer);
    try {
      await relayConnection(client, server, gatekeeper);
      if (server.errored) throw server.errored;
      await Promise.all([finish(client), finish(server)]);
    } catch {
      // Each side learns that the other did not end in good order.
      for (const socket of [client, server]) if (!socket.destroyed) socket.resetAndDestroy();
    } finally {
      onEnd();
    }
  }
}

/** How long a peer gets to read the last that it was sent. Closing on its unread data would reset the connection. */
const LINGER_MS = 5000;

async function finish(socket: Socket): Promise<void> {
  if (socket.destroyed) return;
  socket.setTimeout(LINGER_MS, () => socket.destroy());
  socket.removeAllListeners("readable");
  await once(socket.resume().end(), "close");
}
