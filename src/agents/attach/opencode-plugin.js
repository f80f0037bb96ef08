// A plugin for opencode, which turns its plugin hooks into the calls that other agents make to `actplane hook`.
// This file is embedded as text. It is written out for each launch, beside a launch.json that says how to run actplane.
import { readFileSync } from "node:fs";

const { self, unset } = JSON.parse(readFileSync(new URL("launch.json", import.meta.url), "utf8"));
for (const name of unset) delete process.env[name];

export async function Actplane({ client }) {
  const running = new Set();
  const failures = new Map();
  const prompts = new Map();
  const subagents = new Set();
  const judged = new Set();
  let servers = [];
  let briefing;
  let resumed;

  const hook = (payload) => {
    try {
      const { stdout } = Bun.spawnSync([...self, "hook"], { stdin: Buffer.from(JSON.stringify(payload)) });
      const reply = JSON.parse(stdout.toString());
      const body = { message: reply.systemMessage, variant: "warning", duration: 10_000 };
      if (body.message) client.tui.showToast({ body }).catch(() => {});
      return reply.reason ?? reply.hookSpecificOutput?.additionalContext ?? "";
    } catch {
      return "";
    }
  };

  const afterTool = (id, output) => {
    running.delete(id);
    const reasons = hook({ hook_event_name: "PostToolUse", tool_use_id: id, tool_response: output });
    return reasons && `\n\n${reasons}`;
  };

  // opencode has no stop hook. It takes another step if a prompt has come by the time it has stored an answer,
  // and `hook` blocks, so that the prompt is on its way before opencode moves on.
  const onAnswer = ({ id, sessionID, finish, error }) => {
    if (!finish || ["tool-calls", "unknown"].includes(finish) || error) return;
    if (subagents.has(sessionID) || judged.has(id)) return;
    judged.add(id);
    const text = hook({ hook_event_name: "Stop" });
    if (!text) return;
    const { agent, model, variant } = prompts.get(sessionID) ?? {};
    const body = { agent, model, variant, parts: [{ type: "text", text }] };
    resumed = client.session.prompt({ path: { id: sessionID }, body }).catch(() => {});
  };

  return {
    config: async ({ mcp = {} }) => {
      servers = Object.keys(mcp).map((name) => name.replace(/[^\w-]/g, "_"));
    },
    "experimental.chat.system.transform": async (_, { system }) => {
      briefing ??= hook({ hook_event_name: "SessionStart" });
      if (briefing) system.push(briefing);
    },
    "chat.message": async (_, { message, parts }) => {
      prompts.set(message.sessionID, message);
      const part = parts.findLast(({ type }) => type === "text");
      const reasons = part && hook({ hook_event_name: "UserPromptSubmit" });
      if (reasons) part.text += `\n\n${reasons}`;
    },
    "tool.execute.before": async ({ tool, callID }, { args }) => {
      const call = { tool_use_id: callID, tool_name: tool, tool_input: args, mcp_servers: servers };
      const refusal = hook({ hook_event_name: "BeforeTool", ...call });
      if (refusal) throw new Error(refusal);
      running.add(callID);
      // opencode waits out its timeout if its own child dies of a signal, as under `kill`. With blank lines to come,
      // bash stays as the parent of the last command instead of becoming it.
      if (tool === "bash") args.command += "\n\n";
    },
    "tool.execute.after": async ({ callID }, result) => {
      if (typeof result?.output === "string") result.output += afterTool(callID, result.output);
    },
    // A failed call is first seen here. The change is not stored, so it is made again for each request.
    "experimental.chat.messages.transform": async (_, { messages }) => {
      for (const { callID = "", state } of messages.flatMap(({ parts }) => parts)) {
        if (state?.status !== "error") continue;
        if (running.has(callID)) failures.set(callID, afterTool(callID, state.error));
        state.error += failures.get(callID) ?? "";
      }
    },
    event: async ({ event: { type, properties } }) => {
      const { info } = properties;
      if (type === "session.created" && info?.parentID) subagents.add(info.id);
      if (type === "message.updated" && info?.role === "assistant") onAnswer(info);
    },
    dispose: async () => {
      await resumed;
    },
  };
}
