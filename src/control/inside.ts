import { REQUEST, REQUEST_PRCTL } from "../engine/engine.ts";
import { POLL } from "../system/constants.ts";
import { close, ERRNO } from "../system/libc.ts";
import { pollOne } from "../system/pidfd.ts";
import { reservedPrctl } from "../system/process-control.ts";
import { socketPair } from "../system/unix.ts";
import { Refusal } from "../text/refusal.ts";
import { receiveLine, sendLine } from "./blocking-messages.ts";
import type { Answer, ControlMessage, MessageName, Reply } from "./protocol.ts";

const GREETING_TIMEOUT_MS = 30_000;
const WAKE_EVERY_MS = 50;

/** Only an engine can deny the probe, so no variable or file has a say in this. */
export const insideRun = (): boolean => reservedPrctl(REQUEST_PRCTL, REQUEST.probe) === -ERRNO.EPERM;

/** Asks the supervisor of the run that this process is in. Throws outside a run, and for a refusal. */
export function ask<C extends MessageName>(message: ControlMessage<C>): Answer<C> {
  const [ours, theirs] = socketPair();
  try {
    // A BPF program cannot make the call succeed, so the kernel engine says EINPROGRESS.
    const result = reservedPrctl(REQUEST_PRCTL, REQUEST.open, theirs);
    if (result < 0 && result !== -ERRNO.EINPROGRESS) {
      throw new Refusal(insideRun() ? "the run's supervisor cannot be reached" : "this process is not in a run");
    }
    // The supervisor takes its copy some time after the call returns, and then greets.
    awaitGreeting(ours);
  } catch (error) {
    close(ours);
    throw error;
  } finally {
    close(theirs);
  }
  return converse(ours, message);
}

/** `wake` is called again and again, since a supervisor can stop just after it was seen to run. */
export function awaitGreeting(fd: number, wake = (): void => {}): void {
  const deadline = performance.now() + GREETING_TIMEOUT_MS;
  for (wake(); !pollOne(fd, POLL.IN, WAKE_EVERY_MS); wake()) {
    if (performance.now() >= deadline) throw new Refusal("the run's supervisor does not answer");
  }
  unwrap(receiveLine<Reply<unknown>>(fd));
}

/** One message and its reply, after the greeting. Closes `fd`. */
export function converse<C extends MessageName>(fd: number, message: ControlMessage<C>): Answer<C> {
  try {
    sendLine(fd, message);
    return unwrap(receiveLine<Reply<Answer<C>>>(fd));
  } finally {
    close(fd);
  }
}

function unwrap<Value>(reply: Reply<Value> | undefined): Value {
  if (!reply) throw new Refusal("the run's supervisor hung up");
  if ("refused" in reply) throw new Refusal(reply.refused, reply.remedy);
  return reply.value;
}
