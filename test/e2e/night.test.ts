import { expect, test } from "bun:test";
import { succeed } from "../checkpoints/support.ts";
import { listenOnLoopback } from "../support/listener.ts";
import { createProject } from "../support/project.ts";

test("the report has a run's commits, checks, pushes, hosts and denials, and git's discards a checkpoint", async () => {
  const { port } = await listenOnLoopback();
  const project = await createProject({
    policy: `rule tested: block exec "git" "commit" unless after exec "go" "test" exits 0 since write "*.go"
rule vendored: block write "vendor/**"`,
    programs: { npm: "#!/bin/sh\n" },
  });
  await project.steps(`
    echo a >>src/main.go; denied 'git commit -qam first'; denied 'touch vendor/one vendor/two'
    exits 1 'STATUS=1 go test'; go test; git commit -qam first
    commit; git push -q origin HEAD:refs/heads/topic; npm install --save left-pad
    for n in 1 2; do echo >/dev/tcp/127.0.0.1/${port}; done
    echo unsaved >>README.md; git reset -q --hard`);
  const report = JSON.parse(await succeed(project, ["report", "--json"]));
  expect(report).toMatchObject({
    status: 0,
    commits: [
      { subject: "first", checks: [{ command: "go test", passed: true }] },
      { subject: "step", checks: [] },
    ],
    checks: [{ command: "go test", runs: 2, failures: 1, status: 0 }],
    pushes: [{ command: "git push -q origin HEAD:refs/heads/topic", status: 0 }],
    pushed: [{ ref: "origin/topic" }],
    installs: [{ packages: ["left-pad"] }],
    hosts: [`127.0.0.1:${port}`],
    files: [{ path: "src/main.go", change: "changed" }],
    allow: [{ line: 'block write "vendor/**" except "./vendor/one" "./vendor/two"' }],
  });
  expect(report.denials.map(({ what, outcome }) => `${what}: ${outcome}`)).toEqual([
    "`git commit -qam first`: succeeded",
    "creating vendor/one: stopped",
    "creating vendor/two: stopped",
  ]);
  const [, number] = /^(\d+) .*before `git reset -q --hard`/m.exec(await succeed(project, ["undo", "--list"]));
  await succeed(project, ["undo", "--yes", "--to", number, "README.md"]);
  expect(project.read("README.md")).toBe("# Sample\nunsaved\n");
});

test("labels on the project's files and unmet finish rules carry over, until they are met or cleared", async () => {
  const project = await createProject({
    policy: `source SECRET = file ".env"
rule secrets: block write "docs/**" if SECRET
rule tested: block finish if after write "*.go" unless after exec "go" "test" exits 0 since write "*.go"`,
  });
  const strictly = (script) => project.exec(["bash", "-ec", script], { flags: ["--strict"] });
  const first = await strictly(
    "cp .env copy; cp .env saved; mkdir box; cp .env box/in; mv box crate; echo >>src/main.go",
  );
  expect(first.status).toBe(123);
  await project.shell("mv copy src/moved; cp saved new; mv new saved");
  const second = await project.steps(`
    for file in src/moved saved crate/in; do denied "cp $file docs/leak" secrets; done
    allowed 'cp README.md docs/fine'`);
  expect(second.stderr).toMatch(/carried over from earlier runs: SECRET on \d files, the unmet rule tested/);
  expect(second.stderr).toContain("moved → cp");
  expect(second.log.at(-1).unmet).toEqual(["tested"]);
  expect((await strictly("! cp src/moved docs/leak; go test")).status).toBe(0);
  expect(await succeed(project, ["clear", "SECRT"], 1)).toContain("SECRET");
  await succeed(project, ["clear", "SECRET"]);
  const last = await strictly("cp saved docs/copy");
  expect([last.status, last.stderr.includes("carried over"), project.exists("docs/leak")]).toEqual([0, false, false]);
});
