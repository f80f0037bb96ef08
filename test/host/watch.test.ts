import { expect, test } from "bun:test";
import { BINARY, ENGINE } from "../support/process.ts";
import { createProject } from "../support/project.ts";
import { TerminalSession } from "../support/terminal.ts";

const policy = `source SECRET = file ".env"
rule docs: block write "docs/**" unless approved because "Ask before changing the docs."
rule tested: block exec "git" "commit" unless after exec "go" "test" exits 0`;

/** A key counts only once its request has been on the screen for a moment, so this waits for the next drawing. */
const press = async (session, key, ...texts) => {
  await session.type("", "a approve", "a approve");
  await Bun.sleep(350);
  await session.type(key, ...texts);
};

test("watch shows a run, rings for a request, and answers it with one key", async () => {
  const notifier = '#!/bin/sh\necho "$@" >>$TOP/notified\n';
  const project = await createProject({ policy, programs: { "notify-send": notifier }, env: { DISPLAY: ":0" } });
  const script = String.raw`read <.env; go test; echo ready; read
    touch $'docs/\e[2Jone' && echo wrote; touch docs/two || echo "was denied"; read`;
  const launch = [BINARY, "exec", "--engine", ENGINE, "--wait-for-approval", "1h", "--", "bash", "-c", script];
  const agent = new TerminalSession(project, launch, { TERM: "xterm" });
  await agent.type("", "ready");
  const watch = new TerminalSession(project, [BINARY, "watch"], { TERM: "xterm" });
  await watch.type("", "Running: bash", "gate fresh: `go test` passed", "label SECRET: held by", "status 0: go test");

  await agent.type("\n", "\x07\x1b]9;actplane: docs stopped", "actplane approve 1");
  await watch.type("", "\x07", "Request 1 (rule docs", String.raw`docs/\x1b[2Jone`, "Ask before changing the docs.");
  await press(watch, "a", "Request 2", "touch docs/two");
  await press(watch, "r", "refused docs");
  await agent.type("", "wrote", "a person has refused", "was denied");
  await agent.type("\n", "1 file changed");
  await watch.type("", "\x1b[?1049l", "has ended");
  expect(await watch.child.exited).toBe(0);
  expect(project.read("../notified")).toContain("An agent needs your approval docs stopped `touch");
  expect(watch.screen + agent.screen).not.toContain("\x1b[2Jone");
  expect([project.exists("docs/\x1b[2Jone"), project.exists("docs/two")]).toEqual([true, false]);
});

test("with several requests of a rule, approve asks about each on a terminal", async () => {
  const project = await createProject({ policy });
  const tries = "touch docs/one; touch docs/two";
  const { running, finished } = project.start(["bash", "-c", `${tries}; echo tried; read; ${tries}`], {
    stdin: "pipe",
  });
  await running.waitFor("tried");
  const person = new TerminalSession(project, [BINARY, "approve", "docs"]);
  await person.type("", "touch docs/one", "Approve?");
  await person.type("n\n", "touch docs/two", "Approve?");
  await person.type("y\n", "approved docs once");
  running.child.stdin.end();
  await finished;
  expect([project.exists("docs/one"), project.exists("docs/two")]).toEqual([false, true]);
});
