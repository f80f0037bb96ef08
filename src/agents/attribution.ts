import { basename } from "node:path";
import { type Bytes, fromBytes } from "../evaluate/operation.ts";
import type { WordedReason } from "../feedback/reporter.ts";
import type { ToolCall } from "../run/agent.ts";

export interface AgentReason extends WordedReason {
  /** The actor is the agent or one of its helpers: agents give each shell call a session of its own. */
  ownSession: boolean;
}

export interface CallContext {
  /** The arguments of the actor's session leader. */
  leader: Bytes[];
  isState(path: string): boolean;
}

const SHELLS = ["Bash", "bash", "run_shell_command"];
/** Tools whose calls stay open for as long as a subagent works, and do nothing themselves. */
const DELEGATING = /^task$|agent$/i;
/** What agents run for their own purposes: status lines, snapshots, plugin updates. */
const HOUSEKEEPING = ["git", "ssh"];

export const isShell = (call: ToolCall): boolean => SHELLS.includes(call.tool);
const isNetwork = ({ op }: AgentReason): boolean => op === "connect" || op === "recv";
/** Agents quote a command in their own ways before a shell gets it. */
const lettersOf = (text: string): string => text.replace(/[^\p{L}\p{N}]+/gu, "");

/** The open tool calls that may have caused a reason. With none, the model did not ask for the operation. */
export function causesOf(reason: AgentReason, open: ToolCall[], context: CallContext): ToolCall[] {
  const calls = open.filter(({ tool }) => !DELEGATING.test(tool));
  const likely = calls.filter((call) =>
    isShell(call) && !reason.ownSession ? runs(call, context.leader) : names(call, reason),
  );
  if (likely.length > 0) return likely;
  if (isHousekeeping(reason, context)) return [];
  return calls.filter((call) => !reason.ownSession || !isShell(call));
}

/** Whether a session's leader belongs to this shell call: it is the shell that was given the command, or its last program. */
function runs(call: ToolCall, leader: Bytes[]): boolean {
  const [asked, running] = [lettersOf(call.input), lettersOf(fromBytes(leader.join(" ")))];
  return asked !== "" && running !== "" && (running.includes(asked) || asked.includes(running));
}

function names(call: ToolCall, reason: AgentReason): boolean {
  if (isNetwork(reason)) return !isShell(call) && /fetch|search/i.test(call.tool);
  if (reason.op === "exec") return false;
  return call.input.includes(basename(fromBytes(reason.target)));
}

function isHousekeeping(reason: AgentReason, { leader, isState }: CallContext): boolean {
  if (isNetwork(reason) && reason.actor.harness) return true;
  const started = reason.op === "exec" ? reason.target.split("\0", 1) : [];
  const direct = reason.ownSession || reason.actor.pid === reason.actor.session;
  const programs = [leader[0] ?? "", ...(direct ? [reason.actor.program, ...started] : [])];
  return programs.some((program) => HOUSEKEEPING.includes(basename(program))) || isState(fromBytes(reason.target));
}
