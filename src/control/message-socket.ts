import type { Socket, SocketHandler } from "bun";
import { encodeLine, NEWLINE } from "./blocking-messages.ts";

/** Room for the syntax tree of the largest policy. */
const MESSAGE_BYTES = 64 << 20;

/** The end of a conversation (see blocking-messages.ts) that never blocks, for a process that also serves a run. */
export class MessageSocket {
  private chunks: Buffer[] = [];
  private size = 0;
  private unsent: Buffer = Buffer.alloc(0);
  private ending = false;
  private readonly closed = Promise.withResolvers<void>();
  private next = Promise.withResolvers<string | undefined>();

  private constructor(private readonly socket: Socket<MessageSocket>) {}

  static handlers(onOpen: (conversation: MessageSocket, fd: number) => void): SocketHandler<MessageSocket> {
    return {
      open(socket) {
        socket.data = new MessageSocket(socket);
        onOpen(socket.data, (socket as unknown as { fd: number }).fd);
      },
      data: (socket, chunk) => socket.data.take(chunk),
      drain: (socket) => socket.data.flush(),
      close(socket) {
        socket.data.next.resolve(undefined);
        socket.data.closed.resolve();
      },
      error: (socket) => socket.terminate(),
    };
  }

  /** Takes over a connected socket. */
  static adopt(fd: number): Promise<MessageSocket> {
    return new Promise((resolve, reject) => {
      const options = { fd, socket: MessageSocket.handlers(resolve) };
      Bun.connect(options as unknown as Bun.UnixSocketOptions<MessageSocket>).catch(reject);
    });
  }

  /** The next message, or undefined once the other end has closed. */
  async receive<Message>(): Promise<Message | undefined> {
    const text = await this.next.promise;
    if (text === undefined) return undefined;
    this.next = Promise.withResolvers();
    if (this.socket.readyState <= 0) this.next.resolve(undefined);
    return JSON.parse(text);
  }

  send(message: unknown): void {
    this.unsent = Buffer.concat([this.unsent, encodeLine(message)]);
    this.flush();
  }

  /** Closes once everything is sent. */
  end(): Promise<void> {
    this.ending = true;
    this.flush();
    return this.closed.promise;
  }

  abort(): void {
    this.socket.terminate();
  }

  private take(chunk: Buffer): void {
    this.size += chunk.length;
    if (this.size > MESSAGE_BYTES) return void this.abort();
    this.chunks.push(Buffer.from(chunk));
    if (chunk.at(-1) !== NEWLINE) return;
    this.next.resolve(Buffer.concat(this.chunks).toString());
    this.chunks = [];
    this.size = 0;
  }

  private flush(): void {
    if (this.unsent.length) this.unsent = this.unsent.subarray(Math.max(0, this.socket.write(this.unsent)));
    if (this.ending && !this.unsent.length) this.socket.end();
  }
}
