import { expect, test } from "bun:test";
import { quoteWord } from "../../src/text/display.ts";
import { listenOnUnixSocket } from "../support/listener.ts";
import { createProject } from "../support/project.ts";

/** Stands in for an agent: it runs its last argument, in which `hook EVENT [FIELDS]` calls the hook. */
const CLAUDE = `#!/bin/bash
hook() { echo "{\\"hook_event_name\\":\\"$1\\"$2}" | actplane hook; }
eval "\${!#}"
`;
const WRITE = `',"tool_use_id":"1","tool_name":"Write","tool_input":{"file_path":"vendor/a"}'`;
const POLICY = 'rule vendored: block write "vendor/**" because "Patch upstream."';

const repliesOf = (stdout: string) =>
  stdout
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));

test("the hook says nothing, and succeeds, outside a run and on any input", async () => {
  const project = await createProject({ policy: POLICY, programs: { claude: CLAUDE } });
  const inputs = ["", "not json", "null", "[]", '{"hook_event_name":"Stop"}', '{"hook_event_name":"AfterTool"}'];
  for (const stdin of inputs) {
    expect(await project.actplane(["hook"], { stdin })).toMatchObject({ status: 0, output: "{}\n" });
  }
  const odd = `hook PreToolUse ',"tool_name":null,"tool_input":7'; : >vendor/a; hook Unheard; true`;
  expect(await project.exec(["claude", odd])).toMatchObject({ status: 0, stdout: "{}\n{}\n", fired: ["vendored"] });
});

test("a reason from the agent's own process waits for its hook, and is not printed into its screen", async () => {
  const project = await createProject({ policy: POLICY, programs: { claude: CLAUDE } });
  const steps = `hook PreToolUse ${WRITE}; { : >vendor/a; } 2>/dev/null; hook PostToolUseFailure ${WRITE}; hook Stop`;
  for (const wrapper of [[], ["actplane", "exec", "--quiet", "--"]]) {
    const run = await project.exec([...wrapper, "claude", steps], { flags: ["--quiet"] });
    const reason = expect.stringMatching(/vendor\/a.*Patch upstream/s);
    expect(repliesOf(run.stdout)).toEqual([
      {},
      { systemMessage: reason, hookSpecificOutput: { hookEventName: "PostToolUseFailure", additionalContext: reason } },
      {},
    ]);
    expect(run.stderr).toBe("");
  }
  expect(await project.shell('ls "$TMPDIR"')).toBe("");
});

test("an agent in a child domain gets that domain's rules and stops, and its parent does not", async () => {
  const project = await createProject({ policy: POLICY, programs: { claude: CLAUDE } });
  const child = `actplane exec --rule 'rule more: block finish' -- claude 'hook SessionStart; hook Stop'`;
  const [start, childStop, parentStop] = repliesOf((await project.exec(["claude", `${child}; hook Stop`])).stdout);
  expect(start.hookSpecificOutput.additionalContext).toMatch(/- vendored.*\n- more/);
  expect(childStop).toEqual({ decision: "block", reason: expect.stringContaining("rule more") });
  expect(parentStop).toEqual({});
});

test("the launch warns of what would cripple the agent, and refuses what would escape the run", async () => {
  const project = await createProject({ policy: 'block connect "*"', programs: { claude: CLAUDE } });
  const warned = await project.exec(["claude", "--bare", "true"]);
  expect(warned.status).toBe(0);
  expect(warned.stderr).toContain('unless HARNESS and target "api.anthropic.com"');
  expect(warned.stderr).toContain("`--bare` turns off the hooks");
  const refused = await project.exec(["claude", "--bg", "touch started"]);
  expect(refused).toMatchObject({ status: 125, stderr: expect.stringContaining("outside this run") });
  expect(project.exists("started")).toBe(false);
});

test("no run can reach an agent's daemon outside it", async () => {
  const folders = ["codex-daemon-1000", "cc-socks", "cc-daemon-1000/0a1b2c3d", "other"];
  const project = await createProject({ policy: POLICY, setup: `cd "$TMPDIR"; mkdir -p ${folders.join(" ")}` });
  for (const folder of folders) await listenOnUnixSocket(`${project.top}/tmp/${folder}/1.sock`);
  project.handOver();
  const connect = (folder: string) =>
    `"import socket; socket.socket(socket.AF_UNIX).connect('$TMPDIR/${folder}/1.sock')"`;
  const steps = folders.map(
    (folder) => `${folder === "other" ? "allowed" : "denied"} ${quoteWord(`python3 -c ${connect(folder)}`)}`,
  );
  expect((await project.steps(steps.join("\n"))).fired).toEqual(["actplane-escape"]);
});

test("Claude Code's own commands get their arguments as typed, and the launch line names the agent", async () => {
  const project = await createProject({ policy: POLICY, programs: { claude: '#!/bin/sh\necho "$@"' } });
  const stopped = await project.exec(["claude", "stop", "1a2b"]);
  expect(stopped).toMatchObject({
    stdout: "stop 1a2b\n",
    stderr: expect.stringContaining("engine) for Claude Code\n"),
  });
  expect((await project.exec(["claude", "new-command", "--", "x"])).stdout).toMatch(
    /^new-command --plugin-dir=\S+ -- x/,
  );
  expect((await project.exec(["claude", "--remote", "go"])).status).toBe(125);
});

const TOOLS = `
rule no-merging:
  block tool "mcp__github__merge_*" except "*_check"
  block tool "mcp__github__update_*" with "state=closed" "labels.name=keep*" unless after exec "sleep"
  notify tool "WebFetch"
  because "Leave that to a person."
rule unfinished: block finish
test "merging":
  tool "mcp__github__merge_check" => allow
  tool "mcp__github__update_issue" with "state=closed" => allow
  tool "mcp__github__merge_pull_request" => block
`;

test("a tool rule is decided in the hook, by name, arguments and conditions", async () => {
  const project = await createProject({ policy: TOOLS, programs: { claude: CLAUDE } });
  const call = (tool_name, tool_input = {}, event = "PreToolUse") =>
    `hook ${event} ${quoteWord(`,${JSON.stringify({ tool_name, tool_input }).slice(1, -1)}`)}`;
  const closing = call("mcp__github__update_issue", { state: "closed", labels: [{ name: "a" }, { name: "keep/me" }] });
  const steps = [
    ...[call("mcp__github__merge_pull_request"), closing, call("mcp__github__update_issue", { state: "closed" })],
    ...["sleep 0", closing, call("WebFetch"), call("WebFetch", {}, "PostToolUse"), "hook Stop"],
    call("mcp__ide__executeCode"),
  ];
  const replies = repliesOf((await project.exec(["claude", steps.join("; ")])).stdout);
  expect(replies.map((reply) => reply.hookSpecificOutput?.permissionDecision)).toEqual([
    "deny",
    "deny",
    ...Array(5),
    "deny",
  ]);
  expect(replies[0].hookSpecificOutput.permissionDecisionReason).toContain("calling mcp__github__merge_pull_request");
  expect(replies[5].hookSpecificOutput.additionalContext).toContain("noticed calling WebFetch");
  expect(replies[6].reason).toMatch(/^(?!.*no-merging).*unfinished/s);
  const checked = await project.actplane(["check", "--explain"]);
  expect(checked).toMatchObject({ status: 0, stdout: expect.stringContaining("rests on the agent's hooks") });
});

test("a tool rule is refused where no hook would run", async () => {
  const files = { "off/.claude/settings.json": '{ "disableAllHooks": true }' };
  const project = await createProject({ policy: TOOLS, files, programs: { claude: CLAUDE, gemini: CLAUDE } });
  const refused = { status: 125, stderr: expect.stringContaining("rests on the agent's hooks") };
  for (const command of [["claude", "--bare", ":"], ["gemini", "--acp", ":"], ["true"]]) {
    expect(await project.exec(command)).toMatchObject(refused);
  }
  expect(await project.exec(["claude", ":"], { cwd: "off" })).toMatchObject(refused);
  expect((await project.exec(["true"], { flags: ["--agent", "none"] })).status).toBe(0);
});

test("a folder that cannot be named refuses the launch, and an error shows control characters as text", async () => {
  const project = await createProject({
    policy: POLICY,
    files: { "odd.ap": 'block write "a" because "\u009b\u202e"' },
  });
  const output = await project.shell(`
    home=$TOP/$'caf\\xe9'; mkdir "$home" gone
    HOME=$home actplane exec -- true 2>&1 || echo $?
    (cd gone; rmdir ../gone; actplane exec -- true 2>&1 || echo $?)
    actplane ps $'a\\nb' 2>&1 || actplane check --json odd.ap`);
  expect(output).toMatch(/not UTF-8.*\n125\n.*has been deleted.*\n125\n.*`a\\nb`/s);
  expect(output).not.toMatch(/[\u009b\u202e]/);
});

test("check reports an error in a folder's policy, and knows the labels of the policy above it", async () => {
  const files = { "web/AGENTS.ap": 'block connect "*" if SECRET', "api/AGENTS.ap": "blok" };
  const project = await createProject({ policy: 'source SECRET = file ".env"', files, setup: "git add web" });
  expect((await project.actplane(["check"], { cwd: "web" })).status).toBe(0);
  await project.shell("git add api");
  expect(await project.actplane(["check"])).toMatchObject({
    status: 1,
    stderr: expect.stringContaining("api/AGENTS.ap:1"),
  });
});

test("an approval lets one tool call through, and `acp` is a plain word to other commands", async () => {
  const project = await createProject({ policy: 'rule merging: block tool "merge" unless approved' });
  const merge = `echo '{"hook_event_name":"PreToolUse","tool_name":"merge"}' | actplane hook | grep -c deny || true`;
  const steps = `${merge}; outside 'actplane approve merging >/dev/null'; ${merge}; ${merge}`;
  expect((await project.steps(steps, { flags: ["--agent", "claude"] })).stdout).toStartWith("1\n0\n1\n");
  const echoed =
    "actplane exec --agent none -- echo acp </dev/null; : | actplane exec --agent none --no-acp -- echo acp";
  expect(await project.shell(echoed)).toBe("acp\nacp\n");
});
