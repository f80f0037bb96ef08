const TRIES = 16;

/** Binds a socket to this address, on this port or with 0 on any, and says which. */
type Bind = (host: string, port: number) => Promise<{ port: number; close(): void }>;

/** Binds each kind of socket to one and the same port of IPv4's and IPv6's loopback address, and returns that port. */
export async function bindLoopback(...binds: Bind[]): Promise<number> {
  for (let tries = 1; ; tries++) {
    const bound: Awaited<ReturnType<Bind>>[] = [];
    try {
      for (const host of ["127.0.0.1", "::1"]) {
        for (const bind of binds) bound.push(await bind(host, bound[0]?.port ?? 0));
      }
    } catch (error) {
      const taken = (error as NodeJS.ErrnoException).code === "EADDRINUSE";
      // Where IPv6 is off, nothing can be sent here that way either.
      if (taken || bound.length < binds.length) {
        for (const socket of bound) socket.close();
        if (!taken || tries === TRIES) throw error;
        continue;
      }
    }
    return bound[0]?.port ?? 0;
  }
}
