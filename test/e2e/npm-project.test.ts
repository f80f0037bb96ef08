import { expect, test } from "bun:test";
import { dirname } from "node:path";
import { SYSTEM_PATH } from "../support/fixture.ts";
import { BINARY, ENGINE } from "../support/process.ts";
import { createProject } from "../support/project.ts";

const POLICY = `
rule tests-before-commit:
  block exec "git" "commit"
    unless after exec "npm" "test" exits 0 since write "*.js"
  because "Run npm test after your last edit, then commit."
`;

const FILES = {
  "package.json": JSON.stringify({ name: "sum", version: "1.0.0", scripts: { test: "node sum.test.js" } }),
  "sum.js": "module.exports = (a, b) => a + b;\n",
  "sum.test.js": 'require("node:assert").equal(require("./sum.js")(1, 2), 3);\n',
  ".npmrc": "update-notifier=false\noffline=true\n",
  "commit.sh": '#!/bin/sh\ngit commit --quiet --allow-empty -m "by script"\n',
  Makefile: 'commit:\n\t@git commit --quiet --allow-empty -m "by make"\n',
  "commit.py":
    'import subprocess\nsubprocess.check_call(["git", "commit", "-q", "--allow-empty", "-m", "by python"])\n',
};

const SESSION = `
  commit_every_way() {
    git commit --quiet --allow-empty -m directly
    ./commit.sh
    make --silent commit
    /usr/bin/python3 -IS commit.py
  }
  echo 'module.exports = (a, b) => a - b;' >sum.js
  commit_every_way
  npm test && echo "the broken sum passed"
  commit_every_way
  echo 'module.exports = (a, b) => b + a;' >sum.js
  npm test && commit_every_way
  echo '// edited' >>sum.js
  commit_every_way`;

test("the binary alone enforces tests-before-commit on an npm project, however git is started", async () => {
  const project = await createProject({
    policy: POLICY,
    files: FILES,
    env: { PATH: `${dirname(Bun.which("node"))}:${SYSTEM_PATH}` },
    setup: `cp "${BINARY}" ../elsewhere/actplane`,
  });
  const argv = ["../elsewhere/actplane", "exec", "--engine", ENGINE, "--policy", "AGENTS.ap", "--"];
  const { output } = await project.spawn([...argv, "bash", "-c", SESSION]).finished;

  expect(output).toContain("Run npm test after your last edit, then commit.");
  expect(output).not.toContain("the broken sum passed");
  expect(await project.shell("git log --reverse --format=%s")).toBe(
    "First commit\ndirectly\nby script\nby make\nby python\n",
  );
});
