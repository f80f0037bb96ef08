// Git, in a repository that tracks the policy.
import { expect, test } from "bun:test";
import { createProject } from "../support/project.ts";

const POLICY = 'rule tags: block exec "git" "tag"\n';
const tracked = (setup = "") =>
  createProject({
    policy: POLICY,
    files: { "pkg/AGENTS.ap": POLICY },
    setup: `git branch bare; git add -A; git commit -qm policy; ${setup}`,
  });

test("a clone, a worktree and a submodule get their copy of the policy, and can go again", async () => {
  const project = await tracked("git clone -q . ../library");
  const run = await project.steps(`
    chmod 444 pkg; git clone -q . sub; chmod 755 pkg; cmp AGENTS.ap sub/AGENTS.ap
    git -C sub switch -q bare; test ! -e sub/AGENTS.ap; git -C sub switch -q main
    rm -rf sub
    git worktree add -q inner; git worktree remove inner
    git worktree add -q ../outer; git worktree remove ../outer; cp -r . ../outer
    git -c protocol.file.allow=always submodule -q add $TOP/library library; cmp AGENTS.ap library/AGENTS.ap`);
  expect(run.fired).toEqual([]);
});

test("no copy is a way to change a policy that was there", async () => {
  const project = await tracked();
  const run = await project.steps(`
    git init -q pkg; git clone -q . sub
    denied 'rm pkg/AGENTS.ap'; denied 'rm AGENTS.ap'; denied ': >sub/AGENTS.ap'; denied ': >src/AGENTS.ap'
    mv pkg ../pkg; echo "# nothing" >../pkg/AGENTS.ap; denied 'mv -T ../pkg pkg'`);
  expect(run.violations.at(-1)?.reason).toContain("copy the folder with `cp -r`");
  expect([project.read("AGENTS.ap"), project.exists("pkg/AGENTS.ap")]).toEqual([POLICY, false]);
});

test("after git has failed on the policy, the steps in the reason bring all work back", async () => {
  const project = await createProject({
    policy: POLICY,
    setup: `git branch bare; git switch -qc feature; git add -A; git commit -qm policy
      git switch -q main; git commit -qm later --allow-empty; git switch -q feature`,
  });
  const run = await project.steps(`
    clean() { [[ $(git status -sb) == '## feature' ]]; }
    git switch -q bare; git add AGENTS.ap; git switch -q -; clean
    denied 'git rebase main'; git add AGENTS.ap; git rebase --abort; clean
    git merge -q --no-edit main
    outside 'echo "# edited" >>AGENTS.ap'; echo work >>src/main.go
    denied 'git stash'; git add AGENTS.ap; git stash pop; grep work src/main.go
    git stash -- ':!AGENTS.ap'; exits 1 'grep work src/main.go'; git stash pop`);
  expect(run.fired).toEqual(["actplane-self"]);
  expect(run.stderr).toContain("next: run `git add AGENTS.ap`");
  expect(project.read("AGENTS.ap")).toBe(`${POLICY}# edited\n`);
  expect(project.read("src/main.go")).toEndWith("work\n");
});

test("a stash that fails on a policy that was never committed loses nothing", async () => {
  const project = await createProject({ policy: POLICY });
  await project.steps(`
    echo work >>src/main.go; echo notes >notes.txt
    denied 'git stash -u'; git add AGENTS.ap; git stash pop || true`);
  expect(["AGENTS.ap", "src/main.go", "notes.txt"].map((name) => project.read(name))).toEqual([
    POLICY,
    "package main\nwork\n",
    "notes\n",
  ]);
});
