import type { Socket } from "bun";

interface AdoptedSocket {
  /** Never blocks: what does not fit is sent once there is room. */
  send(bytes: Uint8Array): void;
  /** Whether the socket keeps Bun's event loop running. At first it does not. */
  keepAlive(wanted: boolean): void;
  close(): void;
}

/** Puts a connected stream socket under Bun's event loop, through an option of `Bun.connect` that its types lack. */
export async function adoptSocket(fd: number, onData: (chunk: Buffer) => void): Promise<AdoptedSocket> {
  const unsent: Uint8Array[] = [];
  const flush = (socket: Socket): void => {
    for (let next = unsent.shift(); next; next = unsent.shift()) {
      const written = socket.write(next);
      if (written < next.length) return void unsent.unshift(next.subarray(Math.max(written, 0)));
    }
  };
  const options = { fd, socket: { data: (_: Socket, chunk: Buffer) => onData(chunk), drain: flush } };
  const socket = await Bun.connect(options as unknown as Bun.UnixSocketOptions<undefined>);
  socket.unref();
  return {
    send(bytes) {
      unsent.push(bytes);
      flush(socket);
    },
    keepAlive: (wanted) => (wanted ? socket.ref() : socket.unref()),
    close: () => socket.terminate(),
  };
}
