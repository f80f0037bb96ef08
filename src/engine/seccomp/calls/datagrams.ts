import { USES } from "../../../compile/layout.ts";
import type { Verdict } from "../../../evaluate/monitor.ts";
import { sortPeers } from "../../../evaluate/peers.ts";
import { O } from "../../../system/constants.ts";
import { ERRNO } from "../../../system/libc.ts";
import { ownAddress, peerAddress } from "../../../system/socket.ts";
import { NR } from "../../../system/syscalls.ts";
import { ipEndpoint, senderPrefix } from "../address.ts";
import { type Call, PROCEED } from "../call.ts";
import { statOf } from "../failure.ts";
import { amongPeers, bringsNewLabel, hearingOf, isScreened, judgeSender, screen } from "../hearing.ts";
import type { Supervisor } from "../supervisor.ts";

// The calls that decide whom a UDP socket hears, under a policy that is about receiving.

/** A `write` can give a socket a port, with no trapped call, so it has its filter from the start. */
export function socket(run: Supervisor, call: Call): number {
  if (!(run.uses & USES.recv)) return PROCEED;
  const type = call.int(1);
  const fd = call.keep(call.persona.performInside(NR.socket, call.int(0), type | O.CLOEXEC, call.int(2)));
  if (isScreened(run, fd)) screen(run, call.tracee, fd);
  return call.give(fd, type);
}

export function setFilter(run: Supervisor, call: Call): number {
  if (!(run.uses & USES.recv)) return PROCEED;
  return call.alone && !isScreened(run, call.descriptor(call.int(0))) ? PROCEED : -ERRNO.EPERM;
}

/** A process asks which port the kernel chose in order to tell others. */
export function getsockname(run: Supervisor, call: Call): number {
  if (!(run.uses & USES.recv)) return PROCEED;
  const socket = call.descriptor(call.int(0));
  const address = ownAddress(socket);
  if (!ipEndpoint(address)?.port || peerAddress(socket, address.length).length) return PROCEED;
  return invite(run, call, socket) || PROCEED;
}

/** The verdicts on one of each kind of peer that can reach a socket with this address. */
function judgeSenders(run: Supervisor, { tracee }: Call, socket: number, address: Buffer, port?: number): Verdict[] {
  const { id } = statOf(socket);
  const verdicts: Verdict[] = [];
  sortPeers([tracee.state], amongPeers(senderPrefix(address), port), (peer) => {
    verdicts.push(judgeSender(run, tracee.state, id, peer));
    return false;
  });
  return verdicts;
}

/** A socket that could hear nobody gets the reason now, and not silence later. Returns 0 or a negative errno. */
export function refuseIfDeaf(run: Supervisor, call: Call, socket: number, address: Buffer): number {
  // A name that is yet to be looked up may be an exception.
  if (run.uses & USES.names || !isScreened(run, socket)) return 0;
  const verdicts = judgeSenders(run, call, socket, address);
  return verdicts.every(({ denied }) => denied) ? run.deny(call.tracee, verdicts[0] as Verdict) : 0;
}

/** The socket is meant for strangers, so it gains their labels instead of dropping what they send. */
export function invite(run: Supervisor, call: Call, socket: number, chosenPort?: number): number {
  if (!isScreened(run, socket)) return 0;
  const { id } = statOf(socket);
  const hearing = hearingOf(run, id);
  if (hearing.invited) return 0;
  for (const verdict of judgeSenders(run, call, socket, ownAddress(socket), chosenPort)) {
    if (verdict.denied || !bringsNewLabel(verdict, id)) continue;
    const result = run.carryOut(call, { operation: verdict.operation, perform: () => 0, begun: true });
    if (result < 0) return result;
  }
  Object.assign(hearing, { invited: true, port: chosenPort });
  screen(run, call.tracee, socket);
  return 0;
}
