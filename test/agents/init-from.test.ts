import { expect, test } from "bun:test";
import { AGENT_NAMES } from "../../src/agents/catalogue.ts";
import { BINARY } from "../support/process.ts";
import { createProject } from "../support/project.ts";
import { drive } from "./drive.ts";

const PROSE =
  "\ufeff# Rules\r\n\r\n- Never force push.\r\n- Prefer small functions.\r\n- Don't edit docs/.\r\n- Always be kind.\r\n";
const GOOD = `# from line 3
use "no-force-push"

# from line 5
rule docs:
  block write "docs/**"
  because "Leave the docs to people."

# cannot enforce line 4: it is about file contents
`;
const answer = (draft) => ({ say: `Here it is.\n\n\`\`\`ap\n${draft}\`\`\`\n` });

async function translate(agent, script) {
  const project = await createProject({ files: { "AGENTS.md": PROSE }, ordinaryUser: false });
  const command = [BINARY, "init", "--from", "AGENTS.md", "--agent", agent, "--yes"];
  return { project, ...(await drive({ agent, command, cwd: project.root, home: project.home, script })) };
}

test.each(AGENT_NAMES)("%s is sent the prose, and its draft is written", async (agent) => {
  const { project, status, stdout, stderr, requests } = await translate(agent, [answer(GOOD)]);
  expect(status, stderr).toBe(0);
  expect(requests).toHaveLength(1);
  expect(requests[0]).toContain("3: - Never force push.");
  const written = project.read("AGENTS.ap");
  expect(stdout).toContain(written);
  expect(written).toContain('# AGENTS.md:3: Never force push.\nuse "no-force-push"');
  expect(written).toContain(
    "cannot enforce these:\n#   AGENTS.md:4: Prefer small functions. (it is about file contents)",
  );
  expect(written).toContain("passed over these:\n#   AGENTS.md:6: Always be kind.");
  expect(await project.shell("actplane check >/dev/null; git status --short")).toBe("?? AGENTS.ap\n?? AGENTS.md\n");
});

/** A stand-in for an agent, which gives the drafts in turn and keeps its prompts. */
async function withStandIn(drafts, before = "") {
  const files = Object.fromEntries(drafts.map((draft, index) => [`../tmp/answer-${index}`, answer(draft).say]));
  const claude = `#!/bin/sh\n${before}\ncd "$TMPDIR"; n=$(ls | grep -c prompt); cat >prompt-$n; cat answer-$n\n`;
  const project = await createProject({ files: { "AGENTS.md": PROSE, ...files }, programs: { claude } });
  const init = (stdin) => project.actplane(["init", "--from", "AGENTS.md", "--agent", "claude"], { stdin });
  return { project, init };
}

test("the agent cannot write, and the draft is written only on a yes", async () => {
  const { project, init } = await withStandIn([GOOD, GOOD, GOOD], "echo x >>README.md; touch planted");
  for (const stdin of ["", "n\n"]) {
    const { status, stdout } = await init(stdin);
    expect([status, project.exists("AGENTS.ap")]).toEqual([1, false]);
    expect(stdout).toContain("rule docs:");
  }
  expect((await init("y\n")).status).toBe(0);
  expect(await project.shell("git status --short")).toBe("?? AGENTS.ap\n?? AGENTS.md\n");
});

test("check's errors go back to the agent until its draft passes", async () => {
  const { project, init } = await withStandIn([GOOD.replace("no-force-push", "no-forcepush"), GOOD]);
  expect((await init("y\n")).status).toBe(0);
  expect(project.read("../tmp/prompt-1")).toContain("unknown pack");
  expect(project.read("AGENTS.ap")).toContain('use "no-force-push"');
});

test("a draft that never passes, or an agent that fails, leaves nothing", async () => {
  const { project, init } = await withStandIn([
    `${GOOD}test "wrong":\n  write "docs/a.md" => allow\n`,
    GOOD.replace("# from line 5\n", ""),
    GOOD.replace("line 5", "line 99"),
    "",
  ]);
  expect((await init("y\n")).stderr).toContain("still fails `actplane check` after 4 tries");
  expect(project.read("../tmp/prompt-1")).toContain("expected allow, got block");
  expect(project.read("../tmp/prompt-2")).toContain("this needs a `# from line N` comment");
  expect(project.read("../tmp/prompt-3")).toContain("has no text at the line");
  expect((await init("y\n")).stderr).toContain("claude failed with status 1");
  expect(project.exists("AGENTS.ap")).toBe(false);
});
