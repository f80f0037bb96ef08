import {
  AGENT_METHODS,
  type AnyMessage,
  CLIENT_METHODS,
  ndJsonStream,
  RequestError,
  type Stream,
} from "@agentclientprotocol/sdk";
import { type Operation, toBytes } from "../evaluate/operation.ts";
import { formatReason } from "../feedback/reason.ts";
import { followLinks } from "../project/files.ts";
import type { Run } from "../run/run.ts";
import { close } from "../system/libc.ts";

// Over the Agent Client Protocol, an editor offers to read and write files and to run commands for its agent. The editor
// is outside the run, so those offers are withheld, and the agent does the work itself, under every rule, gate and label.

/** The descriptors by which one side is read and written. */
export interface Side {
  input: number;
  output: number;
}

const WITHHELD = /^(fs|terminal)\//;
const NOT_OFFERED = "actplane: the editor is outside the run, so it does not offer this. Use your own tools.";

type Fields = Record<string, unknown>;

const fieldsOf = (value: unknown): Fields => (typeof value === "object" && value !== null ? (value as Fields) : {});

function withholdOffers(message: AnyMessage): AnyMessage {
  if (!("method" in message) || message.method !== AGENT_METHODS.initialize) return message;
  const offers = fieldsOf(fieldsOf(message.params).clientCapabilities);
  Object.assign(offers, { fs: { readTextFile: false, writeTextFile: false }, terminal: false });
  // With this extension, the agent names a command that the editor runs to log in.
  delete fieldsOf(offers._meta)["terminal-auth"];
  return message;
}

function operationOf(method: string, { path }: Fields): Operation | undefined {
  const write = method === CLIENT_METHODS.fs_write_text_file;
  if (typeof path !== "string" || !(write || method === CLIENT_METHODS.fs_read_text_file)) return undefined;
  return { op: "open", file: { path: toBytes(followLinks(path)) }, read: !write, write, create: false };
}

/** For an agent that asks all the same: a rule's reason where one forbids it, which is logged too. */
async function whyRefused(run: Run | undefined, method: string, params: unknown): Promise<string> {
  const operation = operationOf(method, fieldsOf(params));
  if (!run || !operation) return NOT_OFFERED;
  const denials = (await run.judge(run.commandActor, operation).catch(() => [])).filter(({ denied }) => denied);
  for (const reason of denials) run.parts.reporter.record(reason, run.commandActor);
  return denials.map((reason) => formatReason(reason)).join("\n") || NOT_OFFERED;
}

function openStream({ input, output }: Side): { stream: Stream; end(): Promise<void> } {
  const sink = Bun.file(output).writer();
  const write = async (bytes: Uint8Array): Promise<void> => {
    await sink.write(bytes);
    await sink.flush();
  };
  const end = async (): Promise<void> => {
    await sink.end();
    close(output);
  };
  return { stream: ndJsonStream(new WritableStream({ write }), Bun.file(input).stream()), end };
}

/** Shows the person why an operation was denied, in the conversation whose turn it is: an editor hides standard error. */
class Notices {
  private sessionId?: string;
  private readonly shown = new Set<string>();

  constructor({ parts: { reporter } }: Run, send: (message: AnyMessage) => void) {
    const others = reporter.listeners.record;
    reporter.listeners.record = (record) => {
      others?.(record);
      const { sessionId, shown } = this;
      if (!sessionId || !record.denied || record.op === "finish" || shown.has(record.rule)) return;
      shown.add(record.rule);
      const content = { type: "text", text: `\n\n${record.reason.replace(/^/gm, "    ")}\n\n` };
      const params = { sessionId, update: { sessionUpdate: "agent_message_chunk", content } };
      send({ jsonrpc: "2.0", method: CLIENT_METHODS.session_update, params });
    };
  }

  observe(message: AnyMessage): void {
    if (!("method" in message) || message.method !== AGENT_METHODS.session_prompt) return;
    this.sessionId = String(fieldsOf(message.params).sessionId);
    this.shown.clear();
  }
}

/** Passes messages both ways. Resolves once the agent's output has ended and the editor has all of it. */
export async function relayEditor(editorSide: Side, agentSide: Side, run?: Run): Promise<void> {
  const [editor, agent] = [openStream(editorSide), openStream(agentSide)];
  const [toEditor, toAgent] = [editor.stream.writable.getWriter(), agent.stream.writable.getWriter()];
  const notices = run && new Notices(run, (message) => void toEditor.write(message).catch(() => {}));
  const fromEditor = async (): Promise<void> => {
    for await (const message of editor.stream.readable) {
      notices?.observe(message);
      await toAgent.write(withholdOffers(message));
    }
  };
  // Whichever way the editor has gone, the agent sees the end of its input.
  fromEditor()
    .catch(() => {})
    .then(agent.end)
    .catch(() => {});
  for await (const message of agent.stream.readable) {
    if (!("method" in message) || !WITHHELD.test(String(message.method))) await toEditor.write(message);
    else if ("id" in message) {
      const refusal = new RequestError(
        RequestError.invalidRequest().code,
        await whyRefused(run, message.method, message.params),
      );
      toAgent.write({ jsonrpc: "2.0", id: message.id, error: refusal.toErrorResponse() }).catch(() => {});
    }
  }
}
