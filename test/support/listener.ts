import { atEnd } from "./cleanup.ts";

const GREETING = "hello\n";
/** What a listener sends to itself, to learn that it has read all that came before. */
const BARRIER = "\0barrier\0";

export interface Listener {
  /** Everything that peers have sent. */
  received(): Promise<string>;
}

/** Records what arrives at one or more sockets. */
class Recorder implements Listener {
  /** For each socket, a function that sends the barrier to it. */
  readonly senders: (() => Promise<unknown>)[] = [];
  #text = "";
  #barrierArrived = (): void => {};

  readonly data = (_socket: unknown, bytes: Buffer): void => {
    if (bytes.toString() === BARRIER) this.#barrierArrived();
    else this.#text += bytes.toString();
  };

  readonly open = (socket: Bun.Socket): void => void socket.write(GREETING);

  // Local data is queued before the sender's call returns, and connections and datagrams are taken in order.
  readonly received = async (): Promise<string> => {
    for (const send of this.senders) {
      const { promise, resolve } = Promise.withResolvers<void>();
      this.#barrierArrived = resolve;
      await Promise.all([send(), promise]);
    }
    // An earlier connection's data may come later in the same turn of the event loop.
    await new Promise(setImmediate);
    return this.#text;
  };
}

const SEND_BARRIER = { data(): void {}, open: (socket: Bun.Socket): void => void socket.end(BARRIER) };

/** One port that takes TCP and UDP on both 127.0.0.1 and ::1. TCP peers are sent `GREETING`. */
export async function listenOnLoopback(): Promise<Listener & { port: number }> {
  const { data, open, received, senders } = new Recorder();
  let port = 0;
  for (const hostname of ["127.0.0.1", "::1"]) {
    const tcp = Bun.listen({ hostname, port, socket: { open, data } });
    port = tcp.port;
    const udp = await Bun.udpSocket({ hostname, port, socket: { data } });
    senders.push(
      () => Bun.connect({ hostname, port, socket: SEND_BARRIER }),
      async () => udp.send(BARRIER, port, hostname),
    );
    atEnd(() => tcp.stop(true));
    atEnd(() => udp.close());
  }
  return { port, received };
}

/** A unix stream socket at `path`, whose peers are sent `GREETING`. */
export function listenOnUnixSocket(path: string): Listener {
  const { data, open, received, senders } = new Recorder();
  const server = Bun.listen({ unix: path, socket: { open, data } });
  senders.push(() => Bun.connect({ unix: path, socket: SEND_BARRIER }));
  atEnd(() => server.stop(true));
  return { received };
}
