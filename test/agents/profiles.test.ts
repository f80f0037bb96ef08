import { expect, test } from "bun:test";
import { existsSync, writeFileSync } from "node:fs";
import { ATTACH } from "../../src/agents/attach/attach.ts";
import { PROFILES } from "../../src/agents/catalogue.ts";
import { unmetNeeds } from "../../src/agents/needs.ts";
import { workFolderOf } from "../../src/agents/options.ts";
import { recogniseAgent } from "../../src/agents/recognise.ts";
import { statePaths } from "../../src/agents/state.ts";
import { compile } from "../../src/compile/compile.ts";
import { briefing } from "../../src/feedback/briefing.ts";
import { parsePolicy } from "../../src/policy/parse.ts";
import { temporaryFolder } from "../support/cleanup.ts";

const site = {
  root: process.cwd(),
  home: "/home/u",
  worktrees: [],
  resolve: String,
  environment: {},
  inheritedFiles: [],
};
const layerOf = (text: string, audit = false) => compile(parsePolicy(text, "AGENTS.ap"), { id: 1, site, audit });
const launchOf = (rest = {}) => ({
  args: [],
  self: ["/opt/it's here/actplane"],
  folder: "",
  cwd: site.root,
  home: site.home,
  environment: {},
  ...rest,
});

test.each([
  ["codex exec go", "codex", 0],
  ["/usr/local/bin/claude", "claude", 0],
  ["node --no-warnings /x/bundle/gemini.js -p go", "gemini", 2],
  ["npx -y @openai/codex@latest", "codex", 2],
  ["pnpm dlx opencode-ai run", "opencode", 2],
  ["env -u claude A=/bin/pi timeout -k 5 8h nice -n 10 codex", "codex", 11],
  ["mise exec node@22 -- npm exec @github/copilot", "copilot", 6],
  ["timeout 5 grep qwen notes", undefined, undefined],
  ["echo codex", undefined, undefined],
  ["npx eslint codex", undefined, undefined],
  ["./codex-tools", undefined, undefined],
  ["node", undefined, undefined],
])("`%s` is recognised as %s", (command, name, at) => {
  const found = recogniseAgent(command.split(" "));
  expect<unknown>([found?.name, found?.at]).toEqual([name, at]);
});

test("Codex gets the user's -c hooks first and ours after, however they are spelled", () => {
  const theirs = (command: string) => `[{hooks=[{type="command",command="${command}"}]}]`;
  const given = ["--no-daemon", `-chooks.Stop=${theirs("a")}`, "exec", `--config=hooks.PreToolUse=${theirs("b")}`];
  const rest = ["-c", "model=x", "--", "-c", "hooks.Stop=[]"];
  const { args } = ATTACH.codex(launchOf({ args: [...given, ...rest] }));
  expect(args.toSpliced(given.length, 4)).toEqual([...given, ...rest]);
  const ours = { hooks: [{ command: `'/opt/it'\\''s here/actplane' hook` }] };
  expect(Bun.TOML.parse(args[given.length + 1] as string)).toMatchObject({
    hooks: {
      Stop: [{ hooks: [{ command: "a" }] }, ours],
      PreToolUse: [{ hooks: [{ command: "b" }] }, ours],
      PostToolUse: [ours],
      state: { "/<session-flags>/config.toml:stop:1:0": {} },
    },
  });
  expect(() => ATTACH.codex(launchOf({ args: ["-c", "hooks.Stop=[{"] }))).toThrow("`-c hooks.Stop` is not TOML");
});

test("Gemini's extension stays while another run needs it, and not for one that died", () => {
  const home = temporaryFolder();
  const extension = `${home}/.gemini/extensions/actplane-run`;
  const launchBeside = (pid: number) => {
    const { detach } = ATTACH.gemini(launchOf({ home }));
    writeFileSync(`${extension}/runs/${pid}`, "");
    detach?.();
    return existsSync(extension);
  };
  expect(launchBeside(2 ** 23)).toBe(false);
  expect(launchBeside(process.ppid)).toBe(true);
});

test.each([
  ['block write "/**"', "state"],
  ['block write "/**" except "./**"', "state"],
  ['block connect "*"', "model"],
  ['block connect "*" unless target "github.com"', "model"],
  ['block exec "*"', "hook"],
])("the warning for `%s` names words that end it", (policy, need) => {
  const layers = new Map();
  for (const profile of Object.values(PROFILES)) {
    for (const environment of [{}, { [profile.urlVariable ?? ""]: "http://localhost:8080/v1" }]) {
      const warnings = (text: string) =>
        unmetNeeds(profile, launchOf({ environment, args: ["--sandbox=read-only"] }), [
          layers.getOrInsertComputed(text, layerOf),
        ]);
      expect(warnings(policy)).toEqual([expect.stringMatching(`AGENTS.ap:1.* stops ${profile.title} from .*${need}`)]);
      expect(warnings(`${policy} ${/To allow that.*?: (.*)/.exec(warnings(policy)[0] as string)?.[1]}`)).toEqual([]);
    }
  }
});

test("Codex is warned of a rule that denies the mount points of its sandbox", () => {
  const warnings = (text: string) => unmetNeeds(PROFILES.codex, launchOf(), [layerOf(text)]);
  const words = '"./.agents" "./.aws" "./.codex" "/tmp/"';
  expect(warnings('block write "./**" except "src/"')).toEqual([expect.stringContaining(words)]);
  expect(warnings(`block write "./**" except "src/" ${words}`)).toEqual([]);
});

test("a rule that lets Claude Code reach its model and not its login is warned of", () => {
  const layer = layerOf('block connect "*" except "api.anthropic.com"');
  expect(unmetNeeds(PROFILES.claude, launchOf(), [layer])).toEqual([expect.stringMatching(/login.*platform.claude/s)]);
});

test("Codex ignores OPENAI_BASE_URL, and so does the check", () => {
  const launch = launchOf({ environment: { OPENAI_BASE_URL: "http://localhost:1/v1" } });
  expect(unmetNeeds(PROFILES.codex, launch, [layerOf('block connect "*" except "localhost"')])).toHaveLength(1);
});

test.each([
  ["codex", "exec -C ../b go", "/b"],
  ["codex", "--cd=b -- -C /c", "/usr/b"],
  ["copilot", "-Cb", "/usr/b"],
  ["opencode", "bin", "/usr/bin"],
  ["opencode", "run bin", "/usr"],
  ["claude", "bin", "/usr"],
])("`%s %s` in /usr works in %s", (name, args, folder) => {
  expect(workFolderOf(PROFILES[name], args.split(" "), "/usr")).toBe(folder);
});

test("variables move an agent's state", () => {
  const state = (name, environment) => statePaths(PROFILES[name], { home: "/h", environment });
  expect(state("claude", {})).toEqual(["/h/.claude", "/h/.claude.json*", "/tmp/claude-*"]);
  expect(state("claude", { CLAUDE_CONFIG_DIR: "/c", TMPDIR: "/t" })).toEqual(["/c", "/c/.claude.json*", "/t/claude-*"]);
  expect(state("gemini", { GEMINI_CLI_HOME: "/g" })).toEqual(["/g/.gemini"]);
  expect(state("copilot", { XDG_CACHE_HOME: "/x", COPILOT_HOME: "" })).toEqual(["/h/.copilot", "/x/copilot"]);
});

test("the packs leave every agent what it needs", () => {
  const layer = layerOf('use "workspace"\nuse "network-allow-list"\nuse "unreadable-credentials"');
  for (const profile of Object.values(PROFILES)) expect(unmetNeeds(profile, launchOf(), [layer])).toEqual([]);
});

test("the list of rules stays short, on one line each, and leaves out what is only audited", () => {
  const rules = Array.from({ length: 500 }, (_, n) => `rule r${n}:\n  block\n  write "f${n}" because "No\x1b[2J."`);
  const lines = briefing([layerOf(rules.join("\n"))]).split("\n");
  expect(lines[1]).toBe('- r0 [block write "f0"] No\\x1b[2J.');
  expect(lines.at(-1)).toStartWith(`- and ${500 - (lines.length - 2)} more rules`);
  expect(lines.join("").length).toBeLessThan(5000);
  expect(briefing([layerOf(rules[0] as string, true)])).toBe("");
});
