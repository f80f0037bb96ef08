// `actplane-escape`, against real servers that the test starts outside the run.
import { expect, test } from "bun:test";
import { createProject } from "../support/project.ts";

const POLICY = 'block write "none"';

test("tmux does no work for the run on any socket, and the run can have servers of its own", async () => {
  const project = await createProject({ policy: POLICY, setup: "mkdir ../tmp/tmux", env: { SHELL: "/bin/sh" } });
  const env = { TMUX_TMPDIR: project.path("../tmp/tmux") };
  const stop = "for name in odd late; do tmux -S ~/$name.sock kill-server || true; done";
  await project.shell("tmux -S ~/odd.sock new -d 'sleep 200'; tmux new -d 'sleep 200'; tmux kill-server", { env });
  try {
    const run = await project.steps(
      `
      denied 'tmux -S ~/odd.sock new -d "touch ~/escaped"' actplane-escape
      ln ~/odd.sock twin.sock; denied 'tmux -S twin.sock new -d "touch ~/escaped"'
      outside 'tmux -S ~/late.sock new -d "sleep 200"'; eperm 'socket.socket(socket.AF_UNIX).connect(os.path.expanduser("~/late.sock"))'
      tmux new -d 'sleep 200'; tmux new -d 'sleep 200'; tmux kill-server`,
      { env },
    );
    expect(run.violations).toHaveLength(3);
    expect(run.stderr).toContain("next: start a server of your own with `tmux -L NAME`");
    expect(project.exists("../home/escaped")).toBe(false);
  } finally {
    await project.shell(stop);
  }
});

test("a build goes to an sccache of its own, and other servers on loopback stay within reach", async () => {
  const project = await createProject({ policy: POLICY, files: { "a.c": "int a;\n" } });
  using database = Bun.listen({ hostname: "127.0.0.1", port: 0, socket: { data() {} } });
  const spare = Bun.listen({ hostname: "127.0.0.1", port: 0, socket: { data() {} } });
  const env = { SCCACHE_SERVER_PORT: String(spare.port), THEIRS: String(spare.port) };
  spare.stop(true);
  await project.shell("sccache --start-server >/dev/null 2>&1", { env });
  try {
    const run = await project.steps(
      `
      sccache gcc -c a.c -o a.o; sccache --stop-server; : <>/dev/tcp/127.0.0.1/${database.port}
      denied 'SCCACHE_SERVER_PORT=$THEIRS sccache gcc -c a.c -o b.o' actplane-escape`,
      { env },
    );
    expect(run.violations.map(({ target }) => target)).toEqual([`127.0.0.1:${env.THEIRS}`]);
    expect([project.exists("a.o"), project.exists("b.o")]).toEqual([true, false]);
    expect(await project.shell("sccache --show-stats", { env })).toMatch(/^Compile requests +0$/m);
  } finally {
    await project.shell("sccache --stop-server", { env });
  }
});

test("what an agent tries unasked is denied without an alarm, unlike the same in a tool call", async () => {
  const agent = `#!/bin/bash
    tmux -S ~/outer.sock show-options || echo refused; mkdir -p ~/.local/share/applications || echo refused
    setsid -w tmux -S ~/outer.sock list-panes; true`;
  const project = await createProject({
    policy: 'block write "~/.local/share/applications/"',
    programs: { claude: agent },
    setup: "SHELL=/bin/sh tmux -S ~/outer.sock new -d 'sleep 200'",
  });
  const run = await project.exec(["claude"]).finally(() => project.shell("tmux -S ~/outer.sock kill-server"));
  expect(run.stdout).toStartWith("refused\nrefused\n");
  expect(run.violations.map(({ rule }) => rule)).toEqual(["actplane-escape"]);
});
