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
    git worktree add -q ../gone; rm -r ../gone; git worktree prune
    git worktree add -q ../outer; git worktree remove ../outer; cp -r . ../outer
    git -c protocol.file.allow=always submodule -q add $TOP/library library; cmp AGENTS.ap library/AGENTS.ap`);
  expect(run.fired).toEqual([]);
});

test("no copy is a way to change a policy that was there", async () => {
  const project = await tracked("git worktree add -q ../theirs");
  const run = await project.steps(`
    git worktree add -q ../mine; denied ': >../mine/AGENTS.ap'; denied 'rm ../theirs/AGENTS.ap'
    git init -q pkg; git clone -q . sub
    denied 'rm pkg/AGENTS.ap'; denied 'rm AGENTS.ap'; denied ': >sub/AGENTS.ap'; denied ': >src/AGENTS.ap'
    denied 'mv pkg ../pkg'; cp -r pkg ../pkg; denied 'mv ../pkg other'`);
  expect(run.violations.at(-1)?.reason).toContain("copy the folder with `cp -r`");
  expect([project.read("AGENTS.ap"), project.exists("other")]).toEqual([POLICY, false]);
});

test("git moves between versions of the policy, and stashes one", async () => {
  const project = await tracked(`git switch -qc topic; git commit -qm topic --allow-empty
    git switch -q main; echo "# a comment" >>AGENTS.ap; git commit -qam teammate; git switch -q topic`);
  const run = await project.steps(`
    git rebase -q main; git switch -q bare; denied 'git tag v1' tags; git switch -q topic
    outside 'echo "# edited" >>AGENTS.ap'; git stash -qu; git stash pop -q; denied 'echo >AGENTS.ap'`);
  expect(run.fired).toEqual(["actplane-self", "tags"]);
  expect(project.read("AGENTS.ap")).toBe(`${POLICY}# a comment\n# edited\n`);

  // The run left every rule in place, so the person's own edit needs no accepting.
  project.write({ "AGENTS.ap": 'block write "none"' });
  expect((await project.steps("git tag v1")).stderr).not.toContain("accept");
});

test.each([
  ["changes", `git switch -qc weak; echo 'rule tags: block exec "git" "tag" "v9"' >AGENTS.ap; git commit -qam weak`],
  ["deletes", "git switch -qc weak bare"],
])("a rule that git %s holds at later launches, until a person accepts that", async (_how, setup) => {
  const project = await tracked(`${setup}; git switch -q main`);
  await project.steps("git switch -q weak");
  const later = await project.steps(`denied 'git tag v1' tags; fails_with "only a person" 'actplane accept'`);
  expect(later.stderr).toContain("git changed or dropped the rule tags. Both versions are enforced");
  expect((await project.actplane(["accept"])).stdout).toContain("- tags, as it was in AGENTS.ap");
  await project.steps("git tag v1", { flags: ["--rule", 'block write "none"'] });
});

test("git brings in no version that the run wrote", async () => {
  const project = await tracked();
  await project.steps(`
    git update-index --cacheinfo "100644,$(echo '# nothing' | git hash-object -w --stdin),AGENTS.ap"
    denied 'git checkout AGENTS.ap'; denied 'git rm -f AGENTS.ap'; git reset -q`);
  await project.steps(`
    git clone -q . ../copy; cd ../copy; echo '# still nothing' >AGENTS.ap; git commit -qam weak; cd -
    denied 'git pull -q ../copy main; git diff --quiet; grep nothing AGENTS.ap'`);
  expect(project.read("AGENTS.ap")).toBe(POLICY);
});
