import type { Bytes, Endpoint, ObjectId } from "../../../evaluate/operation.ts";
import { AT, O, POLL, S } from "../../../system/constants.ts";
import { openFlagsOf } from "../../../system/descriptors.ts";
import { ERRNO, Memory } from "../../../system/libc.ts";
import { setOpenFlags } from "../../../system/open.ts";
import { pollOne } from "../../../system/pidfd.ts";
import { ADDRESS_BYTES, AF, ownAddress, SO, SOCK, socketOption, socketTimeoutMs } from "../../../system/socket.ts";
import { familyOf, unixAddress, unixName } from "../../../system/socket-address.ts";
import { NR } from "../../../system/syscalls.ts";
import { RANKING_PORT } from "../../engine.ts";
import { fail, must, statOf } from "../failure.ts";
import { linkTo } from "../files/target.ts";
import { type Destination, ipEndpoint, onLoopback } from "../net/address.ts";
import { datagramChannels, tcpChannel } from "../net/channels.ts";
import { admitPeer, needsUdpFilter } from "../net/udp-filter.ts";
import type { Call } from "../notify/call.ts";
import { readInt, readInto, writeMemory } from "../process/memory.ts";
import type { Plan } from "../verdicts/judge.ts";
import type { Parts } from "./parts.ts";

type Needs = Pick<
  Parts,
  "monitor" | "layers" | "tree" | "resolver" | "records" | "socketNotes" | "dns" | "relayed" | "judge"
>;

// The supervisor makes these calls on its own copy of the socket, with its own copy of the address.

const RANKING_PORTS: number[] = Object.values(RANKING_PORT);
const scratch = new Memory(ADDRESS_BYTES);

export function readAddress({ tid }: Call, pointer: number, length: number): Buffer {
  if (length < 0 || length > ADDRESS_BYTES) fail(ERRNO.EINVAL);
  readInto(tid, pointer, scratch.address, length);
  const address = Buffer.allocUnsafe(length);
  scratch.bytes.copy(address, 0, 0, length);
  return address;
}

/** Gives as much of an address as the caller has room for, and its whole length. */
export function writeAddress({ tid }: Call, pointer: number, lengthPointer: number, address: Buffer): void {
  const room = readInt(tid, lengthPointer);
  writeMemory(tid, pointer, address.subarray(0, room < 0 ? fail(ERRNO.EINVAL) : room));
  writeMemory(tid, lengthPointer, Int32Array.of(address.length));
}

/** Each network namespace has abstract names of its own. */
export const abstractId = (socket: number, name: Bytes): ObjectId => `${socketOption(socket, SO.NETNS_COOKIE)}${name}`;

/** `family` is how the kernel will read the address. */
export function destinationOf(
  run: Needs,
  call: Call,
  socket: number,
  address: Buffer,
  family = familyOf(address),
): Destination {
  const endpoint = ipEndpoint(address, family);
  if (endpoint) {
    const lookup = run.dns.divert(call, socket, endpoint, address, family);
    if (lookup) return lookup;
    const labelled = run.monitor.hasLabels && socketOption(socket, SO.TYPE) === SOCK.DGRAM;
    return { endpoint, address, channels: labelled ? datagramChannels(endpoint) : [] };
  }
  const name = unixName(address);
  if (!name || socketOption(socket, SO.DOMAIN) !== AF.UNIX) return { address, channels: [] };
  if ("abstract" in name) {
    const id = abstractId(socket, name.abstract);
    return {
      endpoint: { kind: "unix", path: name.abstract, own: run.records.isBoundByRun(id) },
      address,
      channels: [id],
    };
  }
  const { fd, path, stat } = run.resolver.find(call, AT.FDCWD, name.path, true);
  if (stat.type !== S.IFSOCK) fail(ERRNO.ECONNREFUSED);
  const own = run.records.isBoundByRun(run.records.identify(stat));
  const named: Endpoint | undefined = path === undefined ? undefined : { kind: "unix", path, own };
  return { endpoint: named, address: unixAddress(linkTo(fd)), channels: [stat.id] };
}

/** Whoever can send to an endpoint can receive from it, and receiving is not trapped, so both are judged at once. */
export function planFor(
  call: Call,
  { endpoint, channels }: Destination,
  socket: { fd: number; type: number },
  id: ObjectId | undefined,
  perform: () => number,
): Plan {
  const outgoing = socket.type === SOCK.STREAM ? "dialling" : "datagram";
  return {
    operation: endpoint && { op: "network", endpoint, connect: true, recv: true, id, outgoing },
    socket: socket.fd,
    connect: (propagation) => propagation.moveOnWrite(call.tracee, "socket", { writes: channels }),
    perform,
  };
}

export const isBlocking = (socket: number): boolean => !(openFlagsOf(socket) & O.NONBLOCK);

/**
 * Sets O_NONBLOCK for the length of `work`. The process shares that flag, but every call of its own that could wait on
 * this socket is trapped too.
 */
export function withoutBlocking<Result>(socket: number, work: () => Result): Result {
  const flags = openFlagsOf(socket);
  if (flags & O.NONBLOCK) return work();
  setOpenFlags(socket, flags | O.NONBLOCK);
  const result = work();
  setOpenFlags(socket, flags);
  return result;
}

export function connect(run: Needs, call: Call): number {
  const socket = call.descriptor(call.int(0));
  const type = must(socketOption(socket, SO.TYPE));
  const destination = destinationOf(run, call, socket, readAddress(call, call.long(1), call.int(2)));
  const { endpoint, channels } = destination;
  let { address } = destination;
  const attempt = (): number => {
    scratch.bytes.set(address);
    const once = () => call.credentials.perform(NR.connect, socket, scratch.address, address.length);
    return type === SOCK.DGRAM ? once() : withoutBlocking(socket, once);
  };
  const lead = (port: number): void => {
    if (endpoint?.kind === "ip") address = onLoopback(destination.address, endpoint, port);
  };
  // Programs call `connect` again to learn how the first call ended.
  if (type === SOCK.STREAM && endpoint?.kind === "ip" && run.relayed.isConnected(socket)) {
    lead(run.relayed.port);
    const again = attempt();
    return mustWait(again) && isBlocking(socket) ? awaitConnection(call, socket, again, attempt) : again;
  }
  // The kernel itself says where a UDP socket is connected to.
  const id = type === SOCK.DGRAM && endpoint?.kind === "ip" ? undefined : statOf(socket).id;
  const filtered = needsUdpFilter(run, socket) ? statOf(socket).id : undefined;
  let result = 0;
  const plan = planFor(call, destination, { fd: socket, type }, id ?? filtered, () => {
    call.confirm();
    if (call.relayPort !== undefined) lead(call.relayPort);
    if (call.relayPort && id && endpoint?.kind === "ip") {
      run.relayed.add(socket, { tracee: call.tracee, id, address: destination.address, endpoint }, call.relayPort);
    }
    result = attempt();
    // A connection that is refused was attempted all the same.
    return endpoint?.kind === "ip" && result === -ERRNO.ECONNREFUSED ? 0 : mustWait(result) ? 0 : result;
  });
  const ranks = !id && endpoint?.kind === "ip" && RANKING_PORTS.includes(endpoint.port);
  // The C library connects like this to rank a name's addresses, and sends nothing, so a denial is not worth a report.
  if (ranks && plan.operation && run.monitor.judge(call.tracee.state, plan.operation).denied) return -ERRNO.EPERM;
  const outcome = run.judge.carryOut(call, plan);
  if (outcome < 0) return outcome;
  if (filtered) admitPeer(run, call.tracee, socket, ipEndpoint(address));
  if (id && endpoint?.kind !== "ip") run.socketNotes.add(id, { endpoint, connected: channels[0] });
  else if (id && endpoint?.kind === "ip" && result !== -ERRNO.EALREADY && !call.relayPort)
    openChannels(run, call, socket, endpoint.port, result === -ERRNO.EINPROGRESS);
  if (!mustWait(result) || !isBlocking(socket)) return result;
  return awaitConnection(call, socket, result, attempt, channels[0]);
}

const mustWait = (result: number): boolean =>
  result < 0 && [ERRNO.EINPROGRESS, ERRNO.EALREADY, ERRNO.EAGAIN].includes(-result);

/**
 * Gives the process's labels to the outgoing direction of a TCP connection, for whoever accepts it. The ports of a
 * `fresh` connection may have been an earlier one's, whose labels are dropped.
 */
export function openChannels(run: Needs, { tracee }: Call, socket: number, peer: number, fresh: boolean): void {
  if (!run.monitor.hasLabels) return;
  const own = ipEndpoint(ownAddress(socket))?.port ?? 0;
  const [out, back] = [tcpChannel(own, peer), tcpChannel(peer, own)];
  if (fresh) for (const channel of [out, back]) run.records.forget(channel);
  if (run.monitor.flow.moveOnWrite(tracee.state, out, "stream", "")) run.records.expectEnd(out);
}

function awaitConnection(call: Call, socket: number, first: number, attempt: () => number, queue?: ObjectId): number {
  const deadlineMs = performance.now() + socketTimeoutMs(socket, SO.SNDTIMEO);
  // A unix socket whose listener has a full backlog gives nothing to wait on.
  const fd = first === -ERRNO.EAGAIN ? undefined : socket;
  const abandon = (otherwise: number): number => (otherwise === -ERRNO.EAGAIN ? first : otherwise);
  const wait = (): number =>
    call.suspend({ fd, events: POLL.OUT, queue, resume, deadlineMs, abandon, repeatable: true });
  const resume = (): number => {
    const result = attempt();
    return mustWait(result) ? wait() : result;
  };
  return fd === undefined || !pollOne(fd, POLL.OUT) ? wait() : resume();
}
