import { readFileSync, writeSync } from "node:fs";
import { momentOf, type Payload, type Reply, replyTo } from "../agents/hook-protocol.ts";
import { ask } from "../run/inside.ts";

function answer(): Reply {
  const payload: Payload = JSON.parse(readFileSync(0, "utf8"));
  const moment = momentOf(payload);
  return moment ? replyTo(payload, ask({ command: "hook", moment })) : {};
}

/** Outside a run, and on any failure, it has nothing to say: a hook that fails could fail the agent's tool call. */
export function hook(): void {
  let reply: Reply = {};
  try {
    reply = answer();
  } catch {}
  writeSync(1, `${JSON.stringify(reply)}\n`);
}
