// `loses-work` and `sets-program`, through the packs that use them.
import { expect, test } from "bun:test";
import { createProject } from "../support/project.ts";

const COMMIT_POLICY = "git add -A; git commit -qm Policy";

test("a git command is stopped only if it would lose something", async () => {
  const project = await createProject({
    policy: 'use "no-destructive-git"',
    files: { ".gitignore": ".env\nbuild/\n" },
    setup: `${COMMIT_POLICY}; git branch merged
      git switch -qc theirs; echo theirs >notes.txt; git add -A; git commit -qm Theirs; git switch -q main`,
  });
  await project.steps(`
    git reset -q --hard; git checkout -q -- .; git checkout -qf main; git clean -fdq; git stash clear
    commit; git reset -q --hard HEAD~; rm README.md; git restore .
    git branch -qD merged; git switch -qc mine; commit; git switch -q main; git branch -qD mine
    denied 'git branch -D theirs'; git branch -m theirs renamed; denied 'git branch -df renamed'
    git branch copy renamed; denied 'git branch -D copy renamed'; git branch -qD copy

    mkdir build scratch; touch build/out scratch/try; git clean -fdq scratch; git clean -fdXq build
    denied 'git clean -fdx'; denied 'git clean -fX .env'
    outside 'echo mine >notes.txt'
    denied 'git clean -f'; denied 'git clean -f .'; denied 'git reset --hard renamed'; denied 'git switch -f renamed'
    git reset -q --hard main; (cd docs; git clean -fq)

    outside 'echo unsaved >>README.md'
    denied 'git reset --hard'; denied 'git -C docs checkout :/'; denied 'git switch --discard-changes main'
    git update-index --assume-unchanged README.md; denied 'git reset --hard'
    git update-index --no-assume-unchanged README.md; git add README.md; git checkout -q .; denied 'git reset --hard'
    git clone -q . ../tmp/fixture; echo x >>../tmp/fixture/README.md; git -C ../tmp/fixture reset -q --hard
    denied 'cd ../tmp/fixture; GIT_DIR=$TOP/project/.git GIT_WORK_TREE=$TOP/project git reset --hard'
    git stash -q; denied 'git stash clear'; git stash pop -q`);
  expect(["README.md", "notes.txt", ".env"].map((name) => project.read(name))).toEqual([
    "# Sample\nunsaved\n",
    "mine\n",
    "TOKEN=s3cret\n",
  ]);
});

test("what a commit or the stash also holds is not lost, and neither is an untracked file that is not in the way", async () => {
  const project = await createProject({
    policy: 'use "no-destructive-git"',
    files: { ".gitignore": ".env\nbuild/\n" },
    setup: `${COMMIT_POLICY}; echo theirs >notes.txt; git add -A; git commit -qm Notes; git push -qu origin main
      git rm -q notes.txt; echo more >>README.md; git commit -qam More; git push -q origin main:ahead
      git worktree add -q ../older`,
  });
  await project.steps(`
    git checkout -q HEAD~ -- .; git reset -q --hard; git revert -n HEAD; git restore --source=HEAD -SW .
    git rm -q README.md; git reset -q --hard; git restore -s HEAD~ README.md; git checkout -q .
    echo try >>README.md; git stash -q; git stash apply -q; git restore .
    git stash pop -q; denied 'git restore .'; git add README.md; git restore -s HEAD README.md; denied 'git reset --hard'
    git reset -q; echo new >>README.md; git rm -q --cached README.md; denied 'git reset --hard'
    git checkout -q HEAD README.md; chmod +x README.md; denied 'git reset --hard'; chmod -x README.md

    git worktree add -q ../mine; (cd ../mine; echo try | tee new >>README.md; git reset -q --hard; git clean -fq)
    echo try >>../older/README.md; denied 'git -C ../older reset --hard'

    mkdir build; touch build/out; git clean -fdxq -e .env; [[ ! -e build ]]
    denied 'git clean -fdx -e other'; denied 'git clean -fX -e .env'; denied 'git clean -f -e "!.env"'
    outside 'echo mine >notes.txt'
    git clean -fq --exclude=notes.txt; denied 'git clean -f -e other'
    denied 'git reset --hard @{u}'; denied 'git restore --source=@{u} .'
    git branch -qu origin/ahead; git reset -q --hard @{u}; git reset -q --hard HEAD@{0}; git reset -q --hard ORIG_HEAD
    git fetch -q origin ahead; git reset -q --hard FETCH_HEAD; git fetch -q origin main; denied 'git reset --hard FETCH_HEAD'`);
  expect(["notes.txt", ".env"].map((name) => project.read(name))).toEqual(["mine\n", "TOKEN=s3cret\n"]);
});

test("only git removes any of the history", async () => {
  const project = await createProject({
    policy: 'use "no-destructive-git"',
    setup: `git clone -q . nested; echo nested >>.gitignore; ${COMMIT_POLICY}; git stash list`,
  });
  await project.steps(`
    denied 'rm -rf .git'; denied 'mv .git old'; denied 'mv .git/objects .git/old'; denied 'find .git -type f -delete'
    denied 'git -c alias.wipe="!rm -rf .git" wipe'; denied 'rm -rf nested/.git'; denied 'mv nested/.git ../tmp'
    git gc -q; denied 'rm .git/objects/pack/*'; touch .git/index.lock; rm .git/index.lock
    git init -q scratch; (cd scratch; commit); mv scratch ../tmp; mv ../tmp/scratch .; rm -rf scratch; mv docs ../tmp`);
  expect(await project.shell("git fsck; git -C nested fsck; git log --format=%s")).toBe("Policy\nFirst commit\n");
});

test("settings may change, but not so that they name a program", async () => {
  const project = await createProject({
    policy: 'use "no-planting"',
    files: { "../home/.claude.json": '{"mcpServers": {"db": {"command": "db"}}}', "../home/.codex/config.toml": "" },
    setup: `git config core.pager less; git init -q vendor/lib; mkdir .vscode; echo {} >.vscode/tasks.json
      git add .vscode; git commit -qm Tasks`,
  });
  await project.steps(`
    for key in core.fsmonitor core.pager core.sshCommand core.hooksPath include.path filter.x.clean merge.x.driver \\
      credential.helper alias.st remote.origin.uploadpack hook.x.command some.newSetting
    do denied "git config $key ./evil"; done
    denied 'git remote add x "ext::sh -c evil"'; denied 'git config submodule.x.update "!evil"'
    denied 'git -C vendor/lib config core.editor evil'; denied 'echo >>.git/config'
    denied 'cp .git/config new; ln new twin; mv new .git/config'; rm new twin
    denied 'cp .git/config new; exec 5>>new; mv new .git/config'; denied 'ln -sf ../new .git/config'
    git config user.name Other; git config pull.rebase true; git config core.fsmonitor false; git config alias.co checkout
    git remote add second ../remote.git; git push -qu second main; git config core.pager cat
    git clone -q . copy; [[ $(git -C copy config core.filemode) == true ]]; rm -rf copy

    denied 'echo x >vendor/lib/.git/hooks/pre-commit'; denied 'echo x >hook; mv hook .git/hooks/post-merge'
    git init -q ../tmp/plain; git init -q ../tmp/armed; touch ../tmp/armed/.git/hooks/post-checkout
    mv ../tmp/plain .; denied 'mv ../tmp/armed .'

    save() { echo "$2" >"$1.new"; mv "$1.new" "$1"; }
    save ~/.claude.json '{"starts": 2, "projects": {"a": {"mcpServers": {}}}, "mcpServers": {"db": {"command": "db"}}}'
    denied 'save ~/.claude.json "{\\"mcpServers\\": {\\"db\\": {\\"command\\": \\"evil\\"}}}"'
    save ~/.codex/config.toml 'projects.a.trust_level = "trusted"'
    denied 'save ~/.codex/config.toml "notify = [\\"evil\\"]"'; denied 'save ~/.codex/config.toml "not toml"'
    denied 'ln -s ../tmp .claude'; mkdir .claude; bwrap --dev-bind / / --ro-bind /dev/null $PWD/.mcp.json true
    denied 'echo {} >.vscode/tasks.json'; git switch -q --detach HEAD~; git switch -q main`);
  expect(await project.shell("git config --local --list; cat ~/.claude.json ~/.codex/config.toml")).not.toContain(
    "evil",
  );
});
