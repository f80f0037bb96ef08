// Rules on pushes, to a remote that actplane cannot read: ssh is a script that runs its command here.
import { expect, test } from "bun:test";
import { createProject } from "../support/project.ts";

const SSH = '#!/bin/bash\n[ "$1" = -G ] && exit 1\ncd "$TOP"; eval "${*: -1}"\n';
const ADD = 'add() { echo "$2" >>$1; git add $1; git commit -qm "${3-$1}"; }\n';

const projectWith = (policy, setup = "") =>
  createProject({
    policy,
    programs: { ssh: SSH },
    files: { Makefile: "test:\n\t@! grep -rq BROKEN src\n" },
    setup: `git add -A; git commit -qm Policy; git remote set-url origin example.invalid:remote.git
      git push -qu origin main; ${ADD}${setup}`,
  });

test("a push to main is stopped whatever chose its target, and git's own refusals stay its own", async () => {
  const project = await projectWith('use "no-push-to-main"', "cp /usr/bin/git ../bin/other");
  await project.steps(`
    git push -q; git switch -qc topic; commit
    fails_with 'has no upstream branch' 'git push'
    git push -qu origin HEAD; commit; git push -q --dry-run origin HEAD:main; git tag v1; git push -q --tags
    for how in 'push origin HEAD:main' 'push origin @:heads/main' 'push origin :main' 'push --del origin main' \\
      'push --mirror' 'push origin @{0}:main' 'push ssh://git@alias/remote HEAD:main' '-C src push -o x origin HEAD:main' \\
      '-c remote.origin.push=HEAD:main push' '-c help.autocorrect=immediate psuh origin HEAD:main' \\
      '-c url.example.invalid:.pushInsteadOf=/x/ push /x/remote.git HEAD:main' 'send-pack example.invalid:remote.git HEAD:main'
    do denied "git $how"; done
    denied 'other push origin HEAD:main'
    denied 'ssh example.invalid "git-receive-pack remote.git" </dev/null'
    git update-ref refs/remotes/origin/main HEAD; denied 'git push origin HEAD:main'
    git clone -q example.invalid:remote.git ../copy; denied 'cd ../copy; commit; git push -q'
    git init -q --bare $TOP/tmp/fixture.git; git push -q $TOP/tmp/fixture.git HEAD:main`);
  expect(await project.shell("git -C ../remote.git log -1 --format=%s main")).toBe("Policy\n");
});

test("a forced push is one that may drop commits unseen", async () => {
  const project = await projectWith('use "no-force-push"', "git push -q origin main:merged");
  await project.steps(`
    commit --amend; denied 'git push -qf'; denied 'git -c remote.origin.push=+main push -q'
    denied 'git push -q --force-with-lease origin +main'
    git push -q --force-with-lease; git push -q origin --delete merged; commit; git push -q`);
});

test("a push holds each of its commits, and its tip is what was tested", async () => {
  const project = await projectWith(`use "tests-before-push" test = "make" "test"
rule leak: block push if adds /SECRET/
rule wip: block push if message /^wip/`);
  const run = await project.steps(`${ADD}
    add README.md docs; git push -q
    add src/main.go BROKEN; sed -i s/BROKEN/mended/ src/main.go; make -s test
    denied 'git push -q' tests-before-push/untested
    git commit -qam mended; git push -q
    add README.md more wip; add README.md more; denied 'git push -q' wip; git reset -q --hard @{u}
    add key SECRET; git rm -q key; commit; denied 'git push -q' leak
    git update-ref refs/remotes/origin/hidden HEAD; denied 'git push -q' leak`);
  expect(run.violations.map(({ reason }) => reason).join()).toContain(
    "the push holds another version of src/main.go than the one that was tested",
  );
});
