import { type Address, parseAddress } from "../../policy/endpoint.ts";
import { bindLoopback } from "../loopback.ts";
import { Frames, framed } from "./framing.ts";

/** The other end of a query. */
export interface Client {
  protocol: "udp" | "tcp";
  address: Address;
  port: number;
}

/** Returns the reply, or undefined to stay silent. It never rejects. */
type Answerer = (query: Buffer, client: Client) => Promise<Buffer | undefined>;

const IDLE_SECONDS = 30;

/** Listens on one port of loopback, by UDP and TCP over IPv4 and IPv6, and returns it. It keeps no process alive. */
export const openStub = (answer: Answerer): Promise<number> =>
  bindLoopback(
    (host, port) => takeDatagrams(host, port, answer),
    async (host, port) => {
      const listener = takeStreams(host, port, answer);
      return { port, close: () => listener.stop() };
    },
  );

async function takeDatagrams(hostname: string, port: number, answer: Answerer): Promise<Bun.udp.Socket<"buffer">> {
  const socket = await Bun.udpSocket({
    hostname,
    port,
    socket: {
      async data(socket, query, port, host) {
        const reply = await answer(query, { protocol: "udp", address: parseAddress(host) ?? "", port });
        try {
          if (reply) socket.send(reply, port, host);
        } catch {
          // An earlier client had gone, and the error is reported now. This one will ask again.
        }
      },
      error() {},
    },
  });
  socket.unref();
  return socket;
}

function takeStreams(hostname: string, port: number, answer: Answerer): Bun.TCPSocketListener<Frames> {
  const listener = Bun.listen<Frames>({
    hostname,
    port,
    socket: {
      open(socket) {
        socket.data = new Frames();
        socket.timeout(IDLE_SECONDS);
        socket.unref();
      },
      data(socket, bytes) {
        const address = parseAddress(socket.remoteAddress) ?? "";
        for (const query of socket.data.add(bytes)) {
          void answer(query, { protocol: "tcp", address, port: socket.remotePort }).then((reply) => {
            // Only a client that does not read its answers can fill the socket's buffer.
            if (!reply || socket.write(framed(reply)) <= reply.length) socket.end();
          });
        }
      },
      timeout: (socket) => void socket.end(),
      error() {},
    },
  });
  listener.unref();
  return listener;
}
