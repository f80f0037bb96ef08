import { expect, test } from "bun:test";
import { createProject } from "../support/project.ts";

const WEB = `
rule generated: block write "gen/**"
rule no-make: block exec "uname"
rule outside: block write "**/elsewhere/"
rule tested: block exec "id" unless after exec "sleep"
rule unfinished: block finish
`;

const setUp = (programs = {}) =>
  createProject({
    policy: 'rule no-tags: block exec "git" "tag"',
    files: { "web/AGENTS.ap": WEB, "web/gen/a": "", "gen/a": "", "web/elsewhere/a": "" },
    setup: "git add -A",
    programs,
  });

test("a folder's policy binds its own files, and the commands that are run there", async () => {
  const project = await setUp();
  const run = await project.steps(`
    denied 'touch web/gen/b' generated
    allowed 'touch gen/b; uname; sleep 0; touch $TOP/elsewhere/b'
    denied 'touch web/elsewhere/b' outside
    denied 'cd web; touch $TOP/elsewhere/c' outside
    denied 'cd web; uname' no-make
    denied 'cd web; id' tested
    allowed 'cd web; sleep 0; id'
    denied 'cd web; git tag v1' no-tags
    denied ': >web/AGENTS.ap' actplane-self
    echo 'rule added: block write "new"' >$TOP/added.ap
    outside 'mkdir api; cp $TOP/added.ap api/AGENTS.ap; git add api; rm web/AGENTS.ap; actplane reload'
    denied 'touch api/new' added
    allowed 'touch new web/gen/c'`);
  expect(run.stderr).toContain("enforcing 6 rules from AGENTS.ap, web/AGENTS.ap");
  expect(project.exists("web/gen/b")).toBe(false);
});

test("the top's rules hold for a launch in the folder, and for an agent that is sent there", async () => {
  const project = await setUp({ codex: '#!/bin/sh\ncd "$TOP/project"; git tag v1; touch web/gen/b' });
  const inFolder = await project.exec(["sh", "-c", "git tag v1; touch gen/b ../gen/b c"], { cwd: "web" });
  expect(inFolder.fired).toEqual(["generated", "no-tags", "unfinished"]);
  const sent = await project.exec(["codex", "exec", "-C", "../project"], { cwd: "../elsewhere" });
  expect(sent.fired).toEqual(["generated", "no-tags"]);
  expect([project.exists("gen/b"), project.exists("web/gen/b"), await project.shell("git tag")]).toEqual([
    true,
    false,
    "",
  ]);
});
