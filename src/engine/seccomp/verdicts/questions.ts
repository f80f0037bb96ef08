import type { Monitor, Verdict } from "../../../evaluate/monitor.ts";
import { O } from "../../../system/constants.ts";
import { openFlagsOf } from "../../../system/descriptors.ts";
import { IPPROTO, ownNetwork, SO, socketCookie, socketOption } from "../../../system/socket.ts";
import { NR } from "../../../system/syscalls.ts";
import type { Question } from "../../engine.ts";
import type { Call } from "../notify/call.ts";
import { actorOf } from "../process/tracee.ts";

/** Thrown by a handler, before it has changed anything, when its call must wait for the launcher's answer. */
export class NeedsAnswer extends Error {
  constructor(
    readonly question: Question,
    /** Equal for two questions about the same operation on the same things. */
    readonly subject: string,
  ) {
    super("the call waits for an answer");
  }
}

/**
 * Returns only if the verdict asks nothing, or the launcher has allowed this very operation. After an answer the
 * handler runs again from its start, so whatever changed meanwhile is judged, and asked about, anew.
 */
export function requireAnswer(monitor: Monitor, call: Call, verdict: Verdict, socket?: number): void {
  const { asks } = verdict;
  if (asks.length === 0) return;
  const details = detailsOf(call, verdict, socket);
  const subject = JSON.stringify([asks, details]);
  if (call.allowed === subject) return;
  const snapshot = monitor.snapshot(call.tracee.state, verdict);
  throw new NeedsAnswer({ actor: actorOf(call.tracee), asks, snapshot, ...details }, subject);
}

function detailsOf(call: Call, { operation }: Verdict, socket?: number): Partial<Question> {
  if (operation.op === "rename") {
    const { path = "", id = "" } = operation.from;
    return { renamed: { path, inode: id.slice(id.lastIndexOf(":") + 1) } };
  }
  if (operation.op === "exec") {
    const program = (operation.script ?? operation.program).resolved;
    return { command: { program, environment: operation.environment(), cwd: operation.cwd } };
  }
  if (operation.op !== "network" || operation.endpoint.kind !== "ip" || socket === undefined) return {};
  const { address, port } = operation.endpoint;
  const isolated = socketOption(socket, SO.NETNS_COOKIE) !== ownNetwork();
  const dials = call.notification.number === NR.connect && socketOption(socket, SO.PROTOCOL) === IPPROTO.TCP;
  const dialling = dials ? { cookie: socketCookie(socket), blocking: !(openFlagsOf(socket) & O.NONBLOCK) } : undefined;
  return { peer: { address, port, isolated, dialling } };
}
