import type { Bytes, Endpoint, ObjectId, Operation } from "../../../evaluate/operation.ts";
import { AT, O, POLL, S } from "../../../system/constants.ts";
import { close, ERRNO } from "../../../system/libc.ts";
import { DIAGNOSTIC_SOCKET, openDiagnosticSocket } from "../../../system/netlink.ts";
import { pinFile } from "../../../system/open.ts";
import { pidfdGetfd, pollOne } from "../../../system/pidfd.ts";
import { listNumbers, procField, readLink, readProcFile } from "../../../system/proc.ts";
import { AF, hasUnreadData, ownAddress, peerAddress, SO, SOCK, socketOption } from "../../../system/socket.ts";
import { deviceNumber, type Stat, statAt, statPath } from "../../../system/stat.ts";
import { NR } from "../../../system/syscalls.ts";
import { unixPeer } from "../../../system/unix-diagnostics.ts";
import { Fault } from "../failure.ts";
import type { LauncherPaths } from "../files/launcher-paths.ts";
import type { ObjectRecords } from "../files/records.ts";
import { ipEndpoint } from "../net/address.ts";
import {
  datagramChannels,
  lookupChannel,
  tcpChannel,
  tcpDestination,
  udpChannel,
  unknownPeerChannel,
} from "../net/channels.ts";
import type { DnsRedirect } from "../net/dns-redirect.ts";
import type { RelayedSockets } from "../net/relayed-sockets.ts";
import type { SocketNote, SocketNotes } from "../net/socket-notes.ts";
import type { CallerCredentials } from "../process/credentials.ts";
import { credentialsFor, TRAIT, type Tracee } from "../process/tracee.ts";
import type { Tree } from "../process/tree.ts";

/** A way for data to enter or leave a process with no trapped call: an open file, pipe or socket, or a mapping. */
export interface OpenObject {
  kind: "file" | "pipe" | "socket";
  /** The objects that it reads from. */
  readonly reads: ObjectId[];
  /**
   * What a write through it would do, if it is open for writing. Costly, so asked only of a process with labels to pass
   * on.
   */
  writeEffect?(): WriteEffect | undefined;
  /** The file, pipe or socket itself. */
  id?: ObjectId;
  fd?: number;
  /** For a listening TCP socket with connections that are yet to be accepted: its port. */
  queuedAt?: number;
}

export interface WriteEffect {
  /** The objects that would get the writer's labels. */
  writes: ObjectId[];
  /** The write as an operation that a rule could forbid. */
  operation?: Operation;
  /** For a file. */
  stat?: Stat;
  name?: Bytes;
}

/** The link /proc/PID/fd/N has these permissions when its file is open for reading, and for writing. */
const ACCESS = { read: 0o400, write: 0o200 } as const;
/** Of the descriptors that have been sent to one socket since it was last found empty. */
const MOST_IN_FLIGHT = 16384;
const MOST_LISTINGS = 32;
const MAPPING = /^0*([0-9a-f]+)-0*([0-9a-f]+) ...([sp]) \S+ ([0-9a-f]+):([0-9a-f]+) ([1-9]\d*) +(.*)$/gm;

interface Needs {
  tree: Tree;
  credentials: CallerCredentials;
  paths: LauncherPaths;
  records: ObjectRecords;
  socketNotes: SocketNotes;
  dns: DnsRedirect;
  relayed: RelayedSockets;
}

/** Finds out, from /proc, which files, pipes and sockets a process has open or mapped. */
export class OpenObjects {
  /** The pipes and sockets that the command was launched with. */
  readonly inherited = new Set<ObjectId>();
  /** Those of them that are its input and output, whose other ends are outside the run. */
  private readonly standardStreams = new Set<ObjectId>();
  /** Descriptors that were sent and may not yet have been received, by the object that they were sent to. */
  private readonly inFlight = new Map<ObjectId, OpenObject[]>();
  /** The network namespace of each `unknownPeerChannel` in use. Its reader is one of the other sockets there. */
  private readonly unknownPeers = new Map<ObjectId, number>();

  constructor(private readonly run: Needs) {}

  /** Call for the run's first process, before it runs the command. */
  noteInherited(tracee: Tracee): void {
    for (const { id, fd = -1 } of this.descriptors(tracee)) {
      if (id) this.inherited.add(id);
      if (id && fd <= 2) this.standardStreams.add(id);
    }
  }

  /** Notes descriptors that are being sent to whoever reads `inbox`. */
  sendTo(inbox: ObjectId, passed: OpenObject[]): void {
    const waiting = this.inFlight.getOrInsert(inbox, []);
    if (waiting.length + passed.length > MOST_IN_FLIGHT) throw new Fault("too many descriptors wait to be received");
    waiting.push(...passed);
    this.run.records.expectEnd(inbox);
  }

  /** With `complete`, it throws if they keep changing while it looks. */
  descriptors(tracee: Tracee, complete = false): OpenObject[] {
    const found: OpenObject[] = [];
    const folder = descriptorFolder(tracee);
    // A descriptor that moves while they are being listed could be missed at both of its numbers.
    for (let listings = 0; listings < MOST_LISTINGS; listings++) {
      const numbers = listNumbers(folder);
      const waiting = this.inFlight.size;
      for (const fd of numbers) found.push(...this.describe(tracee, `${folder}/${fd}`, fd));
      if (waiting === this.inFlight.size && `${listNumbers(folder)}` === `${numbers}`) return found;
    }
    if (complete)
      throw new Fault(`the descriptors of process ${tracee.pid} change faster than a label can be followed`);
    return found;
  }

  /**
   * Describes the supervisor's copy of a descriptor that the process is passing on. The result stays valid once that is
   * closed.
   */
  passed(tracee: Tracee, copy: number): OpenObject[] {
    return this.describe(tracee, `/proc/self/fd/${copy}`, copy, true).map((object) => {
      const writeEffect = object.writeEffect?.();
      return { ...object, fd: undefined, writeEffect: () => writeEffect };
    });
  }

  mappings(tracee: Tracee): OpenObject[] {
    const { pid } = tracee;
    const maps = readProcFile(`/proc/${pid}/maps`) ?? "";
    return [...maps.matchAll(MAPPING)].map(
      ([, start, end, sharing, major = "", minor = "", inode, path]): OpenObject => {
        let id = `${deviceNumber(Number.parseInt(major, 16), Number.parseInt(minor, 16))}:${inode}`;
        if (sharing === "p") return { kind: "file", reads: [id] };
        // On btrfs and overlays, `maps` and `stat` disagree about the device.
        const link = `/proc/${pid}/root${path}`;
        const stat = statPath(link);
        const named = stat?.id.endsWith(`:${inode}`) ? stat : undefined;
        if (named) id = this.run.records.identify(named);
        if (named && named.type !== S.IFREG) return { kind: "file", reads: [] };
        const writeEffect = (): WriteEffect | undefined => {
          // `mprotect` can make it writable whenever the file was opened so.
          const mode = statPath(`/proc/${pid}/map_files/${start}-${end}`, AT.SYMLINK_NOFOLLOW)?.mode ?? ACCESS.write;
          if (!(mode & ACCESS.write)) return undefined;
          return named ? this.fileWriteEffect(tracee, link) : { writes: [id] };
        };
        return { kind: "file", id, reads: [id], writeEffect };
      },
    );
  }

  /** `fd` is the supervisor's own copy. */
  socket(tracee: Tracee, fd: number, stat: Stat): OpenObject {
    const { id } = stat;
    const idle: OpenObject = { kind: "socket", id, reads: [] };
    if (socketOption(fd, SO.ACCEPTCONN) === 1) {
      return pollOne(fd, POLL.IN) ? { ...idle, queuedAt: ipEndpoint(ownAddress(fd))?.port } : idle;
    }
    const family = socketOption(fd, SO.DOMAIN);
    const datagrams = socketOption(fd, SO.TYPE) === SOCK.DGRAM;
    const note = this.run.socketNotes.get(id) ?? {};
    const operation = (endpoint: Endpoint | undefined): Operation | undefined =>
      endpoint && { op: "network", endpoint, connect: true, recv: true, held: true, id };
    const hungUp = pollOne(fd, 0) & POLL.HUP;
    if (family === AF.UNIX) {
      const network = socketOption(fd, SO.NETNS_COOKIE);
      const reads = () => [
        id,
        ...this.unknownPeerInputs(network, id),
        ...(datagrams && note.bound ? [note.bound] : []),
      ];
      const writeEffect = () => ({
        writes: this.unixPeers(tracee, network, stat, note),
        operation: operation(note.endpoint),
      });
      // A channel can come into use after the socket has been described.
      return {
        ...idle,
        get reads() {
          return reads();
        },
        writeEffect: hungUp ? undefined : writeEffect,
      };
    }
    const address = ownAddress(fd);
    const [own, peer] = [ipEndpoint(address), ipEndpoint(peerAddress(fd, address.length))];
    if (!own) return idle;
    const reads = datagrams ? [id, udpChannel(own.port)] : peer ? [id, tcpChannel(peer.port, own.port)] : [];
    if (!peer || hungUp) return { ...idle, reads };
    if (this.run.dns.isStub(fd, peer)) return { ...idle, writeEffect: () => ({ writes: [lookupChannel(stat.inode)] }) };
    if (!datagrams && this.run.relayed.isRelay(peer)) {
      const meant = operation(this.run.relayed.of(fd)?.endpoint);
      return { ...idle, reads: [id], writeEffect: () => ({ writes: [], operation: meant }) };
    }
    const writes = datagrams ? datagramChannels(peer) : [tcpChannel(own.port, peer.port)];
    // An accepted socket can be disconnected, and connected somewhere else.
    const endpoint = Bun.deepEquals(note.acceptedFrom, peer) ? { ...peer, port: own.port } : peer;
    return { ...idle, reads, writeEffect: () => ({ writes, operation: operation(endpoint) }) };
  }

  /** Whether the descriptor stays open across `execve`. */
  survivesExec(tracee: Tracee, { fd }: OpenObject): boolean {
    const info = fd === undefined ? undefined : readProcFile(`${descriptorFolder(tracee)}info/${fd}`);
    return info !== undefined && !(Number.parseInt(procField(info, "flags") ?? "0", 8) & O.CLOEXEC);
  }

  hasUnreadData({ pidfd }: Tracee, { fd = -1 }: OpenObject): boolean {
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
    for (const tracee of this.run.tree.list()) {
      for (const { id = "", reads, kind, writeEffect, queuedAt } of [
        ...this.descriptors(tracee),
        ...this.mappings(tracee),
      ]) {
        const { bound = "", connected = "" } = this.run.socketNotes.get(id) ?? {};
        const writes = kind === "socket" ? (writeEffect?.()?.writes ?? []) : [];
        if (queuedAt) queues.add(queuedAt);
        for (const each of [id, bound, connected, ...reads, ...writes]) held.add(each);
      }
    }
    // A client can send its data and be gone before the server accepts.
    for (const id of this.run.records.sweep((id) => held.has(id) || queues.has(tcpDestination(id)), held.size)) {
      this.run.socketNotes.delete(id);
      this.inFlight.delete(id);
      this.unknownPeers.delete(id);
    }
  }

  private describe(tracee: Tracee, link: string, fd: number, own = false): OpenObject[] {
    const stat = statPath(link);
    if (stat?.type === S.IFSOCK) return own ? [this.socket(tracee, fd, stat)] : this.heldSocket(tracee, fd);
    if (stat?.type !== S.IFIFO && stat?.type !== S.IFREG) return [];
    // Descriptors such as eventfds all share one inode, which some kernels call a regular file.
    if (stat.type === S.IFREG && readLink(link)?.[0] !== "/") return [];
    const mode = statPath(link, AT.SYMLINK_NOFOLLOW)?.mode ?? 0;
    const id = this.run.records.identify(stat);
    const kind = stat.type === S.IFIFO ? "pipe" : "file";
    const writeEffect = () => (kind === "pipe" ? { writes: [id] } : this.fileWriteEffect(tracee, link));
    return [
      {
        kind,
        id,
        fd,
        reads: mode & ACCESS.read ? [id] : [],
        writeEffect: mode & ACCESS.write ? writeEffect : undefined,
      },
    ];
  }

  private heldSocket(tracee: Tracee, fd: number): OpenObject[] {
    const copy = pidfdGetfd(tracee.pidfd, fd);
    if (copy < 0) return [];
    const stat = statAt(copy);
    const found = stat?.type === S.IFSOCK ? [Object.assign(this.socket(tracee, copy, stat), { fd })] : [];
    const [socket] = found;
    const arriving: OpenObject[] = [];
    for (const id of socket?.reads ?? []) {
      if (this.inFlight.has(id) && hasUnreadData(copy)) arriving.push(...(this.inFlight.get(id) ?? []));
      else this.inFlight.delete(id);
    }
    close(copy);
    // Node gives a child sockets for its output. They could carry the parent's labels back to a child that started
    // without them, but only if it read its own stdout, and the parent could as well pass the data in an argument.
    if (socket && tracee.traits & TRAIT.lostLabel && (fd === 1 || fd === 2)) found[0] = { ...socket, reads: [] };
    return [...found, ...arriving];
  }

  private fileWriteEffect({ pid }: Tracee, link: Bytes): WriteEffect | undefined {
    const fd = pinFile(link);
    if (fd < 0) return undefined;
    try {
      const target = this.run.paths.describe(pid, fd);
      const { stat, seen } = target;
      const file = this.run.records.refer(target);
      if (stat.type !== S.IFREG) return undefined;
      return { writes: [stat.id], operation: stat.links ? { op: "held", file } : undefined, stat, name: seen };
    } finally {
      close(fd);
    }
  }

  /** A socket for asking about the process's own network namespace. */
  private diagnoseInside(tracee: Tracee): number {
    try {
      return credentialsFor(this.run.credentials, tracee, tracee.pid).performInside(NR.socket, ...DIAGNOSTIC_SOCKET);
    } catch (error) {
      if (error instanceof Fault) return -ERRNO.ESRCH;
      throw error;
    }
  }

  private unknownPeerInputs(network: number, socket: ObjectId): ObjectId[] {
    if (this.standardStreams.has(socket)) return [];
    return [...this.unknownPeers].flatMap(([id, its]) =>
      its === network && id !== unknownPeerChannel(socket) ? [id] : [],
    );
  }

  private unixPeers(
    tracee: Tracee,
    network: number,
    { id, inode, device }: Stat,
    { connected }: SocketNote,
  ): ObjectId[] {
    const peer = unixPeer(openDiagnosticSocket(), inode) ?? unixPeer(this.diagnoseInside(tracee), inode);
    if (peer === undefined) {
      if (this.standardStreams.has(id)) return [];
      this.unknownPeers.set(unknownPeerChannel(id), network);
      this.run.records.expectEnd(unknownPeerChannel(id));
      return [unknownPeerChannel(id)];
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

/** Whether the descriptor behind a link such as /proc/PID/fd/N is open for writing. */
export const isLinkWritable = (link: string): boolean =>
  Boolean((statPath(link, AT.SYMLINK_NOFOLLOW)?.mode ?? 0) & ACCESS.write);
