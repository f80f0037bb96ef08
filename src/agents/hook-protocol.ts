/** The JSON that agents' hooks speak, and its translation to and from what the supervisor is asked. */
import type { HookAnswer, HookEvent, ToolCall } from "../run/agent.ts";
import { type ReportedCall, toolUseOf } from "./tool-use.ts";

export interface Payload extends ReportedCall {
  hook_event_name?: string;
  tool_use_id?: string;
  tool_response?: unknown;
  /** Copilot CLI's name for `tool_response`. */
  tool_result?: unknown;
  error?: string;
}

export interface HookReply {
  systemMessage?: string;
  decision?: "block";
  reason?: string;
  additionalContext?: string;
  hookSpecificOutput?: {
    hookEventName: string;
    additionalContext?: string;
    decision?: object;
    permissionDecision?: "deny";
    permissionDecisionReason?: string;
  };
}

/** Agents cut longer output, so a reason inside it may never be read. */
const SHOWN_WHOLE_LENGTH = 8000;
const INPUT_LENGTH = 16_000;

/** The strings in a value, which is where its commands and paths are. */
function textOf(value: unknown): string {
  if (typeof value === "string") return value;
  return typeof value === "object" && value !== null ? Object.values(value).map(textOf).join("\n") : "";
}

function callOf({ tool_use_id, tool_name = "", tool_input }: Payload): ToolCall {
  const command = (tool_input as { command?: unknown } | null)?.command;
  const input = textOf(command ?? tool_input).slice(0, INPUT_LENGTH);
  // Gemini CLI and Copilot CLI give their calls no id.
  return { id: tool_use_id ?? `${tool_name}:${Bun.hash(input)}`, tool: tool_name, input };
}

function outputOf({ tool_use_id, tool_response, tool_result, error }: Payload): string {
  // In Codex, a call with such an id was made by a script that the model wrote, and only that script sees the output.
  if (tool_use_id?.startsWith("exec-")) return "";
  const output = textOf(error ?? tool_response ?? tool_result);
  return output.length <= SHOWN_WHOLE_LENGTH ? output : "";
}

export function eventOf(payload: Payload, dialect?: string): HookEvent | undefined {
  switch (payload.hook_event_name) {
    case "SessionStart":
    case "SubagentStart":
      return { kind: "start" };
    case "UserPromptSubmit":
      return { kind: "prompt" };
    case "BeforeAgent":
      return { kind: "prompt", afterStart: true };
    case "PreToolUse":
    case "BeforeTool":
      return {
        kind: "before",
        call: callOf(payload),
        use: toolUseOf(payload, dialect),
        canTell: payload.hook_event_name === "PreToolUse",
      };
    case "PermissionRequest":
      return { kind: "permission", tool: callOf(payload).tool };
    case "PostToolUse":
    case "PostToolUseFailure":
      return { kind: "after", id: callOf(payload).id, output: outputOf(payload) };
    case "AfterTool":
      // Gemini tells its model to follow nothing that it finds in a tool's output.
      return { kind: "after", id: callOf(payload).id, output: "" };
    case "Stop":
    case "AfterAgent":
      return { kind: "stop" };
  }
}

export function replyTo(payload: Payload, { model, person, refusal }: HookAnswer, dialect?: string): HookReply {
  const { hook_event_name: hookEventName = "", tool_response } = payload;
  const shown = { systemMessage: person };
  if (refusal && hookEventName === "BeforeTool") return { decision: "block", reason: refusal };
  if (refusal)
    return { hookSpecificOutput: { hookEventName, permissionDecision: "deny", permissionDecisionReason: refusal } };
  if (!model) return shown;
  const kind = eventOf(payload)?.kind;
  if (kind === "stop") return { ...shown, decision: "block", reason: model };
  if (kind === "permission")
    return { hookSpecificOutput: { hookEventName, decision: { behavior: "deny", message: model } } };
  // Gemini drops added context from a call that failed, but lets a hook replace the error.
  const failure = hookEventName === "AfterTool" && (tool_response as { error?: { message?: string } } | null)?.error;
  if (failure) return { ...shown, decision: "block", reason: `${failure.message}\n\n${model}` };
  if (dialect === "copilot" && kind !== "before") return { ...shown, additionalContext: model };
  return { ...shown, hookSpecificOutput: { hookEventName, additionalContext: model } };
}
