import type { ObjectId } from "../../../evaluate/operation.ts";
import { AT } from "../../../system/constants.ts";
import { ERRNO } from "../../../system/libc.ts";
import { AF, SO, SOCK, socketOption } from "../../../system/socket.ts";
import { unixAddress, unixName } from "../../../system/socket-address.ts";
import { NR } from "../../../system/syscalls.ts";
import { fail, must, statOf } from "../failure.ts";
import { type IpEndpoint, ipEndpoint, sendersTo } from "../net/address.ts";
import { udpChannel } from "../net/channels.ts";
import { type Call, PROCEED } from "../notify/call.ts";
import { abstractId, readAddress } from "./connect.ts";
import { makePublic, refuseIfNoSenderAllowed } from "./datagrams.ts";
import { createEntry } from "./entries.ts";
import type { Parts } from "./parts.ts";

type Needs = Pick<
  Parts,
  "monitor" | "layers" | "tree" | "resolver" | "regularPaths" | "records" | "socketNotes" | "writeWatcher" | "judge"
>;

export function bind(run: Needs, call: Call): number {
  const { alone } = call;
  const socket = call.descriptor(call.int(0));
  const family = must(socketOption(socket, SO.DOMAIN));
  // Netlink picks an address by the pid of whoever binds, so the process must make this call itself.
  if (family === AF.NETLINK && alone) return PROCEED;
  const address = readAddress(call, call.long(1), call.int(2));
  const perform = (): number => {
    call.confirm();
    return call.credentials.perform(NR.bind, socket, call.pin(address), address.length);
  };
  const name = family === AF.UNIX ? unixName(address) : undefined;
  if (name && "path" in name) return bindPath(run, call, socket, address, name.path);
  if (name) {
    must(perform());
    const id = abstractId(socket, name.abstract);
    run.records.forget(id);
    run.records.markBound(id);
    run.records.expectEnd(id);
    run.socketNotes.add(statOf(socket).id, { bound: id });
    return 0;
  }
  const own = socketOption(socket, SO.TYPE) === SOCK.DGRAM ? ipEndpoint(address, family) : undefined;
  if (!own) return perform();
  const { id } = statOf(socket);
  if (!own.port) return refuseIfNoSenderAllowed(run, call, socket, address) || perform();
  const result = bindPort(run, call, id, sendersTo(address, own), perform);
  return result < 0 ? result : makePublic(run, call, socket, own.port);
}

/**
 * Receiving is not trapped, so a datagram socket on a chosen port is judged now, as receiving from whoever could send
 * to it. As for an accepted socket, rules match the peer's host and the socket's own port.
 */
function bindPort(run: Needs, call: Call, id: ObjectId, senders: IpEndpoint[], perform: () => number): number {
  const [endpoint, ...others] = senders;
  if (!endpoint) return perform();
  return run.judge.carryOut(call, {
    operation: { op: "network", endpoint, connect: false, recv: true, id },
    // A socket may have been connected to this port before anything listened there.
    connect: (propagation) =>
      propagation.moveOnRead(call.tracee, { kind: "socket", reads: [udpChannel(endpoint.port)] }),
    perform: () => bindPort(run, call, id, others, perform),
    after: () => run.records.expectEnd(id),
  });
}

/** The socket remembers its address as it was spelled, so a `SyscallProcess` binds it from the caller's root and folder. */
function bindPath(run: Needs, call: Call, socket: number, address: Buffer, path: string): number {
  const cwd = call.start(AT.FDCWD);
  const entry = run.resolver.locateFrom(call, cwd, path);
  if (entry.target) fail(ERRNO.EADDRINUSE);
  const bindFrom = (spelled: Buffer, cwd: number, root?: number): number =>
    call.withUmask(() =>
      call.credentials.begin([NR.bind, socket, call.pin(spelled), spelled.length], cwd, root).finish(),
    );
  // A path through /proc/self would lead that process elsewhere, so it binds the bare name in the folder instead.
  const make = (): number =>
    call.crossedProc ? bindFrom(unixAddress(entry.name), entry.folder.fd) : bindFrom(address, cwd, call.root);
  return createEntry(run, call, entry, make, ({ id, bornMs }) => {
    run.records.markBound(id, bornMs);
    run.socketNotes.add(statOf(socket).id, { bound: id });
  });
}
