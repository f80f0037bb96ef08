import { USES } from "../../../compile/layout.ts";
import type { Bytes, Endpoint, ObjectId } from "../../../evaluate/operation.ts";
import { AT, F, O, POLL, S } from "../../../system/constants.ts";
import { ERRNO, Memory, syscall } from "../../../system/libc.ts";
import { pollOne } from "../../../system/pidfd.ts";
import { ADDRESS_BYTES, AF, SO, SOCK, socketAddress, socketOption, socketTimeoutMs } from "../../../system/socket.ts";
import { NR } from "../../../system/syscalls.ts";
import { familyOf, ipEndpoint, unixAddress, unixName } from "../address.ts";
import { type Call, PROCEED } from "../call.ts";
import { fail, must, statOf } from "../failure.ts";
import { datagramChannels, tcpChannel, udpChannel } from "../holdings.ts";
import { readInto, readMemory, writeMemory } from "../memory.ts";
import { linkTo } from "../resolve.ts";
import type { Plan, Supervisor } from "../supervisor.ts";
import { createEntry } from "./entries.ts";

// The supervisor makes these calls on its own copy of the socket, with its own copy of the address.

/** Where an address leads. */
export interface Destination {
  /** Absent for an address that no rule can name. */
  endpoint?: Endpoint;
  /** What to give the kernel. */
  address: Buffer;
  /** The objects that hold the labels of what is sent there, until someone receives it. */
  channels: ObjectId[];
}

const WATCHED = USES.network | USES.recv | USES.labels;
const scratch = new Memory(ADDRESS_BYTES);

export function readAddress({ tid }: Call, pointer: number, length: number): Buffer {
  if (length < 0 || length > ADDRESS_BYTES) fail(ERRNO.EINVAL);
  readInto(tid, pointer, scratch.address, length);
  return Buffer.from(scratch.bytes.subarray(0, length));
}

/** Each network namespace has abstract names of its own. */
const abstractId = (socket: number, name: Bytes): ObjectId => `${socketOption(socket, SO.NETNS_COOKIE)}${name}`;

/** `family` is how the kernel will read the address. */
export function destinationOf(
  run: Supervisor,
  call: Call,
  socket: number,
  address: Buffer,
  family = familyOf(address),
): Destination {
  const endpoint = ipEndpoint(address, family);
  if (endpoint) {
    const labelled = run.monitor.hasLabels && socketOption(socket, SO.TYPE) === SOCK.DGRAM;
    return { endpoint, address, channels: labelled ? datagramChannels(endpoint) : [] };
  }
  const name = unixName(address);
  if (!name || socketOption(socket, SO.DOMAIN) !== AF.UNIX) return { address, channels: [] };
  if ("abstract" in name) {
    const id = abstractId(socket, name.abstract);
    return {
      endpoint: { kind: "unix", path: name.abstract, own: run.ledger.isBoundByRun(id) },
      address,
      channels: [id],
    };
  }
  const { fd, path, stat } = run.resolver.find(call, AT.FDCWD, name.path, true);
  if (stat.type !== S.IFSOCK) fail(ERRNO.ECONNREFUSED);
  const own = run.ledger.isBoundByRun(run.ledger.identify(stat));
  const named: Endpoint | undefined = path === undefined ? undefined : { kind: "unix", path, own };
  return { endpoint: named, address: unixAddress(linkTo(fd)), channels: [stat.id] };
}

/** Whoever can send to an endpoint can hear from it, and receiving is not trapped, so both are judged at once. */
export function planFor(
  call: Call,
  { endpoint, channels }: Destination,
  id: ObjectId | undefined,
  perform: () => number,
): Plan {
  return {
    operation: endpoint && { op: "network", endpoint, connect: true, recv: true, id },
    connect: (spread) => spread.spill(call.tracee, "socket", { writes: channels }),
    perform,
  };
}

export const isBlocking = (socket: number): boolean => !(syscall(NR.fcntl, socket, F.GETFL) & O.NONBLOCK);

/** The flag is shared with the process, but every call of its own that could wait on this socket comes here too. */
function withoutBlocking(socket: number, work: () => number): number {
  const flags = syscall(NR.fcntl, socket, F.GETFL);
  if (flags & O.NONBLOCK) return work();
  syscall(NR.fcntl, socket, F.SETFL, flags | O.NONBLOCK);
  const result = work();
  syscall(NR.fcntl, socket, F.SETFL, flags);
  return result;
}

export function connect(run: Supervisor, call: Call): number {
  const socket = call.descriptor(call.int(0));
  const type = must(socketOption(socket, SO.TYPE));
  const destination = destinationOf(run, call, socket, readAddress(call, call.long(1), call.int(2)));
  const { endpoint, address, channels } = destination;
  const attempt = (): number => {
    scratch.bytes.set(address);
    const once = () => call.persona.perform(NR.connect, socket, scratch.address, address.length);
    return type === SOCK.DGRAM ? once() : withoutBlocking(socket, once);
  };
  // The kernel itself says where a UDP socket is connected to.
  const id = type === SOCK.DGRAM && endpoint?.kind === "ip" ? undefined : statOf(socket).id;
  let result = 0;
  const plan = planFor(call, destination, id, () => {
    call.confirm();
    result = attempt();
    // A connection that is refused was attempted all the same.
    return endpoint?.kind === "ip" && result === -ERRNO.ECONNREFUSED ? 0 : mustWait(result) ? 0 : result;
  });
  const outcome = run.carryOut(call, plan);
  if (outcome < 0) return outcome;
  if (id && result !== -ERRNO.EALREADY) {
    run.holdings.note(id, { endpoint, connected: channels[0] });
    if (endpoint?.kind === "ip" && run.monitor.hasLabels) openChannels(run, call, socket, endpoint.port);
  }
  if (!mustWait(result) || !isBlocking(socket)) return result;
  return awaitConnection(call, socket, result, attempt);
}

const mustWait = (result: number): boolean => [ERRNO.EINPROGRESS, ERRNO.EALREADY, ERRNO.EAGAIN].includes(-result);

/** The ports may have been another connection's. Nobody reads these yet: accepting is trapped. */
export function openChannels(run: Supervisor, { tracee }: Call, socket: number, peer: number): void {
  const address = socketAddress(socket, "getsockname");
  const own = (address && ipEndpoint(address)?.port) ?? 0;
  for (const channel of [tcpChannel(own, peer), tcpChannel(peer, own)]) run.ledger.forget(channel);
  if (run.monitor.flow.spill(tracee.state, tcpChannel(own, peer), "stream", ""))
    run.ledger.expectEnd(tcpChannel(own, peer));
}

function awaitConnection(call: Call, socket: number, first: number, attempt: () => number): number {
  const deadlineMs = performance.now() + socketTimeoutMs(socket, SO.SNDTIMEO);
  // A unix socket whose listener has a full backlog gives nothing to wait on.
  const fd = first === -ERRNO.EAGAIN ? undefined : socket;
  const abandon = (otherwise: number): number => (otherwise === -ERRNO.EAGAIN ? first : otherwise);
  const resume = (): number => {
    const result = attempt();
    return mustWait(result) ? call.park({ fd, events: POLL.OUT, resume, deadlineMs, abandon }) : result;
  };
  return fd === undefined || !pollOne(fd, POLL.OUT)
    ? call.park({ fd, events: POLL.OUT, resume, deadlineMs, abandon })
    : resume();
}

export function accept(run: Supervisor, call: Call, flags: number): number {
  if (!(run.uses & WATCHED)) return PROCEED;
  const listener = call.descriptor(call.int(0));
  const deadlineMs = performance.now() + socketTimeoutMs(listener, SO.RCVTIMEO);
  const resume = (): number => {
    call.confirm();
    const socket = withoutBlocking(listener, () =>
      syscall(NR.accept4, listener, scratch.address, fullLength(), flags | O.CLOEXEC),
    );
    if (socket === -ERRNO.EAGAIN && isBlocking(listener))
      return call.park({ fd: listener, events: POLL.IN, resume, deadlineMs });
    call.keep(socket);
    const peer = Buffer.from(scratch.bytes.subarray(0, length.i32[0]));
    const result = admit(run, call, listener, socket, peer);
    if (result < 0) return result;
    if (call.long(1) !== 0) {
      const room = readMemory(call.tid, call.long(2), 4).i32[0] as number;
      writeMemory(call.tid, call.long(1), peer.subarray(0, room < 0 ? fail(ERRNO.EINVAL) : room));
      writeMemory(call.tid, call.long(2), Int32Array.of(peer.length));
    }
    return call.give(socket, flags);
  };
  return resume();
}

const length = new Memory(4);

function fullLength(): number {
  length.i32[0] = ADDRESS_BYTES;
  return length.address;
}

/** Judges an accepted socket, by its peer's host and its own port. */
function admit(run: Supervisor, call: Call, listener: number, socket: number, peerAddress: Buffer): number {
  const { holdings, monitor } = run;
  const stat = statOf(socket);
  const { id } = stat;
  const own = socketAddress(socket, "getsockname");
  const peer = ipEndpoint(peerAddress);
  const endpoint = peer && { ...peer, port: (own && ipEndpoint(own)?.port) ?? 0 };
  const waiting = holdings.notes.get(statOf(listener).id)?.bound;
  if (waiting) monitor.copyLabels(waiting, id);
  holdings.note(id, { endpoint });
  return run.carryOut(call, {
    operation: endpoint && { op: "network", endpoint, connect: true, recv: true, id },
    connect(spread) {
      const holding = holdings.socket(call.tracee, socket, stat);
      // The peer may have sent its data and gone.
      if (peer && endpoint) holding.reads.push(tcpChannel(peer.port, endpoint.port));
      spread.absorb(call.tracee, holding);
      spread.spill(call.tracee, "socket", holding.outlet?.() ?? { writes: [] });
    },
    perform: () => 0,
    begun: true,
  });
}

export function bind(run: Supervisor, call: Call): number {
  const socket = call.descriptor(call.int(0));
  const family = must(socketOption(socket, SO.DOMAIN));
  // Netlink picks an address by the caller's pid.
  if (family === AF.NETLINK && call.alone) return PROCEED;
  const address = readAddress(call, call.long(1), call.int(2));
  const perform = (): number => {
    call.confirm();
    return call.persona.perform(NR.bind, socket, call.pin(address), address.length);
  };
  const name = family === AF.UNIX ? unixName(address) : undefined;
  if (name && "path" in name) return bindPath(run, call, socket, address, name.path);
  if (socketOption(socket, SO.TYPE) !== SOCK.DGRAM && !name) return perform();
  if (name) {
    must(perform());
    const id = abstractId(socket, name.abstract);
    run.ledger.forget(id);
    run.ledger.markBound(id);
    run.ledger.expectEnd(id);
    run.holdings.note(statOf(socket).id, { bound: id });
    return 0;
  }
  // A socket may have been connected to this port before anything listened there.
  const reads = [udpChannel(ipEndpoint(address)?.port ?? 0)];
  return run.carryOut(call, { perform, connect: (spread) => spread.absorb(call.tracee, { kind: "socket", reads }) });
}

/** The socket remembers its address as it was spelled, so an errand binds it from the caller's root and folder. */
function bindPath(run: Supervisor, call: Call, socket: number, address: Buffer, path: string): number {
  const cwd = call.start(AT.FDCWD);
  const place = run.resolver.locateFrom(call, cwd, path);
  if (place.target) fail(ERRNO.EADDRINUSE);
  const bindFrom = (spelled: Buffer, cwd: number, root?: number): number =>
    call.masked(() => call.persona.begin([NR.bind, socket, call.pin(spelled), spelled.length], cwd, root).finish());
  // Through /proc/self, the same spelling would lead the errand elsewhere.
  const make = (): number =>
    call.crossedProc ? bindFrom(unixAddress(place.name), place.folder.fd) : bindFrom(address, cwd, call.root);
  return createEntry(run, call, place, make, ({ id, bornMs }) => {
    run.ledger.markBound(id, bornMs);
    run.holdings.note(statOf(socket).id, { bound: id });
  });
}
