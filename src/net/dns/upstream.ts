import { DNS_PORT } from "../../engine/engine.ts";
import { Frames, framed } from "./framing.ts";
import type { DnsReply, Query } from "./message.ts";
import type { Client } from "./stub.ts";

/** Longer than clients wait before they ask again. */
const TIMEOUT_MS = 10_000;

interface ReplyHandlers {
  receive(message: Buffer): void;
  fail(): void;
}

/** Asks one server, on a socket of its own. Rejects if no answer comes. */
export async function ask(hostname: string, protocol: Client["protocol"], query: Query): Promise<DnsReply> {
  const { promise, resolve, reject } = Promise.withResolvers<DnsReply>();
  const fail = (): void => reject(new Error(`no answer from ${hostname}`));
  const receive = (message: Buffer): void => {
    const reply = query.read(message);
    if (reply) resolve(reply);
  };
  const timer = setTimeout(fail, TIMEOUT_MS).unref();
  const opening = (protocol === "udp" ? sendDatagram : sendStream)(hostname, query.rebuilt(), { receive, fail });
  opening.catch(fail);
  try {
    return await promise;
  } finally {
    clearTimeout(timer);
    opening.then((socket) => socket.close(), fail);
  }
}

async function sendDatagram(
  hostname: string,
  message: Buffer,
  { receive, fail }: ReplyHandlers,
): Promise<{ close(): void }> {
  const socket = await Bun.udpSocket({
    hostname: hostname.includes(":") ? "::" : "0.0.0.0",
    connect: { hostname, port: DNS_PORT },
    socket: { data: (_, bytes) => receive(bytes), error: fail },
  });
  socket.unref();
  try {
    socket.send(message);
  } catch {
    fail();
  }
  return socket;
}

async function sendStream(
  hostname: string,
  message: Buffer,
  { receive, fail }: ReplyHandlers,
): Promise<{ close(): void }> {
  const frames = new Frames();
  const socket = await Bun.connect({
    hostname,
    port: DNS_PORT,
    socket: { data: (_, bytes) => frames.add(bytes).forEach(receive), close: fail, error: fail },
  });
  socket.unref();
  socket.write(framed(message));
  return socket;
}
