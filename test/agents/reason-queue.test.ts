import { expect, test } from "bun:test";
import type { AgentReason } from "../../src/agents/attribution.ts";
import { eventOf, type HookEvent, type Payload, replyTo } from "../../src/agents/hook-protocol.ts";
import { type Finish, ReasonQueue } from "../../src/agents/reason-queue.ts";

function agent() {
  const queue = new ReasonQueue();
  const fired: Finish[] = [];
  const hook = async (hook_event_name: string, rest: Payload = {}) => {
    const payload = { hook_event_name, ...rest };
    const rules = { briefing: () => "the rules", finish: async () => fired, callTool: async () => [] };
    const reply = replyTo(payload, await queue.answer(eventOf(payload) as HookEvent, rules));
    const model = reply.reason ?? reply.hookSpecificOutput?.additionalContext;
    const decision = reply.hookSpecificOutput?.decision;
    return { model, person: reply.systemMessage, blocks: reply.decision === "block", decision };
  };
  const receive = (rule: string, op: AgentReason["op"], target: string, leader?: string) => {
    const actor = { pid: 9, session: 8, domain: 0, harness: !leader, program: "program" };
    const heard = {
      actor,
      op,
      target,
      rule,
      denied: rule !== "notice",
      text: `${rule} fired\n  because`,
      ownSession: !leader,
    };
    queue.receive(heard, { leader: leader?.split(" ") ?? [], isState: (path) => path.startsWith("/state/") });
  };
  return {
    hook,
    receive,
    fired,
    before: (tool_use_id: string, tool_name: string, tool_input: object) =>
      hook("PreToolUse", { tool_use_id, tool_name, tool_input }),
    after: (tool_use_id: string, tool_response = "") => hook("PostToolUse", { tool_use_id, tool_response }),
  };
}

const reason = (rule: string) => `${rule} fired\n  because`;
const SILENT = { model: undefined, person: undefined, blocks: false };

test("a file tool's reason goes to its own call, once, however often the tool tried", async () => {
  const { before, after, receive } = agent();
  await before("1", "Write", { file_path: "/p/a.txt" });
  await before("2", "Write", { file_path: "/p/b.txt" });
  receive("b", "write", "/p/b.txt");
  receive("b", "write", "/p/b.txt");
  expect(await after("1")).toEqual(SILENT);
  expect(await after("2")).toEqual({ model: reason("b"), person: reason("b"), blocks: false });
  await before("3", "Read", { file_path: "/p/b.txt" });
  expect(await after("3")).toEqual(SILENT);
});

test("a shell's reason is repeated only where the model may have missed it", async () => {
  const { before, after, receive } = agent();
  const push = async () => {
    await before("1", "Bash", { command: "git push 'a b'" });
    receive("push", "exec", "git\0push", `bash -c eval 'git push '"'"'a b'"'"`);
  };
  await push();
  expect(await after("1", reason("push"))).toEqual({ ...SILENT, person: reason("push") });
  await push();
  expect((await after("1", reason("push") + "x".repeat(9000))).model).toBe(reason("push"));
});

test("of two shell calls at once, the one that ran the command is told", async () => {
  const { before, after, receive } = agent();
  await before("1", "Bash", { command: "sleep 1" });
  await before("2", "Bash", { command: "cd x && make release" });
  receive("push", "exec", "git\0push", "make release");
  expect(await after("1")).toEqual(SILENT);
  expect((await after("2")).model).toBe(reason("push"));
});

test("what the agent does unasked is shown to the person once, and never to the model", async () => {
  const { before, after, receive, hook } = agent();
  receive("env", "read", "/p/.env");
  receive("env", "read", "/p/.env");
  expect(await hook("SessionStart")).toEqual({ model: "the rules", person: reason("env"), blocks: false });
  await before("1", "Bash", { command: "sleep 1" });
  await before("2", "Read", { file_path: "/p/a.txt" });
  receive("env", "read", "/p/.env", "git add --all");
  receive("git", "exec", "git\0status");
  receive("state", "write", "/state/history");
  receive("telemetry", "connect", "192.0.2.1:443");
  expect(await after("1")).toEqual({ ...SILENT, person: ["git", "state", "telemetry"].map(reason).join("\n\n") });
  expect(await after("2")).toEqual(SILENT);
  expect(await hook("Stop")).toEqual(SILENT);
});

test("a failed patch, after which Codex calls no hook, is told at the next call or at the stop", async () => {
  const { before, receive, hook } = agent();
  for (const next of [() => before("2", "Bash", { command: "ls" }), () => hook("Stop")]) {
    await before("1", "apply_patch", { command: "*** Add File: vendor/a.go" });
    receive("vendored", "write", "/p/vendor/a.go");
    expect((await next()).model).toBe(reason("vendored"));
  }
  expect(await hook("Stop")).toEqual(SILENT);
});

test("a request for permission is answered only for a patch that a rule has denied", async () => {
  const { before, receive, hook } = agent();
  const asks = async (tool_name: string) => (await hook("PermissionRequest", { tool_name })).decision;
  await before("1", "apply_patch", { command: "*** Add File: a.go" });
  receive("notice", "write", "/p/a.go");
  expect(await asks("apply_patch")).toBeUndefined();
  receive("frozen", "write", "/p/a.go");
  expect(await asks("Bash")).toBeUndefined();
  expect(await asks("apply_patch")).toEqual({
    behavior: "deny",
    message: `${reason("notice")}\n\n${reason("frozen")}`,
  });
});

test("`block finish` sends the model back twice in a row, in every turn", async () => {
  const { hook, fired } = agent();
  fired.push({ text: "test first", denies: true });
  const stop = async () => (await hook("Stop")).blocks;
  expect([await stop(), await stop(), await stop()]).toEqual([true, true, false]);
  // Gemini passes each send-back on as a prompt.
  const stopAndPrompt = async () => [await stop(), await hook("BeforeAgent")][0];
  expect([await stopAndPrompt(), await stopAndPrompt(), await stop()]).toEqual([true, true, false]);
  // The person interrupts the second try, and asks for something else.
  await stop();
  await stop();
  await hook("PreToolUse");
  await hook("UserPromptSubmit");
  expect([await stop(), await stop(), await stop()]).toEqual([true, true, false]);
});

test("`notify finish` lets the turn end, and reaches the model with the next prompt", async () => {
  const { hook, fired } = agent();
  fired.push({ text: "update the SDK", denies: false });
  expect(await hook("Stop")).toEqual({ ...SILENT, person: "update the SDK" });
  expect((await hook("UserPromptSubmit")).model).toBe("update the SDK");
  expect(await hook("UserPromptSubmit")).toEqual(SILENT);
});

test("Gemini's tool call is never failed by the hook, and a failed one keeps its error", async () => {
  const { hook, receive } = agent();
  const call = { tool_name: "write_file", tool_input: { file_path: "/p/a.txt" } };
  const write = async (tool_response: object) => {
    await hook("BeforeTool", call);
    receive("a", "write", "/p/a.txt");
    return hook("AfterTool", { ...call, tool_response });
  };
  expect(await write({ llmContent: "written" })).toMatchObject({ model: reason("a"), blocks: false });
  expect((await write({ error: { message: "EPERM" } })).model).toBe(`EPERM\n\n${reason("a")}`);
});
