import { describe, expect, test } from "bun:test";
import { createProject } from "../support/project.ts";

// A stand-in that prints its arguments, then tries what the policy forbids.
const gemini =
  '#!/bin/sh\nprintf "<%s>" "$@"; true 2>/dev/null >"$TOP/project/docs/new" && echo free || echo bound; exit 7\n';
const ARGUMENTS = `'a  b' '' '*' '$HOME' -- --policy 007`;
const PASSED = "<a  b><><*><$HOME><--><--policy><007>";

const SHELLS = {
  bash: { load: 'set -u; eval "$(actplane shell-init bash)"', status: "$?", start: ["bash", "--norc"] },
  zsh: { load: 'eval "$(actplane shell-init zsh)"', status: "$?", start: ["zsh", "-f"] },
  fish: { load: "actplane shell-init fish | source", status: "$status", start: ["fish", "--no-config"] },
};

/** Types a line and a tab into the real line editor, and returns what `actplane` was then called with. */
async function completed(project, { load, start }, lines) {
  let screen = "";
  const until = async (text) => {
    while (!screen.includes(text)) await Bun.sleep(10);
  };
  const shell = Bun.spawn([...start, "-i"], {
    cwd: project.root,
    env: { ...project.env, TERM: "xterm" },
    terminal: { cols: 200, data: (_terminal, bytes) => (screen += Buffer.from(bytes).toString()) },
    timeout: 60_000,
  });
  const record =
    start[0] === "fish" ? "function actplane; echo $argv >>typed; end" : 'actplane() { echo "$@" >>typed; }';
  shell.terminal.write(`${load}; ${record}; printf 'ready%s\\n' 0\n`);
  for (const [index, line] of lines.entries()) {
    await until(`ready${index}`);
    shell.terminal.write(`actplane ${line}\t; printf 'ready%s\\n' ${index + 1}\n`);
  }
  await until(`ready${lines.length}`);
  shell.kill("SIGKILL");
  return project.read("typed").trimEnd().split("\n");
}

describe.each(Object.entries(SHELLS))("%s", (_name, shell) => {
  const script = (text) => [...shell.start, "-c", `${shell.load}; ${text}`];

  test("an agent is enforced in a project, plain elsewhere, and wrapped once", async () => {
    const project = await createProject({ policy: 'rule docs: block write "docs/**"', programs: { gemini } });
    const line = script(`gemini ${ARGUMENTS}; echo ${shell.status}`);

    const inside = await project.spawn(line, { cwd: "src" }).finished;
    expect(inside.stdout).toContain(`${PASSED}bound\n7\n`);

    const nested = await project.exec(line, { flags: ["--quiet"] });
    expect(nested.stdout).toBe(`${PASSED}bound\n7\n`);
    expect(nested.violations.map(({ domain }) => domain)).toEqual([0]);
    expect(nested.stderr).not.toContain("no AGENTS.ap");

    project.write({ "AGENTS.ap": "block nonsense" });
    expect((await project.spawn(line).finished).stdout).toBe("125\n");

    const elsewhere = await project.spawn(line, { cwd: "../elsewhere" }).finished;
    expect(elsewhere.stdout).toBe(`${PASSED}free\n7\n`);
    expect(elsewhere.stderr).toContain("no AGENTS.ap here, so gemini runs without rules");
  });

  test("commands, options, values and files are completed", async () => {
    const project = await createProject({ ordinaryUser: false });
    const lines = {
      "shell-i": "shell-init",
      "exec --eng": "exec --engine",
      "run --engine sec": "run --engine seccomp",
      "init --pack no-fo": "init --pack no-force-push",
      "init --from READ": "init --from README.md",
      "exec -- gemi": "exec -- gemini",
    };
    expect(await completed(project, shell, Object.keys(lines))).toEqual(Object.values(lines));
  });
});

test("every command in --help is completed, and only installed agents are wrapped", async () => {
  const project = await createProject({ programs: { gemini } });
  const listed = /Commands:\n(.*?)\n\n/s.exec(await project.shell("actplane --help"))[1].match(/(?<=^ {2})\S+/gm);
  expect((await project.shell("actplane __complete ''")).match(/^\S+/gm)).toEqual(listed);
  const script = await project.shell("PATH=$TOP/bin actplane shell-init bash");
  expect(script.match(/^function [a-z]+/gm)).toEqual(["function gemini"]);
});
