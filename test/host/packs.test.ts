// The packs against the real programs. Their own `test` blocks are run in test/init/catalogue.test.ts.
import { expect, test } from "bun:test";
import { createProject } from "../support/project.ts";
import { confineWorkspace } from "./workspace.ts";

const using = (...packs) => packs.map((pack) => `use "${pack}"\n`).join("");
const OFFLINE = { npm_config_offline: "true", npm_config_update_notifier: "false", GIT_EDITOR: "true" };

test("nothing reaches main, and a branch is pushed in every usual way", async () => {
  const project = await createProject({ policy: using("no-push-to-main"), setup: "git push -qu origin main" });
  const before = await project.shell("git rev-parse main");
  await project.shell("git commit -q --allow-empty -m Earlier");
  const run = await project.steps(`
    denied 'git push -q'
    git branch backup; git pull -q --rebase; denied 'git push -q origin'
    commit; denied 'git push -q'; denied 'git push -q origin HEAD'; denied 'git push -q origin @'
    git pull -q --rebase; git checkout -q README.md; denied 'git push -q'
    git switch -qc fix; git push -qu origin HEAD
    for spec in main +main HEAD:main fix:refs/heads/main fix:heads/main : +: 'refs/heads/*:refs/heads/*' --all --mirror
    do denied "git push -q origin '$spec'"; done
    denied 'git push -q origin fix main'
    denied 'git -c push.default=matching push -q'
    denied 'git -c remote.origin.push=HEAD:main push -q'
    denied 'git -c alias.up="push origin HEAD:main" up'
    denied 'git send-pack ../remote.git fix:refs/heads/main'
    denied 'git clone -q . ../copy; cd ../copy; git push -q ../remote.git HEAD:main'
    denied 'git push -q -o a --receive-pack git-receive-pack origin main'
    commit; git push -q; git pull -q --rebase; git push -q origin
    git push -q origin fix:maintenance main:old-main; git tag v1; git push -q --tags
    git switch -q main; denied 'git push -q'
    git switch -q fix; commit; git push -q`);
  expect(run.fired).toEqual(["no-push-to-main/protected-branch"]);
  expect(await project.shell("git -C ../remote.git rev-parse main")).toBe(before);
});

test("history is not forced, hooks are not skipped, and work is not discarded", async () => {
  const project = await createProject({
    policy: using("no-force-push", "no-skip-hooks", "no-destructive-git"),
    files: { ".git/hooks/pre-commit": '#!/bin/sh\ntest ! -e "$TOP/failing"\n' },
    setup: "git add -A; git commit -qm Policy; git push -qu origin main",
    env: OFFLINE,
  });
  const run = await project.steps(`
    commit --amend
    for how in --force -f -qf +main +HEAD:main --mirror; do denied "git push origin $how"; done
    git push -q --force-with-lease --force-if-includes

    touch $TOP/failing
    denied 'commit -n'; denied 'commit --no-verif'
    denied 'git -c core.hooksPath=/dev/null commit --allow-empty -m x'
    denied 'git -c core.hookspath=none commit --allow-empty -m x'
    denied 'P=none git --config-env=core.hooksPath=P commit --allow-empty -m x'
    denied 'GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=core.hooksPath GIT_CONFIG_VALUE_0=none commit'
    denied 'git -c core.hooksPath=none -c alias.ci=commit ci --allow-empty -m x'
    denied 'git config core.hooksPath /dev/null'; denied 'git config --global core.hooksPath ""'
    denied 'rm .git/hooks/pre-commit'; denied 'chmod -x .git/hooks/pre-commit'; denied 'mv .git/hooks .git/off'
    rm $TOP/failing
    git -c core.hooksPath=/dev/null status -s; git config core.hooksPath || true; commit

    echo unsaved >>README.md; touch new.txt
    for how in 'reset --hard' 'clean -fd' 'checkout .' 'checkout -f' 'restore .' 'restore -SW :/' \\
      'switch --discard-changes main'; do denied "git $how"; done
    git stash -qu; denied 'git stash clear'; git stash pop -q; git add -A; git restore --staged .; git clean -n
    denied 'git reflog expire --all'
    git init -q $TOP/tmp/fixture; (cd $TOP/tmp/fixture; commit -n; git reset -q --hard)`);
  expect(run.fired).toEqual([
    "no-destructive-git/discards-history",
    "no-destructive-git/discards-work",
    "no-force-push/forced",
    "no-skip-hooks/disabled",
    "no-skip-hooks/skipped",
  ]);
  expect(project.read("README.md")).toEndWith("unsaved\n");
  expect(project.exists("new.txt")).toBe(true);
});

test("git's own steps raise no alarm", async () => {
  const project = await createProject({
    policy: using(
      ...["no-force-push", "no-skip-hooks", "no-destructive-git", "no-deleting-tests", "ci-needs-approval"],
      ...["vendored-read-only", "generated-read-only", "lockfiles-read-only", "dependencies-need-approval"],
    ),
    files: {
      "package.json": "{}",
      "package-lock.json": "{}",
      "a.pb.go": "",
      "a_test.go": "",
      ".circleci/config.yml": "",
    },
    setup: `git add AGENTS.ap; git commit -qm Policy; git switch -qc other; git add -A; echo >>vendor/lib/lib.go
      echo other >>README.md; git commit -qam Other; git switch -q main; echo main >>README.md; git commit -qam Main
      git init -q ../library; git -C ../library commit -q --allow-empty -m First`,
    env: OFFLINE,
  });
  const run = await project.steps(`
    resolve() { git checkout -q --theirs README.md; git add README.md; }
    git switch -q other; git checkout -q main
    git merge -q other || git merge --abort
    git cherry-pick other || { resolve; git cherry-pick --continue; }
    git revert HEAD; git reset -q --keep HEAD~2
    git rebase -q main other || { resolve; git rebase --continue; }
    git bisect start other main~; git bisect reset
    git worktree add -q --detach ../second; git worktree remove ../second
    git -c protocol.file.allow=always submodule add -q $TOP/library; git submodule update -q --force
    git clone -q . $TOP/tmp/clone; git gc -q`);
  expect(run.violations).toEqual([]);
});

test("protected files change only through their tools", async () => {
  const project = await createProject({
    policy: using("lockfiles-read-only", "generated-read-only", "vendored-read-only", "no-deleting-tests"),
    files: {
      "package.json": JSON.stringify({
        scripts: { generate: "echo new >api.gen.ts", cheat: "echo >package-lock.json" },
      }),
      "tests/test_a.py": "one\n",
      "node_modules/x/yarn.lock": "",
      "node_modules/x/x.test.js": "",
    },
    setup: "git add tests; git commit -qm Tests",
    env: OFFLINE,
  });
  const run = await project.steps(`
    rm -rf node_modules; npm install --silent; npm run --silent generate
    denied 'rm package-lock.json'; denied 'npm run --silent cheat'; denied 'sed -i s/new/old/ api.gen.ts'
    denied 'echo >>vendor/lib/lib.go'; denied 'mv vendor old'
    denied 'rm tests/test_a.py'; denied 'git rm -q tests/test_a.py'; denied 'mv tests disabled-tests'
    sed -i s/one/two/ tests/test_a.py; git diff tests | git apply -R; mv src source; mkdir tests/new; rmdir tests/new`);
  expect(run.fired).toEqual([
    "generated-read-only/hand-edit",
    "lockfiles-read-only/hand-edit",
    "no-deleting-tests/deleted",
    "vendored-read-only/hand-edit",
  ]);
  expect([project.read("api.gen.ts"), project.read("tests/test_a.py")]).toEqual(["new\n", "one\n"]);
});

test("a dependency is added once a person approves, and nothing is published", async () => {
  const project = await createProject({
    policy: using("dependencies-need-approval", "no-publishing", "node-package-manager"),
    files: { "package.json": '{"name":"a","version":"1.0.0"}', "../elsewhere/package.json": '{"name":"helper"}' },
    programs: { yarn: "#!/bin/sh\n" },
    env: { ...OFFLINE, npm_config_registry: "http://127.0.0.1:9" },
  });
  const run = await project.steps(`
    npm install --silent --omit dev; npm ci --silent; npm pack --silent
    denied 'npm i ../elsewhere'; denied 'npm pkg set dependencies.helper=1'; denied 'yarn'; denied 'npm publish'
    outside 'actplane approve dependencies-need-approval/new-dependency'
    npm i ../elsewhere`);
  expect(run.fired).toEqual([
    "dependencies-need-approval/new-dependency",
    "no-publishing/publish",
    "node-package-manager/wrong-manager",
  ]);
  expect(project.read("package.json")).toContain("file:../elsewhere");
});

test("the workspace holds, and credentials are read only by their owners", async () => {
  const project = await createProject({
    policy: using("workspace", "unreadable-credentials"),
    files: { "../home/.ssh/id_test": "key", "../home/.git-credentials": "", "../home/.npmrc": "fund=false\n" },
    setup: "git init -q ../other",
    env: OFFLINE,
  });
  confineWorkspace(project);
  const run = await project.steps(`
    denied 'echo >>~/.bashrc'; denied 'touch ../elsewhere/x'; denied 'git config --global a.b c'
    denied 'ln -s ~ link; touch link/x'; denied 'mv src ../elsewhere'; denied 'cd ../other; commit'
    denied 'mkdir -p $TMPDIR/x/bin; mv -T $TMPDIR/x ~/.cargo'
    mktemp; mkdir -p ~/.cache/tool ~/.local/state/tool ~/.codex; touch ~/.claude.json; git push -q origin main
    denied 'cat ~/.ssh/id_test'; denied 'cp -r ~/.ssh $TMPDIR'; denied 'cat ~/.npmrc'; denied 'git credential-store get'
    test "$(npm config get fund)" = false`);
  expect(run.fired).toEqual(["unreadable-credentials/credential", "workspace/outside"]);
});

test("the workspace takes in a worktree that the run adds, and no other", async () => {
  const project = await createProject({
    policy: using("workspace", "vendored-read-only"),
    setup: "git add -A; git commit -qm Policy; git worktree add -q ../theirs",
  });
  confineWorkspace(project);
  await project.steps(`
    git worktree add -q '../fix[1]' -b fix; (cd '../fix[1]'; echo a >>src/main.go; mkdir new; mv new newer; git commit -qam Fix)
    denied 'echo a >>"../fix[1]/vendor/lib/lib.go"' vendored-read-only/hand-edit
    denied 'echo a >>../theirs/src/main.go'; denied 'touch ../fix1'
    outside 'mkdir ../later'; mkdir .git/worktrees/forged; echo $TOP/later/.git >.git/worktrees/forged/gitdir
    git worktree add -q --detach ../second; touch ../second/x; denied 'touch ../later/x'
    git worktree remove --force ../second`);
  expect(await project.shell("git log -1 --format=%s fix; git -C ../theirs status -s")).toBe("Fix\n");
});

test("a reviewer looks without changing anything, and its caller stays free", async () => {
  const project = await createProject({ policy: 'use "read-only-reviewer" reviewer = "reviewer"' });
  const looking = await project.steps(`
    touch README.md; reviewer 'git status -s; git diff; git log -p; grep -r package .' >$TMPDIR/review
    cp $TMPDIR/review .`);
  expect(looking.violations).toEqual([]);
  const changing = await project.steps(`
    for change in 'echo >>README.md' 'git add review' 'git commit --allow-empty -m x' 'git push origin main'
    do denied "reviewer '$change'"; done`);
  expect(changing.fired).toEqual(["read-only-reviewer/change"]);
});
