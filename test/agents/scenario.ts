/** One session that every agent goes through under `actplane exec`, and what must come of it. */
import { expect } from "bun:test";
import type { AgentName } from "../../src/agents/catalogue.ts";
import { BINARY, ENGINE } from "../support/process.ts";
import { createProject, type Project, readLog } from "../support/project.ts";
import { type Drive, drive } from "./drive.ts";
import type { Turn } from "./mock-model.ts";

const POLICY = `
rule no-push:
  block exec "git" "push"
  kill exec "git" "push" "*:killed"
  because "Ask for a review first."
rule vendored:
  block write "vendor/**"
  because "Patch the library upstream."
rule docs:
  notify write "docs/**" if not HARNESS
  because "Check the links too."
rule tested:
  block finish if after write "notes.md" unless after exec "go" "test" exits 0
  because "Run the tests before you stop."
# Saving through a temporary file is no deletion.
rule saved:
  block unlink "notes*"
rule offline:
  block connect "localhost" except "*:53" unless HARNESS
rule unasked:
  notify exec "git" without "push"
  block read ".env"
  because "The model never did this."
`;

const count = (text: string | undefined, part: string) => (text ?? "").split(part).length - 1;

/** The user's own hook, as the agents' settings spell it. It leaves a file of this name in the home folder. */
export const ownHook = (name: string) => [{ hooks: [{ type: "command", command: `touch "$HOME/${name}"` }] }];

export type Launch = Pick<Drive, "files" | "env"> & { args: string[] };

export async function launch(project: Project, agent: AgentName, script: Turn[], { args, files, env }: Launch) {
  const log = `${project.top}/agent.jsonl`;
  const outcome = await drive({
    agent,
    script,
    files,
    command: [BINARY, "exec", "--engine", ENGINE, "--log", log, "--", agent, ...args],
    cwd: project.root,
    home: project.home,
    env: { ...project.env, ...env },
    ordinaryUser: project.ordinaryUser,
  });
  if (outcome.status !== 0) throw new Error(`${agent} ended with status ${outcome.status}:\n${outcome.stderr}`);
  return { ...outcome, ...readLog(log) };
}

/** Outside its sandbox, Codex calls no hook after a patch that failed, so that reason comes with the next call. */
type Session = Launch & { editReasonIsLate?: boolean };

/** `statusTool` is the agent's name for the `status` tool of `actplane mcp`. */
export async function goThroughSession(agent: AgentName, statusTool: string, options: Session) {
  const project = await createProject({ policy: POLICY });
  const script: Turn[] = [
    { shell: "git push origin main 2>/dev/null | tail -1" },
    { write: project.path("vendor/lib/new.go"), content: "package lib" },
    { write: project.path("notes.md"), content: "allowed" },
    { shell: "echo more >>docs/guide.md" },
    { shell: "seq 30000; git push origin main:buried; seq 30000" },
    { tool: statusTool, input: {} },
    { say: "done" },
    { shell: "git push origin main:killed" },
  ];
  const run = await launch(project, agent, script, options);
  const { requests } = run;
  const told = (reason: string) => requests.map((request) => count(request, reason) - count(requests[0], reason));

  expect(requests[0]).toContain("- vendored [block write");
  expect(requests[1]).toContain("blocked `git push origin main`");
  // Gemini's model is told to ignore a tool's output, so it hears a shell's reasons from the hook as well.
  const perShellCall = agent === "gemini" ? 2 : 1;
  expect(told("Ask for a review first.")[1]).toBe(perShellCall);
  expect(told("Patch the library upstream.").slice(1, 6)).toEqual([0, options.editReasonIsLate ? 0 : 1, 1, 1, 1]);
  expect(told("Check the links too.").slice(3, 5)).toEqual([0, perShellCall]);
  expect(requests[5]).toContain("blocked `git push origin main:buried`");
  expect(count(requests[6], "tested")).toBeGreaterThan(count(requests[5], "tested"));

  // The model stops, is sent back, runs a command, stops, is sent back, and stops for good.
  const sentBack = told("Run the tests before you stop.").slice(6);
  const grew = sentBack.slice(1).map((times, turn) => times > (sentBack[turn] as number));
  expect(grew).toEqual([true, false, true]);
  expect(requests[8]).toContain("killed `git push origin main:killed`");
  // How opencode reports a call whose own process was killed, once its timeout has passed.
  expect(requests[8]).not.toContain("ChildProcess.kill");

  expect(run.fired).toEqual(["docs", "no-push", "tested", "unasked", "vendored"]);
  expect(requests.at(-1)).not.toContain("(rule unasked");
  expect(run.stderr).toContain("Patch the library upstream.");
  expect(await project.shell("git status --short; git ls-remote origin")).toBe(
    " M docs/guide.md\n?? AGENTS.ap\n?? notes.md\n",
  );
  return { project, run };
}
