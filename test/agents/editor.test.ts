import { expect, test } from "bun:test";
import { BINARY, ENGINE } from "../support/process.ts";
import { createProject, readLog } from "../support/project.ts";
import { drive } from "./drive.ts";

const POLICY = 'rule vendored: block write "vendor/**" because "Patch the library upstream."';

/** An editor that offers its files and terminal, does what it is asked, and prints all that it hears. */
const EDITOR = `#!/usr/bin/python3
import json, os, subprocess, sys
agent = subprocess.Popen(sys.argv[1:], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
def send(**message): print(json.dumps({"jsonrpc": "2.0", **message}), file=agent.stdin, flush=True)
def call(method, **params):
    send(id=method, method=method, params=params)
    for line in agent.stdout:
        print(line, end="")
        message = json.loads(line)
        asked, params = message.get("method"), message.get("params")
        if not asked: return message["result"]
        if asked == "fs/write_text_file": open(params["path"], "w").write(params["content"])
        if "id" in message: send(id=message["id"], result={"content": ""})
offers = {"fs": {"readTextFile": True, "writeTextFile": True}, "terminal": True}
call("initialize", protocolVersion=1, clientCapabilities=offers)
session = call("session/new", cwd=os.getcwd(), mcpServers=[])["sessionId"]
call("session/prompt", sessionId=session, prompt=[{"type": "text", "text": "go"}])
agent.stdin.close()
try: sys.exit(agent.wait(60))
finally: agent.kill()
`;

/** An agent that asks for what it was not offered, and gives the answers as the result of its prompt. */
const PUSHY = `#!/usr/bin/python3
import json, os, sys
def send(**message): print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)
def ask(method, **params):
    send(id=7, method=method, params=params)
    return json.loads(input())
for line in sys.stdin:
    message = json.loads(line)
    result = {"sessionId": "s", "heard": message["params"], "large": "x" * 1000000}
    if message["method"] == "session/prompt":
        result["answers"] = [ask("fs/write_text_file", path=os.path.abspath("vendor/new.go"), content="x"),
                             ask("terminal/create", command="true")]
    send(id=message["id"], result=result)
`;

test("under an editor, Gemini CLI's forbidden write is refused with the reason, and an allowed one works", async () => {
  const project = await createProject({ policy: POLICY, programs: { editor: EDITOR } });
  const log = `${project.top}/agent.jsonl`;
  const { status, stdout, stderr, requests } = await drive({
    agent: "gemini",
    command: ["editor", BINARY, "exec", "--engine", ENGINE, "--log", log, "--", "gemini", "--yolo", "--acp"],
    cwd: project.root,
    home: project.home,
    env: project.env,
    ordinaryUser: project.ordinaryUser,
    script: [
      { write: project.path("vendor/lib/lib.go"), content: "overwritten" },
      { write: project.path("notes.md"), content: "allowed" },
    ],
  });
  expect(status, stderr).toBe(0);
  expect([project.read("vendor/lib/lib.go"), project.read("notes.md")]).toEqual(["package lib\n", "allowed"]);
  expect(readLog(log).fired).toEqual(["vendored"]);
  expect(requests[0]).toContain("- vendored [block write");
  expect(requests.map((request) => request.includes("(rule vendored"))).toEqual([false, false, false, true]);
  expect(stdout).toContain("Patch the library upstream.");
});

test("an agent that asks the editor all the same is refused", async () => {
  const project = await createProject({ policy: POLICY, programs: { editor: EDITOR, pushy: PUSHY } });
  const stdout = await project.shell("editor actplane exec --engine $ENGINE --acp -- pushy");
  const [greeting, , notice, { result }] = Bun.JSONL.parse(stdout);
  expect(notice.params.update.content.text).toContain("Patch the library upstream.");
  expect(greeting.result.heard.clientCapabilities).toEqual({
    fs: { readTextFile: false, writeTextFile: false },
    terminal: false,
  });
  expect(result.answers.map(({ error }) => error.message)).toEqual([
    expect.stringContaining("Patch the library upstream."),
    expect.stringContaining("Use your own tools."),
  ]);
  expect(project.exists("vendor/new.go")).toBe(false);
});

test("a script that starts an agent for an editor is told to add --acp", async () => {
  const project = await createProject({ policy: POLICY, programs: { opencode: "#!/bin/sh\ntouch started" } });
  const { stderr } = await project.exec(["sh", "-c", "opencode acp; exit"]);
  expect([stderr, project.exists("started")]).toEqual([expect.stringContaining("actplane exec --acp"), false]);
});
