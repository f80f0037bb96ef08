import { readFileSync, writeSync } from "node:fs";
import { eventOf, type HookReply, type Payload, replyTo } from "../agents/hook-protocol.ts";
import { ask } from "../control/inside.ts";

function answer(dialect?: string): HookReply {
  const payload: Payload = JSON.parse(readFileSync(0, "utf8"));
  const event = eventOf(payload, dialect);
  return event ? replyTo(payload, ask({ command: "hook", event }), dialect) : {};
}

/** Outside a run, and on any failure, it has nothing to say: a hook that fails could fail the agent's tool call. */
export function hook(dialect?: string): void {
  let reply: HookReply = {};
  try {
    reply = answer(dialect);
  } catch {}
  writeSync(1, `${JSON.stringify(reply)}\n`);
}
