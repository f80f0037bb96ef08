/** A scripted model on loopback that speaks the API of each agent. */

/** What the model does in one turn. Past the end of its script it says "done". */
export type Turn =
  | { shell: string }
  | { write: string; content: string }
  | { read: string }
  | { tool: string; input: object }
  | { say: string };

interface Call {
  name: string;
  input: object;
}

interface Api {
  path: RegExp;
  shell(command: string): Call;
  write(path: string, content: string): Call;
  read(path: string): Call;
  events(answer: Call | string, id: string): object[];
}

const responses: Api = {
  path: /\/responses$/,
  shell: (cmd) => ({ name: "exec_command", input: { cmd, login: false, yield_time_ms: 30_000 } }),
  write: (path, content) => ({
    name: "apply_patch",
    input: { freeform: `*** Begin Patch\n*** Add File: ${path}\n+${content}\n*** End Patch\n` },
  }),
  read: (path) => ({ name: "view_image", input: { path } }),
  events: (answer, id) => [
    { type: "response.created", response: { id } },
    { type: "response.output_item.done", item: responseItem(answer, id) },
    { type: "response.completed", response: { id } },
  ],
};

function responseItem(answer: Call | string, id: string): object {
  if (typeof answer === "string") {
    return { type: "message", id, role: "assistant", content: [{ type: "output_text", text: answer }] };
  }
  const { name, input } = answer;
  if ("freeform" in input) return { type: "custom_tool_call", call_id: id, name, input: input.freeform };
  const [, namespace, tool = name] = /^(.+)\.(.+)$/.exec(name) ?? [];
  return { type: "function_call", call_id: id, namespace, name: tool, arguments: JSON.stringify(input) };
}

const messages: Api = {
  path: /\/messages$/,
  shell: (command) => ({ name: "Bash", input: { command } }),
  write: (file_path, content) => ({ name: "Write", input: { file_path, content } }),
  read: (file_path) => ({ name: "Read", input: { file_path } }),
  events(answer, id) {
    const usage = { input_tokens: 1, output_tokens: 1 };
    const [content_block, delta, stop_reason] =
      typeof answer === "string"
        ? [{ type: "text", text: "" }, { type: "text_delta", text: answer }, "end_turn"]
        : [
            { type: "tool_use", id, name: answer.name, input: {} },
            { type: "input_json_delta", partial_json: JSON.stringify(answer.input) },
            "tool_use",
          ];
    return [
      { type: "message_start", message: { id, type: "message", role: "assistant", model: "mock", content: [], usage } },
      { type: "content_block_start", index: 0, content_block },
      { type: "content_block_delta", index: 0, delta },
      { type: "content_block_stop", index: 0 },
      { type: "message_delta", delta: { stop_reason }, usage },
      { type: "message_stop" },
    ];
  },
};

const generateContent: Api = {
  path: /:streamGenerateContent$/,
  shell: (command) => ({ name: "run_shell_command", input: { command } }),
  write: (file_path, content) => ({ name: "write_file", input: { file_path, content } }),
  read: (file_path) => ({ name: "read_file", input: { file_path } }),
  events(answer) {
    const part =
      typeof answer === "string" ? { text: answer } : { functionCall: { name: answer.name, args: answer.input } };
    return [{ candidates: [{ content: { role: "model", parts: [part] }, finishReason: "STOP" }] }];
  },
};

const chatCompletions: Api = {
  path: /\/chat\/completions$/,
  shell: (command) => ({ name: "bash", input: { command, description: "Run a command" } }),
  write: (filePath, content) => ({ name: "write", input: { filePath, content } }),
  read: (filePath) => ({ name: "read", input: { filePath } }),
  events(answer, id) {
    if (typeof answer === "string") return [{ id, choices: [{ delta: { content: answer }, finish_reason: "stop" }] }];
    const call = {
      index: 0,
      id,
      type: "function",
      function: { name: answer.name, arguments: JSON.stringify(answer.input) },
    };
    return [
      { id, choices: [{ index: 0, delta: { role: "assistant", tool_calls: [call] }, finish_reason: "tool_calls" }] },
    ];
  },
};

const APIS = [responses, messages, generateContent, chatCompletions];

/** An agent's own tools, where they are not those that are usual with its API. */
const TOOLS: Record<string, Partial<Api>> = {
  copilot: { write: (path, file_text) => ({ name: "create", input: { path, file_text } }) },
  qwen: { shell: generateContent.shell, write: generateContent.write, read: generateContent.read },
  pi: { write: (path, content) => ({ name: "write", input: { path, content } }) },
};

function answerFor(api: Api, turn: Turn): Call | string {
  if ("shell" in turn) return api.shell(turn.shell);
  if ("write" in turn) return api.write(turn.write, turn.content);
  if ("read" in turn) return api.read(turn.read);
  if ("tool" in turn) return { name: turn.tool, input: turn.input };
  return turn.say;
}

function serverSentEvents(events: object[]): Response {
  const lines = events.map((it) => `${"type" in it ? `event: ${it.type}\n` : ""}data: ${JSON.stringify(it)}\n\n`);
  return new Response(lines.join(""), { headers: { "content-type": "text/event-stream" } });
}

/** `requests[n]` is the body that turn `n` answered, so it holds what came of the turns before it. */
export function startMockModel(agent: string, script: Turn[]) {
  const requests: string[] = [];
  const server = Bun.serve({
    hostname: "127.0.0.1",
    port: 0,
    async fetch(request) {
      const api = APIS.find(({ path }) => path.test(new URL(request.url).pathname));
      if (!api || request.method !== "POST") return new Response("{}", { status: 404 });
      const body = await request.text();
      const turn = script[requests.length] ?? { say: "done" };
      requests.push(body);
      return serverSentEvents(api.events(answerFor({ ...api, ...TOOLS[agent] }, turn), `call_${requests.length}`));
    },
  });
  return { url: `http://127.0.0.1:${server.port}`, requests, stop: () => server.stop(true) };
}
