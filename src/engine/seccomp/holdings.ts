import type { Bytes, Endpoint, ObjectId, Operation } from "../../evaluate/operation.ts";
import { AT, O, POLL, S } from "../../system/constants.ts";
import { attempt, close, ERRNO, syscall } from "../../system/libc.ts";
import { pidfdGetfd, pollOne } from "../../system/pidfd.ts";
import { listNumbers, procField, readLink, readProcFile } from "../../system/proc.ts";
import {
  AF,
  DIAGNOSTIC_SOCKET,
  hasUnreadData,
  ownAddress,
  peerAddress,
  SO,
  SOCK,
  socketOption,
  unixPeer,
} from "../../system/socket.ts";
import { deviceNumber, type Stat, statAt, statPath } from "../../system/stat.ts";
import { NR } from "../../system/syscalls.ts";
import { type IpEndpoint, ipEndpoint, isLoopback } from "./address.ts";
import { Fault } from "./failure.ts";
import type { Hearing } from "./hearing.ts";
import { lookupChannel } from "./lookups.ts";
import type { Supervisor } from "./supervisor.ts";
import { TRAIT, type Tracee } from "./tree.ts";

/** A way for data to enter or leave a process with no trapped call: an open file, pipe or socket, or a mapping. */
export interface Holding {
  kind: "file" | "pipe" | "socket";
  /** The objects that it reads from. */
  readonly reads: ObjectId[];
  /** What writing through it does. Costly, and asked only of a process that has labels to pass on. */
  outlet?(): Outlet | undefined;
  /** The file, pipe or socket itself. */
  id?: ObjectId;
  fd?: number;
  /** For a listening TCP socket with connections that are yet to be accepted: its port. */
  queuedAt?: number;
}

export interface Outlet {
  writes: ObjectId[];
  /** What a rule would call it. */
  operation?: Operation;
  /** For a file. */
  stat?: Stat;
  name?: Bytes;
}

/** What the kernel does not keep about a socket. */
export interface SocketNote {
  /** What a unix socket connected to. */
  endpoint?: Endpoint;
  acceptedFrom?: IpEndpoint;
  /** The objects that stand for the name that it is bound to, and the one that it connected to. */
  bound?: ObjectId;
  connected?: ObjectId;
  hearing?: Hearing;
}

/** Where data goes from a unix socket whose peer the kernel will not name. */
const blindChannel = (socket: ObjectId): ObjectId => `from:${socket}`;
/** One direction of a TCP connection, which has these ports before it is accepted and after one end has closed. */
export const tcpChannel = (from: number, to: number): ObjectId => `tcp:${from}>${to}`;
const destinationOf = (id: ObjectId): number => (id.startsWith("tcp:") ? Number(id.split(">")[1]) : 0);
export const udpChannel = (port: number): ObjectId => `udp:${port}`;
export const datagramChannels = (to: IpEndpoint): ObjectId[] => (isLoopback(to) ? [udpChannel(to.port)] : []);

/** The link /proc/PID/fd/N has these permissions when its file is open for reading, and for writing. */
const ACCESS = { read: 0o400, write: 0o200 } as const;
/** More messages than a socket's buffer holds. */
const MOST_IN_FLIGHT = 1024;
const MAPPING = /^0*([0-9a-f]+)-0*([0-9a-f]+) ...([sp]) \S+ ([0-9a-f]+):([0-9a-f]+) ([1-9]\d*) +(.*)$/gm;

/** Finds out what processes hold. */
export class Holdings {
  readonly notes = new Map<ObjectId, SocketNote>();
  /** Descriptors that were sent and may not yet have been received, by the object that they were sent to. */
  private readonly inFlight = new Map<ObjectId, Holding[]>();
  /** The network namespace of each `blindChannel` in use. Its reader is one of the other sockets there. */
  private readonly blind = new Map<ObjectId, number>();

  constructor(private readonly run: Supervisor) {}

  note(socket: ObjectId, note: SocketNote): void {
    this.notes.set(socket, { ...this.notes.get(socket), ...note });
    this.run.ledger.expectEnd(socket);
  }

  dispatch(inbox: ObjectId, passed: Holding[]): void {
    this.inFlight.set(inbox, [...(this.inFlight.get(inbox) ?? []), ...passed].slice(-MOST_IN_FLIGHT));
    this.run.ledger.expectEnd(inbox);
  }

  descriptors(tracee: Tracee): Holding[] {
    const found: Holding[] = [];
    const folder = descriptorFolder(tracee);
    // A descriptor that moves while they are being listed could be missed at both of its numbers.
    for (let rounds = 0, steady = false; !steady && rounds < 4; rounds++) {
      const numbers = listNumbers(folder);
      const waiting = this.inFlight.size;
      for (const fd of numbers) found.push(...this.describe(tracee, `${folder}/${fd}`, fd));
      steady = waiting === this.inFlight.size && `${listNumbers(folder)}` === `${numbers}`;
    }
    return found;
  }

  /** One of the supervisor's copies of a descriptor that the process is passing on. It outlasts the copy. */
  passed(tracee: Tracee, copy: number): Holding[] {
    return this.describe(tracee, `/proc/self/fd/${copy}`, copy, true).map((holding) => {
      const outlet = holding.outlet?.();
      return { ...holding, fd: undefined, outlet: () => outlet };
    });
  }

  mappings(tracee: Tracee): Holding[] {
    const { pid } = tracee;
    const maps = readProcFile(`/proc/${pid}/maps`) ?? "";
    return [...maps.matchAll(MAPPING)].map(([, start, end, sharing, major = "", minor = "", inode, path]): Holding => {
      let id = `${deviceNumber(Number.parseInt(major, 16), Number.parseInt(minor, 16))}:${inode}`;
      if (sharing === "p") return { kind: "file", reads: [id] };
      // On btrfs and overlays, `maps` and `stat` disagree about the device.
      const link = `/proc/${pid}/root${path}`;
      const stat = statPath(link);
      const named = stat?.id.endsWith(`:${inode}`) ? stat : undefined;
      if (named) id = this.run.ledger.identify(named);
      if (named && named.type !== S.IFREG) return { kind: "file", reads: [] };
      const outlet = (): Outlet | undefined => {
        // `mprotect` can make it writable whenever the file was opened so.
        const mode = statPath(`/proc/${pid}/map_files/${start}-${end}`, AT.SYMLINK_NOFOLLOW)?.mode ?? ACCESS.write;
        if (!(mode & ACCESS.write)) return undefined;
        return named ? this.fileOutlet(tracee, link) : { writes: [id] };
      };
      return { kind: "file", id, reads: [id], outlet };
    });
  }

  /** `fd` is the supervisor's own copy. */
  socket(tracee: Tracee, fd: number, stat: Stat): Holding {
    const { id } = stat;
    const idle: Holding = { kind: "socket", id, reads: [] };
    if (socketOption(fd, SO.ACCEPTCONN) === 1) {
      return pollOne(fd, POLL.IN) ? { ...idle, queuedAt: ipEndpoint(ownAddress(fd))?.port } : idle;
    }
    const family = socketOption(fd, SO.DOMAIN);
    const datagrams = socketOption(fd, SO.TYPE) === SOCK.DGRAM;
    const note = this.notes.get(id) ?? {};
    const operation = (endpoint: Endpoint | undefined): Operation | undefined =>
      endpoint && { op: "network", endpoint, connect: true, recv: true, held: true, id };
    const hungUp = pollOne(fd, 0) & POLL.HUP;
    if (family === AF.UNIX) {
      const network = socketOption(fd, SO.NETNS_COOKIE);
      const reads = () => [id, ...this.blindInputs(network, id), ...(datagrams && note.bound ? [note.bound] : [])];
      const outlet = () => ({
        writes: this.unixPeers(tracee, network, stat, note),
        operation: operation(note.endpoint),
      });
      // A channel can come into use after the socket has been described.
      return {
        ...idle,
        get reads() {
          return reads();
        },
        outlet: hungUp ? undefined : outlet,
      };
    }
    const address = ownAddress(fd);
    const [own, peer] = [ipEndpoint(address), ipEndpoint(peerAddress(fd, address.length))];
    if (!own) return idle;
    const reads = datagrams ? [id, udpChannel(own.port)] : peer ? [id, tcpChannel(peer.port, own.port)] : [];
    if (!peer || hungUp) return { ...idle, reads };
    if (this.run.lookups.isStub(fd, peer)) return { ...idle, outlet: () => ({ writes: [lookupChannel(stat.inode)] }) };
    const writes = datagrams ? datagramChannels(peer) : [tcpChannel(own.port, peer.port)];
    // An accepted socket can be disconnected, and connected somewhere else.
    const endpoint = Bun.deepEquals(note.acceptedFrom, peer) ? { ...peer, port: own.port } : peer;
    return { ...idle, reads, outlet: () => ({ writes, operation: operation(endpoint) }) };
  }

  /** Whether the descriptor stays open across `execve`. */
  survivesExec(tracee: Tracee, { fd }: Holding): boolean {
    const info = fd === undefined ? undefined : readProcFile(`${descriptorFolder(tracee)}info/${fd}`);
    return info !== undefined && !(Number.parseInt(procField(info, "flags") ?? "0", 8) & O.CLOEXEC);
  }

  hasUnreadData({ pidfd }: Tracee, { fd = -1 }: Holding): boolean {
    const copy = pidfdGetfd(pidfd, fd);
    if (copy < 0) return false;
    const unread = hasUnreadData(copy);
    close(copy);
    return unread;
  }

  /** Forgets the pipes, sockets and deleted files that nobody holds any more. */
  sweep(): void {
    const held = new Set<ObjectId>();
    const queues = new Set<number>();
    for (const tracee of this.run.tree.census()) {
      for (const { id = "", reads, kind, outlet, queuedAt } of [
        ...this.descriptors(tracee),
        ...this.mappings(tracee),
      ]) {
        const { bound = "", connected = "" } = this.notes.get(id) ?? {};
        const writes = kind === "socket" ? (outlet?.()?.writes ?? []) : [];
        if (queuedAt) queues.add(queuedAt);
        for (const each of [id, bound, connected, ...reads, ...writes]) held.add(each);
      }
    }
    // A client can send its data and be gone before the server accepts.
    for (const id of this.run.ledger.sweep((id) => held.has(id) || queues.has(destinationOf(id)), held.size)) {
      this.notes.delete(id);
      this.inFlight.delete(id);
      this.blind.delete(id);
    }
  }

  private describe(tracee: Tracee, link: string, fd: number, own = false): Holding[] {
    const stat = statPath(link);
    if (stat?.type === S.IFSOCK) return own ? [this.socket(tracee, fd, stat)] : this.heldSocket(tracee, fd);
    if (stat?.type !== S.IFIFO && stat?.type !== S.IFREG) return [];
    // Descriptors such as eventfds all share one inode, which some kernels call a regular file.
    if (stat.type === S.IFREG && readLink(link)?.[0] !== "/") return [];
    const mode = statPath(link, AT.SYMLINK_NOFOLLOW)?.mode ?? 0;
    const id = this.run.ledger.identify(stat);
    const kind = stat.type === S.IFIFO ? "pipe" : "file";
    const outlet = () => (kind === "pipe" ? { writes: [id] } : this.fileOutlet(tracee, link));
    return [{ kind, id, fd, reads: mode & ACCESS.read ? [id] : [], outlet: mode & ACCESS.write ? outlet : undefined }];
  }

  private heldSocket(tracee: Tracee, fd: number): Holding[] {
    const copy = pidfdGetfd(tracee.pidfd, fd);
    if (copy < 0) return [];
    const stat = statAt(copy);
    const found = stat?.type === S.IFSOCK ? [Object.assign(this.socket(tracee, copy, stat), { fd })] : [];
    const [socket] = found;
    const arriving: Holding[] = [];
    for (const id of socket?.reads ?? []) {
      if (this.inFlight.has(id) && hasUnreadData(copy)) arriving.push(...(this.inFlight.get(id) ?? []));
      else this.inFlight.delete(id);
    }
    close(copy);
    // Node gives a child sockets for its output. They could carry its parent's labels back, but only if the
    // program read its own stdout, and the parent that `fresh` trusts could as well use an argument.
    if (socket && tracee.traits & TRAIT.freshened && (fd === 1 || fd === 2)) found[0] = { ...socket, reads: [] };
    return [...found, ...arriving];
  }

  private fileOutlet({ pid }: Tracee, link: Bytes): Outlet | undefined {
    const fd = attempt("openat", AT.FDCWD, Buffer.from(`${link}\0`, "latin1"), O.PATH | O.CLOEXEC);
    if (fd < 0) return undefined;
    try {
      const target = this.run.resolver.describe(pid, fd);
      const { stat, seen } = target;
      const file = this.run.ledger.refer(target);
      if (stat.type !== S.IFREG) return undefined;
      return { writes: [stat.id], operation: stat.links ? { op: "held", file } : undefined, stat, name: seen };
    } finally {
      close(fd);
    }
  }

  /** A socket for asking about the process's own network namespace. */
  private diagnoseInside(tracee: Tracee): number {
    try {
      return this.run.personaOf(tracee, tracee.pid).performInside(NR.socket, ...DIAGNOSTIC_SOCKET);
    } catch (error) {
      if (error instanceof Fault) return -ERRNO.ESRCH;
      throw error;
    }
  }

  private blindInputs(network: number, socket: ObjectId): ObjectId[] {
    if (this.run.standardStreams.has(socket)) return [];
    return [...this.blind].flatMap(([id, its]) => (its === network && id !== blindChannel(socket) ? [id] : []));
  }

  private unixPeers(
    tracee: Tracee,
    network: number,
    { id, inode, device }: Stat,
    { connected }: SocketNote,
  ): ObjectId[] {
    const peer =
      unixPeer(syscall(NR.socket, ...DIAGNOSTIC_SOCKET), inode) ?? unixPeer(this.diagnoseInside(tracee), inode);
    if (peer === undefined) {
      if (this.run.standardStreams.has(id)) return [];
      this.blind.set(blindChannel(id), network);
      this.run.ledger.expectEnd(blindChannel(id));
      return [blindChannel(id)];
    }
    // A connection that is yet to be accepted has no other end.
    return peer ? [`${device}:${peer}`] : connected ? [connected] : [];
  }
}

/** A leader that has exited before its threads has no descriptors of its own. */
function descriptorFolder({ pid }: Tracee): string {
  if (statPath(`/proc/${pid}/cwd`)) return `/proc/${pid}/fd`;
  return `/proc/${listNumbers(`/proc/${pid}/task`).at(-1) ?? pid}/fd`;
}
