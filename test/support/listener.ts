import { atEnd } from "./cleanup.ts";

const GREETING = "hello\n";

export interface Listener {
  /** Everything that peers have sent. */
  received(): Promise<string>;
}

function recorder() {
  let text = "";
  return {
    data(_socket: unknown, bytes: Buffer): void {
      text += bytes.toString();
    },
    open(socket: Bun.Socket): void {
      socket.write(GREETING);
    },
    async received(): Promise<string> {
      // Loopback data is queued before the sender's call returns: a few turns of the event loop accept and read it.
      for (let turn = 0; turn < 5; turn++) await Bun.sleep(2);
      return text;
    },
  };
}

/** One port that takes TCP and UDP on both 127.0.0.1 and ::1. TCP peers are sent `GREETING`. */
export async function listenOnLoopback(): Promise<Listener & { port: number }> {
  const { data, open, received } = recorder();
  let port = 0;
  for (const hostname of ["127.0.0.1", "::1"]) {
    const tcp = Bun.listen({ hostname, port, socket: { open, data } });
    port = tcp.port;
    const udp = await Bun.udpSocket({ hostname, port, socket: { data } });
    atEnd(() => tcp.stop(true));
    atEnd(() => udp.close());
  }
  return { port, received };
}

/** A unix stream socket at `path`, whose peers are sent `GREETING`. */
export function listenOnUnixSocket(path: string): Listener {
  const { data, open, received } = recorder();
  const server = Bun.listen({ unix: path, socket: { open, data } });
  atEnd(() => server.stop(true));
  return { received };
}
