import { USES } from "../../../compile/layout.ts";
import type { Verdict } from "../../../evaluate/monitor.ts";
import { sortPeers } from "../../../evaluate/peers.ts";
import { O } from "../../../system/constants.ts";
import { ERRNO } from "../../../system/libc.ts";
import { ownAddress, peerAddress } from "../../../system/socket.ts";
import { NR } from "../../../system/syscalls.ts";
import { statOf } from "../failure.ts";
import { ipEndpoint, senderPrefix } from "../net/address.ts";
import {
  amongPeers,
  bringsNewLabel,
  judgeSender,
  needsUdpFilter,
  udpFilterOf,
  updateUdpFilter,
} from "../net/udp-filter.ts";
import { type Call, PROCEED } from "../notify/call.ts";
import type { Parts } from "./parts.ts";

type Needs = Pick<Parts, "monitor" | "layers" | "tree" | "socketNotes" | "judge">;

// The calls that decide whom a UDP socket receives from, under a policy with a rule on receiving.

/** A `write` can give a socket a port, with no trapped call, so it has its filter from the start. */
export function socket(run: Needs, call: Call): number {
  if (!(run.layers.uses & USES.recv)) return PROCEED;
  const type = call.int(1);
  const fd = call.keep(call.credentials.performInside(NR.socket, call.int(0), type | O.CLOEXEC, call.int(2)));
  if (needsUdpFilter(run, fd)) updateUdpFilter(run, call.tracee, fd);
  return call.give(fd, type);
}

export function setFilter(run: Needs, call: Call): number {
  if (!(run.layers.uses & USES.recv)) return PROCEED;
  return call.alone && !needsUdpFilter(run, call.descriptor(call.int(0))) ? PROCEED : -ERRNO.EPERM;
}

/**
 * A process asks which port the kernel chose in order to tell others, so the socket is then taken to be meant for
 * strangers.
 */
export function getsockname(run: Needs, call: Call): number {
  if (!(run.layers.uses & USES.recv)) return PROCEED;
  const socket = call.descriptor(call.int(0));
  const address = ownAddress(socket);
  if (!ipEndpoint(address)?.port || peerAddress(socket, address.length).length) return PROCEED;
  return makePublic(run, call, socket) || PROCEED;
}

/** The verdicts on one of each kind of peer that can reach a socket with this address. */
function judgeSenders(run: Needs, { tracee }: Call, socket: number, address: Buffer, port?: number): Verdict[] {
  const { id } = statOf(socket);
  const verdicts: Verdict[] = [];
  sortPeers([tracee.state], amongPeers(senderPrefix(address), port), (peer) => {
    verdicts.push(judgeSender(run, tracee.state, id, peer));
    return false;
  });
  return verdicts;
}

/**
 * Denies the bind of a socket whose filter would drop everything, so that the process gets a reason. Returns 0 or a
 * negative errno.
 */
export function refuseIfNoSenderAllowed(run: Needs, call: Call, socket: number, address: Buffer): number {
  // A name that is yet to be looked up may be an exception.
  if (run.layers.uses & USES.names || !needsUdpFilter(run, socket)) return 0;
  const verdicts = judgeSenders(run, call, socket, address);
  return verdicts.every(({ denied }) => denied) ? run.judge.deny(call.tracee, verdicts[0] as Verdict) : 0;
}

/** The socket is meant for strangers, so it gains their labels instead of dropping what they send. */
export function makePublic(run: Needs, call: Call, socket: number, chosenPort?: number): number {
  if (!needsUdpFilter(run, socket)) return 0;
  const { id } = statOf(socket);
  const udpFilter = udpFilterOf(run, id);
  if (udpFilter.public) return 0;
  for (const verdict of judgeSenders(run, call, socket, ownAddress(socket), chosenPort)) {
    if (verdict.denied || !bringsNewLabel(verdict, id)) continue;
    const result = run.judge.carryOut(call, { operation: verdict.operation, perform: () => 0, begun: true });
    if (result < 0) return result;
  }
  Object.assign(udpFilter, { public: true, port: chosenPort });
  updateUdpFilter(run, call.tracee, socket);
  return 0;
}
