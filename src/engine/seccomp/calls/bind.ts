import type { ObjectId } from "../../../evaluate/operation.ts";
import { AT } from "../../../system/constants.ts";
import { ERRNO } from "../../../system/libc.ts";
import { AF, SO, SOCK, socketOption } from "../../../system/socket.ts";
import { NR } from "../../../system/syscalls.ts";
import { type IpEndpoint, ipEndpoint, sendersTo, unixAddress, unixName } from "../address.ts";
import { type Call, PROCEED } from "../call.ts";
import { fail, must, statOf } from "../failure.ts";
import { udpChannel } from "../holdings.ts";
import type { Supervisor } from "../supervisor.ts";
import { abstractId, readAddress } from "./connect.ts";
import { invite, refuseIfDeaf } from "./datagrams.ts";
import { createEntry } from "./entries.ts";

export function bind(run: Supervisor, call: Call): number {
  const { alone } = call;
  const socket = call.descriptor(call.int(0));
  const family = must(socketOption(socket, SO.DOMAIN));
  // Netlink picks an address by the caller's pid.
  if (family === AF.NETLINK && alone) return PROCEED;
  const address = readAddress(call, call.long(1), call.int(2));
  const perform = (): number => {
    call.confirm();
    return call.persona.perform(NR.bind, socket, call.pin(address), address.length);
  };
  const name = family === AF.UNIX ? unixName(address) : undefined;
  if (name && "path" in name) return bindPath(run, call, socket, address, name.path);
  if (name) {
    must(perform());
    const id = abstractId(socket, name.abstract);
    run.ledger.forget(id);
    run.ledger.markBound(id);
    run.ledger.expectEnd(id);
    run.holdings.note(statOf(socket).id, { bound: id });
    return 0;
  }
  const own = socketOption(socket, SO.TYPE) === SOCK.DGRAM ? ipEndpoint(address, family) : undefined;
  if (!own) return perform();
  const { id } = statOf(socket);
  if (!own.port) return refuseIfDeaf(run, call, socket, address) || perform();
  const result = bindPort(run, call, id, sendersTo(address, own), perform);
  return result < 0 ? result : invite(run, call, socket, own.port);
}

/**
 * Receiving is not trapped, so a datagram socket on a chosen port is judged as hearing from whoever could send to it.
 * Like an accepted socket, it goes by the peer's host and its own port.
 */
function bindPort(run: Supervisor, call: Call, id: ObjectId, senders: IpEndpoint[], perform: () => number): number {
  const [endpoint, ...others] = senders;
  if (!endpoint) return perform();
  return run.carryOut(call, {
    operation: { op: "network", endpoint, connect: false, recv: true, id },
    // A socket may have been connected to this port before anything listened there.
    connect: (spread) => spread.absorb(call.tracee, { kind: "socket", reads: [udpChannel(endpoint.port)] }),
    perform: () => bindPort(run, call, id, others, perform),
    after: () => run.ledger.expectEnd(id),
  });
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
