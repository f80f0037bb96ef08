import { USES } from "../../../compile/layout.ts";
import { O, POLL } from "../../../system/constants.ts";
import { ERRNO } from "../../../system/libc.ts";
import { acceptConnection, ownAddress, SO, socketTimeoutMs } from "../../../system/socket.ts";
import { statOf } from "../failure.ts";
import { ipEndpoint } from "../net/address.ts";
import { tcpChannel } from "../net/channels.ts";
import { type Call, PROCEED } from "../notify/call.ts";
import { isBlocking, withoutBlocking, writeAddress } from "./connect.ts";
import type { Parts } from "./parts.ts";

type Needs = Pick<Parts, "monitor" | "layers" | "socketNotes" | "openObjects" | "judge">;

const WATCHED = USES.network | USES.recv | USES.labels;

export function accept(run: Needs, call: Call, flags: number): number {
  const listener = call.descriptor(call.int(0));
  // A rule can be added while the call waits.
  if (!(run.layers.uses & WATCHED) && !isBlocking(listener)) return PROCEED;
  const deadlineMs = performance.now() + socketTimeoutMs(listener, SO.RCVTIMEO);
  const resume = (): number => {
    call.confirm();
    call.requireFreeDescriptor();
    const { socket, peer } = withoutBlocking(listener, () => acceptConnection(listener, flags | O.CLOEXEC));
    if (socket === -ERRNO.EAGAIN && isBlocking(listener))
      return call.suspend({ fd: listener, events: POLL.IN, resume, deadlineMs, repeatable: true });
    call.keep(socket);
    call.afterAnswer = () => {
      const result = admit(run, call, listener, socket, peer);
      if (result < 0) return result;
      if (call.long(1) !== 0) writeAddress(call, call.long(1), call.long(2), peer);
      return call.give(socket, flags);
    };
    return call.afterAnswer();
  };
  return resume();
}

/** Judges an accepted socket, by its peer's host and its own port. */
function admit(run: Needs, call: Call, listener: number, socket: number, peerAddress: Buffer): number {
  const { openObjects, monitor } = run;
  const stat = statOf(socket);
  const { id } = stat;
  const peer = ipEndpoint(peerAddress);
  const endpoint = peer && { ...peer, port: ipEndpoint(ownAddress(socket))?.port ?? 0 };
  const waiting = run.socketNotes.get(statOf(listener).id)?.bound;
  if (waiting) monitor.copyLabels(waiting, id);
  run.socketNotes.add(id, { acceptedFrom: peer });
  return run.judge.carryOut(call, {
    operation: endpoint && { op: "network", endpoint, connect: true, recv: true, id },
    connect(propagation) {
      const object = openObjects.socket(call.tracee, socket, stat);
      // The peer may have sent its data and gone.
      if (peer && endpoint) object.reads.push(tcpChannel(peer.port, endpoint.port));
      propagation.moveOnRead(call.tracee, object);
      propagation.moveOnWrite(call.tracee, "socket", object.writeEffect?.() ?? { writes: [] });
    },
    perform: () => 0,
    begun: true,
  });
}
