// Rules on commits, pushes and content, on each engine. test/host/changes.test.ts has git's many ways to get there.
import { expect, test } from "bun:test";
import { createProject } from "../support/project.ts";

test("a commit is judged when its ref moves, and a denied one leaves nothing behind", async () => {
  const project = await createProject({ policy: "rule whole: block commit if adds /BROKEN/" });
  const run = await project.steps(`
    git switch -qc fix/one; echo BROKEN >>src/main.go
    denied 'git commit -qam broken' whole
    test "$(git status --porcelain -uno)" = " M src/main.go"
    git add src; bad=$(git commit-tree -p HEAD -m broken $(git write-tree)); echo $bad >$TOP/tmp/id
    denied 'git update-ref HEAD $bad' whole
    denied 'cp $TOP/tmp/id .git/refs/heads/main' whole
    denied 'ln -s $TOP/tmp/id .git/refs/heads/linked' whole
    denied 'cp $TOP/tmp/id draft; mv draft .git/refs/heads/main' whole
    denied 'mv .git/refs/heads $TOP/tmp' whole
    denied 'exec 3>.git/refs/heads/open.lock; mv .git/refs/heads/open.lock .git/refs/heads/open' whole
    rm .git/refs/heads/open.lock; sed -i s/BROKEN/mended/ src/main.go; git commit -qam mended`);
  expect(run.output).toContain("blocked committing to fix/one");
  expect(run.output).toContain("adds a line that matches /BROKEN/, at src/main.go:2");
  expect(await project.shell("git log --all --reflog --format=%s; find .git -name '*.lock'")).toBe(
    "mended\nFirst commit\n",
  );
});

test("a pass belongs to the content that the whole command ran on, also in the next run", async () => {
  const project = await createProject({
    policy: 'rule tested: block commit if changes "*.go" unless passed "go" "test" on "*.go"',
  });
  const run = await project.steps(`
    echo // >>src/main.go; go test -run Nope
    denied 'git commit -qam partial' tested
    DURING='echo // >>src/main.go' go test -v ./...; git commit -qam "formatted by the command"
    echo // >>src/main.go; mkfifo $TOP/tmp/{started,edited}
    DURING='echo >$TOP/tmp/started; read <$TOP/tmp/edited line' go test &
    read <$TOP/tmp/started; echo // >>src/main.go; echo >$TOP/tmp/edited; wait
    denied 'git commit -qam "edited meanwhile"' tested
    go test`);
  expect(run.stderr).toContain("does not count, because with `-run` it may check less");
  expect(run.stderr).toContain("does not count, because src/main.go changed while it ran");
  await project.steps(`git commit -qam tested; echo // >>src/main.go; denied 'git commit -qam untested' tested`);
  // Nothing follows this pass in its run.
  expect((await project.exec(["go", "test"])).status).toBe(0);
  expect((await project.exec(["git", "commit", "-qam", "tested"])).status).toBe(0);
});

test("a push is judged by where it lands, a gate by who opened it, and a turn by what it left", async () => {
  const project = await createProject({
    policy: `rule main: block push if branch "main"
rule guide: block write "src/**" unless after read "docs/guide.md" by exec "cat"
rule tidy: notify finish if adds /DEBUG/`,
    setup: "git push -qu origin main; git config push.default upstream; echo DEBUG >>README.md",
  });
  const run = await project.steps(`
    git switch -qc topic origin/main; commit
    denied 'git push -q' main
    denied 'git -C ../remote.git fetch -q ../project topic:main' main
    git push -q origin HEAD:refs/heads/topic
    grep -rq Guide docs; denied 'echo DEBUG >src/new.go' guide
    cat docs/guide.md; echo DEBUG >src/new.go`);
  expect(await project.shell("git -C ../remote.git log --format=%s main")).toBe("First commit\n");
  expect(run.output).toContain("this run adds a line that matches /DEBUG/, at src/new.go:1\n");
});
