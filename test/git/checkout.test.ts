import { expect, test } from "bun:test";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { fromBytes } from "../../src/evaluate/operation.ts";
import { adoptIgnoreLists, changedFiles } from "../../src/git/checkout.ts";
import { copyIndex } from "../../src/git/index-file.ts";
import { readRefs, resolveRef } from "../../src/git/refs.ts";
import { findRepository } from "../../src/project/git.ts";
import { repositoryWith } from "./repository.ts";

async function changesIn({ git, repository, home }) {
  const index = join(home, "index");
  await Promise.all([copyIndex(git, repository.own, index), adoptIgnoreLists(git, repository)]);
  const sign = ({ before, after }) => (before && after ? "M" : after ? "A" : "D");
  return (await changedFiles(git, repository.top, index)).map((one) => `${sign(one)} ${fromBytes(one.path)}`).sort();
}

test.each(["", "--object-format=sha256"])("a checkout's changes, after git init %s", async (init) => {
  const script = `echo x >>a.txt; rm src/b.txt; echo n >"naïve name"; ln -s a.txt link; mkfifo fifo
    echo '*.log' >.git/info/exclude; echo x >x.log`;
  expect(await changesIn(repositoryWith(script, { init }))).toEqual([
    "A link",
    "A naïve name",
    "D src/b.txt",
    "M a.txt",
  ]);
});

test.each([
  "git update-index --assume-unchanged a.txt",
  "git update-index --skip-worktree a.txt",
  "git update-index --index-version 4; git update-index --assume-unchanged src/b.txt a.txt",
  "git update-index --split-index; git update-index --assume-unchanged a.txt",
])("a change shows despite %s", async (hide) => {
  expect(await changesIn(repositoryWith(`${hide}; echo x >>a.txt`))).toEqual(["M a.txt"]);
});

test.each([
  "touch -d yesterday a.txt",
  "git sparse-checkout set --sparse-index other",
  "git config core.autocrlf true; rm a.txt; git checkout a.txt; grep -q $'\\r' a.txt; touch -d yesterday a.txt",
])("nothing has changed after %s", async (script) => {
  expect(await changesIn(repositoryWith(script))).toEqual([]);
});

test("looking runs nothing that the repository or a submodule configured", async () => {
  const configure = `for key in core.fsmonitor filter.x.clean; do git config $key "touch $HOME/ran; cat"; done
    echo '* filter=x' >.gitattributes; echo x >>a.txt`;
  const project = repositoryWith(`git clone -q . sub; git add sub 2>&1; (cd sub; ${configure}); ${configure}`);
  expect(await changesIn(project)).toEqual(["A .gitattributes", "M a.txt"]);
  expect(existsSync(join(project.home, "ran"))).toBe(false);
});

test("refs are read as git reads them: packed, loose, and in a linked worktree", () => {
  const { sh, home } = repositoryWith(`git tag -am v v1; git branch naïve/x; git pack-refs --all
    git commit -q --allow-empty -m second; git worktree add -q ../other naïve/x`);
  const refs = readRefs(findRepository(join(home, "other")));
  const listed = [...refs].filter(([name]) => name !== "HEAD").map(([name, id]) => `${id} ${fromBytes(name)}`);
  expect(listed.sort()).toEqual(sh("git show-ref").split("\n").sort());
  expect(resolveRef(refs, "HEAD").id).toBe(sh("git rev-parse main~"));
});
