import { expect, test } from "bun:test";
import { existsSync, writeFileSync } from "node:fs";
import { unmetNeeds } from "../../src/agents/needs.ts";
import { PROFILES } from "../../src/agents/profiles.ts";
import { recogniseAgent } from "../../src/agents/recognise.ts";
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
  const { args } = PROFILES.codex.attach(launchOf({ args: [...given, ...rest] }));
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
  expect(() => PROFILES.codex.attach(launchOf({ args: ["-c", "hooks.Stop=[{"] }))).toThrow(
    "`-c hooks.Stop` is not TOML",
  );
});

test("Gemini's extension stays while another run needs it, and not for one that died", () => {
  const home = temporaryFolder();
  const extension = `${home}/.gemini/extensions/actplane-run`;
  const launchBeside = (pid: number) => {
    const { detach } = PROFILES.gemini.attach(launchOf({ home }));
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
  for (const profile of Object.values(PROFILES)) {
    for (const environment of [{}, { [profile.model.variable ?? ""]: "http://localhost:8080/v1" }]) {
      const warnings = (text: string) =>
        unmetNeeds(profile, launchOf({ environment, args: ["--sandbox=read-only"] }), [layerOf(text)]);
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
