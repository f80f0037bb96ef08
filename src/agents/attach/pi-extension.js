// An extension for pi, which turns its events into the calls that other agents make to `actplane hook`.
// This file is embedded as text. It is written out for each launch, beside a command.json that says how to run actplane.
import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";

const [command, ...args] = JSON.parse(readFileSync(new URL("command.json", import.meta.url), "utf8"));

/** What the model is to be told. Before a tool call, that is why the call is refused. */
function hook(context, payload) {
  try {
    const reply = JSON.parse(spawnSync(command, [...args, "hook"], { input: JSON.stringify(payload) }).stdout);
    if (reply.systemMessage && context.hasUI) context.ui.notify(reply.systemMessage, "warning");
    return reply.reason ?? reply.hookSpecificOutput?.additionalContext;
  } catch {
    return undefined;
  }
}

const message = (content) => ({ customType: "actplane", content, display: true });

export default function (pi) {
  pi.registerMcpServer?.("actplane", { command, args: [...args, "mcp"] });

  pi.on("before_agent_start", ({ systemPrompt }, context) => {
    const rules = hook(context, { hook_event_name: "SessionStart" });
    const text = hook(context, { hook_event_name: "UserPromptSubmit" });
    return { systemPrompt: rules && `${systemPrompt}\n\n${rules}`, message: text && message(text) };
  });

  pi.on("tool_call", ({ toolCallId, toolName, input }, context) => {
    const call = { tool_use_id: toolCallId, tool_name: toolName, tool_input: input };
    const refusal = hook(context, { hook_event_name: "BeforeTool", ...call });
    if (refusal) return { block: true, reason: refusal };
  });

  pi.on("tool_result", ({ toolCallId, content }, context) => {
    const text = hook(context, { hook_event_name: "PostToolUse", tool_use_id: toolCallId, tool_response: content });
    if (text) return { content: [...content, { type: "text", text }] };
  });

  pi.on("agent_before_settle", ({ entries }, context) => {
    const text = hook(context, { hook_event_name: "Stop" });
    if (text) return { entries: [...entries, { type: "custom_message", ...message(text) }], continue: true };
  });
}
