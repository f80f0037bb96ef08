import { basename } from "node:path";
import type { Actor } from "../engine/engine.ts";
import { type Attempt, type Bytes, fromBytes } from "../evaluate/operation.ts";
import type { ToolCall } from "./hook-protocol.ts";

/** A reason, with the operation that earned it. */
export interface Heard {
  actor: Actor;
  op: Attempt;
  target: Bytes;
  rule: string;
  text: string;
  denied: boolean;
  /** The actor is the agent or one of its helpers: agents give each shell call a session of its own. */
  ownSession: boolean;
}

export interface Surroundings {
  /** The arguments of the actor's session leader. */
  leader: Bytes[];
  isState(path: string): boolean;
}

const SHELLS = ["Bash", "bash", "run_shell_command"];
/** These stay open for as long as a subagent works, and do nothing themselves. */
const DELEGATING = /^task$|agent$/i;
/** What agents run for their own purposes: status lines, snapshots, plugin updates. */
const HOUSEKEEPING = ["git", "ssh"];

export const isShell = (call: ToolCall): boolean => SHELLS.includes(call.tool);
const isNetwork = ({ op }: Heard): boolean => op === "connect" || op === "recv";
/** Agents quote a command in their own ways before a shell gets it. */
const lettersOf = (text: string): string => text.replace(/[^\p{L}\p{N}]+/gu, "");

/** The open tool calls that may have caused a reason. With none, the model did not ask for the operation. */
export function causesOf(heard: Heard, open: ToolCall[], surroundings: Surroundings): ToolCall[] {
  const calls = open.filter(({ tool }) => !DELEGATING.test(tool));
  const likely = calls.filter((call) =>
    isShell(call) && !heard.ownSession ? runs(call, surroundings.leader) : names(call, heard),
  );
  if (likely.length > 0) return likely;
  if (isHousekeeping(heard, surroundings)) return [];
  return calls.filter((call) => !heard.ownSession || !isShell(call));
}

/** The leader is a shell that was given the command, or the last program of the command. */
function runs(call: ToolCall, leader: Bytes[]): boolean {
  const [asked, running] = [lettersOf(call.input), lettersOf(fromBytes(leader.join(" ")))];
  return asked !== "" && running !== "" && (running.includes(asked) || asked.includes(running));
}

function names(call: ToolCall, heard: Heard): boolean {
  if (isNetwork(heard)) return !isShell(call) && /fetch|search/i.test(call.tool);
  if (heard.op === "exec") return false;
  return call.input.includes(basename(fromBytes(heard.target)));
}

function isHousekeeping(heard: Heard, { leader, isState }: Surroundings): boolean {
  if (isNetwork(heard) && heard.actor.harness) return true;
  const started = heard.op === "exec" ? heard.target.split("\0", 1) : [];
  const direct = heard.ownSession || heard.actor.pid === heard.actor.session;
  const programs = [leader[0] ?? "", ...(direct ? [heard.actor.program, ...started] : [])];
  return programs.some((program) => HOUSEKEEPING.includes(basename(program))) || isState(fromBytes(heard.target));
}
