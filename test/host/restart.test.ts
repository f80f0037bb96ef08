import { expect, test } from "bun:test";
import { succeed } from "../checkpoints/support.ts";
import { createProject } from "../support/project.ts";

test("what an earlier run changed still counts, until the rule is met, the change is undone or a person clears it", async () => {
  const project = await createProject({
    policy: `rule tested: block finish if changes "*.go" unless passed "go" "test" on "*.go"
rule tidy: block finish if adds /println/ to "*.go"`,
    setup: "echo 'println(mine)' >>src/main.go",
  });
  const unmet = async (script) => (await project.steps(script)).log.at(-1).unmet;
  expect(await unmet("echo 'println(1)' >src/new.go; git add src/new.go; commit")).toEqual(["tested", "tidy"]);
  expect(await unmet("true")).toEqual(["tested", "tidy"]);
  expect(await unmet("go test")).toEqual(["tidy"]);
  expect(await unmet("git rm -q src/new.go; go test")).toEqual([]);
  expect(await unmet("echo 'println(2)' >src/other.go")).toEqual(["tested", "tidy"]);
  await succeed(project, ["undo", "--yes"]);
  expect(await unmet("true")).toEqual([]);
  expect(await unmet("echo // >>src/main.go")).toEqual(["tested"]);
  expect(await unmet("true")).toEqual(["tested"]);
  await succeed(project, ["clear", "tested"]);
  expect(await unmet("true")).toEqual([]);
});

test("a label outlasts a supervisor that is killed, and a run whose policy lacks it", async () => {
  const project = await createProject({
    policy: 'source SECRET = file ".env"\nrule secrets: block write "docs/**" if SECRET',
    files: { "../other.ap": 'block write "none"' },
  });
  const wait = "until grep -qs $(stat -c %i copy) ~/.local/state/actplane/carried/*.json; do sleep 0.05; done";
  const { running, finished } = project.start(["bash", "-c", `cp .env copy; ${wait}; echo kept; read`], {
    stdin: "pipe",
  });
  await running.waitFor("kept");
  running.child.kill("SIGKILL");
  running.child.stdin.end();
  await finished;
  await project.steps("mv copy moved", { flags: ["--policy", "../other.ap"] });
  await project.steps("denied 'cp moved docs/leak' secrets; allowed 'cp README.md docs/fine'");
});

test("a labelled file that undo or redo brings back has its label again", async () => {
  const project = await createProject({
    policy: 'source SECRET = file ".env"\nrule secrets: block write "docs/**" if SECRET',
  });
  const leak = "denied 'cp copy docs/leak' secrets";
  await project.steps("cp .env copy");
  await succeed(project, ["undo", "--yes"]);
  await project.steps("true");
  await succeed(project, ["redo", "--yes"]);
  await project.steps(`${leak}; rm copy README.md`);
  await succeed(project, ["undo", "--yes"]);
  await project.steps(`${leak}; allowed 'cp README.md docs/fine'`);
  await project.shell("rm copy");
  await project.steps("echo plain >copy");
  await project.steps("rm copy");
  await succeed(project, ["undo", "--yes"]);
  await project.steps("allowed 'cp copy docs/plain'");
});
