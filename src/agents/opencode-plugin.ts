import type { Payload, Reply } from "./hook-protocol.ts";

/** As much of opencode's plugin interface as is used. */
interface Client {
  session: { prompt(request: { path: { id: string }; body: object }): Promise<unknown> };
  tui: { showToast(request: { body: object }): Promise<unknown> };
}

interface Message {
  id: string;
  sessionID: string;
  role: string;
  agent: string;
  model?: object;
  variant?: string;
  finish?: string;
  error?: object;
}

interface Part {
  type: string;
  text?: string;
  callID?: string;
  state?: { status: string; error?: string };
}

interface Call {
  tool: string;
  sessionID: string;
  callID: string;
}

interface BusEvent {
  type: string;
  properties: { info?: Message & { parentID?: string } };
}

/**
 * Turns opencode's plugin hooks into the calls that the other agents make to `actplane hook`.
 * Its source text is what opencode loads, so it may use nothing from outside its own body.
 */
export function opencodePlugin(client: Client, command: string[]): object {
  const running = new Set<string>();
  const failures = new Map<string, string>();
  const prompts = new Map<string, Message>();
  const subagents = new Set<string>();
  const judged = new Set<string>();
  let briefing: string | undefined;
  let resumed: Promise<unknown> | undefined;

  const hook = (payload: Payload): string => {
    try {
      const { stdout } = Bun.spawnSync(command, { stdin: Buffer.from(JSON.stringify(payload)) });
      const reply: Reply = JSON.parse(stdout.toString());
      const body = { message: reply.systemMessage, variant: "warning", duration: 10_000 };
      if (body.message) client.tui.showToast({ body }).catch(() => {});
      return reply.reason ?? reply.hookSpecificOutput?.additionalContext ?? "";
    } catch {
      return "";
    }
  };

  const afterTool = (id: string, output: unknown): string => {
    running.delete(id);
    const reasons = hook({ hook_event_name: "PostToolUse", tool_use_id: id, tool_response: output });
    return reasons && `\n\n${reasons}`;
  };

  // opencode has no stop hook. It takes another step if a prompt has come by the time it has stored an answer,
  // and `hook` blocks, so that the prompt is on its way before opencode moves on.
  const onAnswer = ({ id, sessionID, finish, error }: Message): void => {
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
    "experimental.chat.system.transform": async (_: unknown, { system }: { system: string[] }) => {
      briefing ??= hook({ hook_event_name: "SessionStart" });
      if (briefing) system.push(briefing);
    },
    "chat.message": async (_: unknown, { message, parts }: { message: Message; parts: Part[] }) => {
      prompts.set(message.sessionID, message);
      const part = parts.findLast(({ type }) => type === "text");
      const reasons = part && hook({ hook_event_name: "UserPromptSubmit" });
      if (reasons) part.text += `\n\n${reasons}`;
    },
    "tool.execute.before": async ({ tool, callID }: Call, { args }: { args: { command?: string } }) => {
      running.add(callID);
      hook({ hook_event_name: "BeforeTool", tool_use_id: callID, tool_name: tool, tool_input: args });
      // opencode waits out its timeout if its own child dies of a signal, as under `kill`. With blank lines to come,
      // bash stays as the parent of the last command instead of becoming it.
      if (tool === "bash") args.command += "\n\n";
    },
    "tool.execute.after": async ({ callID }: Call, result?: { output?: string }) => {
      if (typeof result?.output === "string") result.output += afterTool(callID, result.output);
    },
    // A failed call is first seen here. The change is not stored, so it is made again for each request.
    "experimental.chat.messages.transform": async (_: unknown, { messages }: { messages: { parts: Part[] }[] }) => {
      for (const { callID = "", state } of messages.flatMap(({ parts }) => parts)) {
        if (state?.status !== "error") continue;
        if (running.has(callID)) failures.set(callID, afterTool(callID, state.error));
        state.error += failures.get(callID) ?? "";
      }
    },
    event: async ({ event: { type, properties } }: { event: BusEvent }) => {
      const { info } = properties;
      if (type === "session.created" && info?.parentID) subagents.add(info.id);
      if (type === "message.updated" && info?.role === "assistant") onAnswer(info);
    },
    dispose: async () => {
      await resumed;
    },
  };
}
