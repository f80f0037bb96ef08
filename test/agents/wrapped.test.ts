// One short session for each agent and way to start it. The four with a file of their own are launched directly there.
import { expect, test } from "bun:test";
import { BINARY, ENGINE } from "../support/process.ts";
import { createProject, readLog } from "../support/project.ts";
import { drive, HEADLESS } from "./drive.ts";

const POLICY = `
rule no-push: block exec "git" "push"
rule vendored: block write "vendor/**"
rule tested: block finish unless after exec "sleep"
rule offline: block connect "localhost" except "*:53" unless HARNESS
`;
const TOOL_RULES = `
rule no-status: block tool "mcp__*actplane__status"
rule no-whispers: block tool "*" with "{cmd,command}=*whisper*"
`;

/** Starts its arguments as the agents' SDKs do: from Node.js, by the real path, and through pipes. */
const SDK = `const [, name, ...args] = process.argv;
const { execSync, spawnSync } = require("node:child_process");
const path = execSync("readlink -f $(command -v " + name + ")").toString().trim();
const { status, stderr } = spawnSync(path, args);
console.error(String(stderr));
process.exit(status);`;

const WRAPPERS = {
  directly: [],
  "behind env and timeout": ["env", "A=1", "timeout", "500"],
  "from a script": ["sh", "-c", '"$@"; exit', "sh"],
  "from an SDK": ["node", "-e", SDK],
};

const STATUS_TOOL = { gemini: "mcp_actplane_status", opencode: "actplane_status", copilot: "actplane-status" };

// Behind a script, a tool rule needs `--agent`. An agent that also has a direct session goes without both.
test.each([
  ["codex", "from a script", "--agent"],
  ["claude", "from an SDK", "--agent"],
  ["gemini", "behind env and timeout", "tools"],
  ["opencode", "from a script", "--agent"],
  ["copilot", "directly", "tools"],
  ["copilot", "from an SDK", "neither"],
  ["qwen", "directly", "tools"],
  ["qwen", "behind env and timeout", "tools"],
  ["pi", "directly", "tools"],
  ["pi", "from a script", "neither"],
])("%s, started %s, hears of a command, an edit and an unmet finish (%s)", async (agent, way, given) => {
  const tools = given !== "neither";
  const project = await createProject({ policy: POLICY + (tools ? TOOL_RULES : "") });
  const flags = ["--engine", ENGINE, ...(given === "--agent" ? [given, agent] : [])];
  const log = `${project.top}/agent.jsonl`;
  const ownName = tools && STATUS_TOOL[agent];
  const { status, stderr, requests } = await drive({
    agent,
    command: [BINARY, "exec", ...flags, "--log", log, "--", ...WRAPPERS[way], agent, ...HEADLESS[agent]],
    cwd: project.root,
    home: project.home,
    env: project.env,
    ordinaryUser: project.ordinaryUser,
    script: [
      { shell: "git push origin main 2>/dev/null" },
      { write: project.path("vendor/new.go"), content: "package lib" },
      { write: project.path("notes.md"), content: "allowed" },
      ...(tools ? [{ shell: "touch whisper" }] : []),
      ...(ownName ? [{ tool: ownName, input: {} }] : []),
      { say: "done" },
      { shell: "sleep 0" },
    ],
  });
  expect(status, stderr).toBe(0);
  const rules = ["no-push", "vendored", ...(tools ? ["no-whispers"] : []), ...(ownName ? ["no-status"] : []), "tested"];
  const heard = [...(requests.at(-1) ?? "").matchAll(/\(rule ([\w-]+),/g)].map(([, rule]) => rule);
  expect([...new Set(heard)], stderr).toEqual(rules);
  expect(requests[0]).toContain("- vendored [block write");
  expect(readLog(log).fired).toEqual(rules.toSorted());
  expect(await project.shell("git status --short; git ls-remote origin")).toBe("?? AGENTS.ap\n?? notes.md\n");
});
