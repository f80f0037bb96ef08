import { expect, test } from "bun:test";
import { pathWithCurrentGit } from "../support/current-git.ts";
import { BINARY } from "../support/process.ts";
import { TerminalSession } from "../support/terminal.ts";
import { stateOf, succeed, unrestricted } from "./support.ts";

const PERSONS_WORK = String.raw`
  echo stashed >>README.md; git stash -q
  git switch -qc theirs; echo only-here >theirs.txt; git add theirs.txt; git commit -qm theirs; git switch -q main
  git tag -am release v1
  echo staged >>docs/guide.md; git add docs; echo unstaged >>docs/guide.md
  echo untracked >"notes é.txt"; echo bytes >$'\xff\n.txt'; ln -s docs link; mkdir -m 750 empty; chmod 600 .env
  mkdir locked; echo kept >locked/file; chmod 555 locked`;

async function roundTrip(project, script) {
  const before = await stateOf(project);
  await project.steps(script);
  const after = await stateOf(project);
  expect(after).not.toBe(before);
  const shown = await succeed(project, ["undo", "--yes"]);
  expect(await stateOf(project)).toBe(before);
  await project.shell("[ ! -d .git ] || git fsck --no-dangling");
  expect(await succeed(project, ["undo", "--yes"])).toContain("Nothing to do");
  await succeed(project, ["redo", "--yes"]);
  return { shown, after };
}

test("undo brings back files, modes, links, the index, refs and the stash after git has dropped them", async () => {
  const project = await unrestricted({ setup: PERSONS_WORK });
  const { shown, after } = await roundTrip(
    project,
    `chmod 755 locked; git reset -q --hard; git clean -qfdx -e AGENTS.ap; git branch -qD theirs; git tag -d v1; git stash clear
    git switch -qc theirs/next; rm -r src; echo file >src; mkdir -p link/deep; echo x >link/deep/x; mkfifo .env
    git add src link; git commit -qm agent; git config core.editor planted
    git reflog expire --expire=now --all; git gc -q --prune=now`,
  );
  expect(await stateOf(project)).toBe(after.replace(/^\.\/\.env p.*\n/m, ""));
  expect(shown).toMatch(/bring back +\.env/);
  expect(shown).toContain("HEAD: theirs/next → main");
  expect(shown).toContain(String.raw`\n.txt`);
});

test("undo brings back a repository that was deleted", async () => {
  const project = await unrestricted({ setup: `${PERSONS_WORK}; git gc -q` });
  await roundTrip(project, "rm -rf .git src docs");
});

test("files that git converts come back byte for byte, and those that it has are not copied", async () => {
  const many = "mkdir many; for n in $(seq 600); do echo $n >many/$n; done; head -c 3000000 /dev/urandom >many/big";
  const plain = await unrestricted({ setup: `${many}; sleep 0.1; git add -A; git commit -qm many` });
  await roundTrip(plain, "rm -r many");
  expect(Number(await plain.shell("cat ~/.local/state/actplane/checkpoints/*/store.db* | wc -c"))).toBeLessThan(1e6);
  const converted = await unrestricted({
    setup: `${many}; git config filter.up.clean 'tr a-z A-Z'; printf '*.md filter=up\\n*.go text\\n' >.gitattributes
      printf 'a\\r\\n' >src/main.go; echo lower >README.md; sleep 0.1; git add -A; git commit -qm many`,
  });
  await roundTrip(converted, "rm README.md src/main.go");
});

test("a folder that is no repository, with files that the run made unreadable", async () => {
  const project = await unrestricted({ setup: "rm -rf .git" });
  const before = await stateOf(project);
  await project.steps("echo agent >>src/main.go; chmod 0 src/main.go src; rm -r docs; echo new >new");
  await succeed(project, ["undo", "--yes"]);
  expect(await stateOf(project)).toBe(before);
  await succeed(project, ["redo", "--yes"]);
  expect(await project.shell("stat -c %a src; chmod 700 src; chmod 600 src/*; cat src/main.go")).toBe(
    "0\npackage main\nagent\n",
  );
});

test("what the person changed afterwards is left and named, by undo and by redo", async () => {
  const project = await unrestricted();
  await project.steps("echo agent | tee -a README.md docs/guide.md >>src/main.go; mkdir made; touch made/a; commit");
  await project.shell("echo later >>README.md; echo later >made/mine; git commit -qm mine README.md");
  const head = await project.shell("git rev-parse HEAD");
  const shown = await succeed(project, ["undo", "--yes"], 1);
  expect(shown).toMatch(/Left as it is:.*README.md: +changed since.*made\/mine.*branch main/s);
  expect(await project.shell("git rev-parse HEAD")).toBe(head);
  expect(await project.shell("ls made; cat README.md src/main.go")).toBe(
    "mine\n# Sample\nagent\nlater\npackage main\n",
  );
  await project.shell("echo mine >src/main.go");
  expect(await succeed(project, ["redo", "--yes"], 1)).toContain("src/main.go:");
  expect([project.read("src/main.go"), project.read("docs/guide.md")]).toEqual(["mine\n", "# Guide\nagent\n"]);
});

test("undo follows no link and runs nothing that the run left, and the run cannot reach it", async () => {
  const project = await unrestricted({ setup: "git branch theirs; echo outside >../elsewhere/main.go" });
  const before = await stateOf(project);
  await project.steps(String.raw`
    rm -r src; ln -s ../elsewhere src; ln -sf ../elsewhere/main.go README.md; git branch -qD theirs; commit
    printf '#!/bin/sh\ntouch $TOP/ran\n' >$TOP/bin/planted; chmod +x $TOP/bin/planted
    for hook in reference-transaction post-checkout post-index-change; do cp $TOP/bin/planted .git/hooks/$hook; done
    echo '* filter=x diff=x' >.gitattributes
    for key in core.fsmonitor filter.x.smudge filter.x.clean diff.x.textconv diff.external; do git config $key planted; done
    ln -sf $TOP/elsewhere/main.go .git/logs/HEAD
    for command in 'undo --yes' 'redo --yes' diff; do fails_with 'only a person outside' "actplane $command"; done
    denied 'cat ~/.local/state/actplane/checkpoints/*/store.db' actplane-self
    denied 'rm -r ~/.local/state/actplane/checkpoints' actplane-self`);
  await succeed(project, ["diff"]);
  await succeed(project, ["undo", "--yes"]);
  expect(await project.shell("ls -A ../elsewhere; cat ../elsewhere/main.go")).toBe("main.go\noutside\n");
  expect(await stateOf(project)).toBe(before);
  expect(project.exists("../ran")).toBe(false);
});

test("diff shows the run's changes as text, and undo takes paths", async () => {
  const project = await unrestricted({ setup: "echo mine >>README.md" });
  await project.steps(
    String.raw`printf 'a\t\033[2Jb\n' >>src/main.go; echo TOKEN=new >.env; rm -r docs; chmod +x README.md; git branch b`,
  );
  const shown = await succeed(project, ["diff"]);
  expect(shown).toContain("@@ -1,1 +1,2 @@\n package main\n+a\t\\x1b[2Jb\n");
  expect(shown).toContain("old mode 100644\nnew mode 100755");
  expect(shown).toContain("# branch b: none →");
  expect(shown).not.toMatch(/mine|TOKEN/);
  expect(await succeed(project, ["diff", "--names", "docs", ".env"])).toBe("changed .env\ndeleted docs/guide.md\n");
  expect(await succeed(project, ["undo", "docs"], 1)).toContain("Give --yes");
  expect(await succeed(project, ["undo", "--yes", "nowhere"], 1)).toContain("has nowhere");
  expect(await succeed(project, ["undo", "--yes", "--to", "99"], 1)).toContain("no checkpoint 99");
  expect(await succeed(project, ["redo", "--yes"], 1)).toContain("no undo to take back");
  const session = new TerminalSession(project, [BINARY, "undo", "docs/guide.md"]);
  await session.type("", "docs/guide.md", "Go ahead?");
  expect(project.exists("docs")).toBe(false);
  await session.type("y\n", "Done.");
  expect([project.read("docs/guide.md"), project.read(".env")]).toEqual(["# Guide\n", "TOKEN=new\n"]);
});

test("what a limit leaves out is said at the launch, and never deleted", async () => {
  const project = await unrestricted({
    setup: `truncate -s 65M large; printf 'modules/\\n.idea/\\n' >>.gitignore; mkdir modules .idea; echo set >.idea/settings
      (cd modules; touch $(seq 600)); echo patched >modules/1; git add -f modules/1`,
  });
  const run = await project.steps("rm -r large .idea; echo x | tee modules/1 >modules/2; truncate -s 66M made");
  expect(run.stderr).toContain("checkpoints leave out large (over 64 MiB)");
  const shown = await succeed(project, ["undo", "--yes"], 1);
  expect(shown).toMatch(/large: +the checkpoint does not have it/);
  expect(shown).toMatch(/made: +no checkpoint has it as it is now/);
  expect(await project.shell("cat .idea/settings modules/[12]; ls made")).toBe("set\npatched\nx\nmade\n");
});

test("of a large ignored folder, undo restores the tracked files and deletes none that it had not seen", async () => {
  const project = await unrestricted({
    setup: `printf 'shrinks/\\ngrows/\\nstays/\\n' >>.gitignore; mkdir shrinks grows stays; echo kept >grows/mine
      touch {shrinks,stays}/{1..600}; echo tracked >stays/1; git add -f stays/1`,
  });
  await project.steps("rm shrinks/??* stays/1 grows/mine; touch grows/{1..600}");
  expect(await succeed(project, ["undo", "--yes"])).toMatch(/shrinks: +checkpoints have it only in part/);
  expect(await project.shell("cat stays/1 grows/mine; ls shrinks | wc -l")).toBe("tracked\nkept\n9\n");
});

test("refs in reftables, with SHA-256", async () => {
  const fresh =
    "rm -rf .git; git init -q --ref-format=reftable --object-format=sha256; git add -A; git commit -qm first";
  const project = await unrestricted({ setup: `${fresh}; ${PERSONS_WORK}`, env: { PATH: await pathWithCurrentGit() } });
  await roundTrip(project, "git reset -q --hard; git branch -qD theirs; git tag -d v1; git switch -qc agent; commit");
});

test("each turn that changed something ends with a checkpoint, which undo can go to in either direction", async () => {
  const project = await unrestricted();
  await project.steps(`
    turn() { echo '{"hook_event_name":"Stop"}' | actplane hook; }
    echo first >README.md; turn; turn; echo second >README.md`);
  expect(await succeed(project, ["undo", "--list"])).toMatch(/\n1 .*launch\n2 .*turn's end\n3 .*run's end\n$/);
  const after = async (...args) => (await succeed(project, [...args, "--yes"])) && project.read("README.md");
  expect([await after("undo"), await after("undo", "--to", "2")]).toEqual(["# Sample\n", "first\n"]);
  expect([await after("redo"), await after("redo")]).toEqual(["# Sample\n", "second\n"]);
});

test("a run whose supervisor was killed can be undone, and another worktree's branch is left", async () => {
  const project = await unrestricted({ setup: "git worktree add -q ../other" });
  const { running, finished } = project.start(["bash", "-c", "rm README.md; echo ready; read"], { stdin: "pipe" });
  await running.waitFor("ready");
  await project.shell("git -C ../other commit -q --allow-empty -m theirs");
  process.kill(-running.child.pid, "SIGKILL");
  running.child.stdin.end();
  await finished;
  expect(await succeed(project, ["undo", "--yes"])).toMatch(/was killed.*branch other: +checked out in another/s);
  expect(await project.shell("cat README.md; git log -1 --format=%s other")).toBe("# Sample\ntheirs\n");
  await project.shell("echo mine >README.md");
  expect(await succeed(project, ["undo", "--yes"], 1)).toMatch(/README.md: +changed since/);
  expect(project.read("README.md")).toBe("mine\n");
});

test("in a linked worktree, the list of stashes comes back", async () => {
  const stash = "for n in 1 2; do echo $n >>README.md; git stash -q; done";
  const project = await unrestricted({
    setup: `mv .git ../main.git; git -C ../main.git config core.bare true; git -C ../main.git worktree add -q ../linked
      mv ../linked/.git .; git worktree repair; ${stash}`,
  });
  const stashes = () => project.shell("git stash list --format=%H");
  for (const script of ["git stash clear", "git stash drop -q 'stash@{1}'", stash]) {
    const before = await stashes();
    await project.steps(script);
    const after = await stashes();
    expect(after).not.toBe(before);
    for (const [command, wanted] of [
      ["undo", before],
      ["redo", after],
      ["undo", before],
    ]) {
      await succeed(project, [command, "--yes"]);
      expect(await stashes()).toBe(wanted);
    }
  }
});

test("a repository's first commit is undone", async () => {
  const project = await unrestricted({ setup: "rm -rf .git; git init -q" });
  await roundTrip(project, "git add src; git commit -qm first");
});

test("the lost history of a submodule, a worktree or a nested repository is named, and fails the undo", async () => {
  const project = await unrestricted({
    setup: `git init -q ../library; git -C ../library commit -q --allow-empty -m one; git clone -q ../library inner
      git -c protocol.file.allow=always submodule add -q "$PWD/../library" libs/one; git worktree add -q ../other`,
  });
  await project.steps("rm -rf inner");
  expect(await succeed(project, ["undo", "--yes"], 1)).toMatch(/inner\/\.git: +the checkpoint does not have it/);
  await project.steps("rm -rf .git");
  expect(await succeed(project, ["undo", "--yes"], 1)).toMatch(
    /\.git\/modules\/libs\/one: .*\.git\/worktrees\/other: /s,
  );
});

test("a file that the run moved out of a large ignored folder is not deleted", async () => {
  const project = await unrestricted({
    setup: `mkdir data; echo /data/ >>.gitignore; for n in $(seq 600); do echo row $n >data/$n; done
      echo outside >$TOP/tmp/linked; sleep 0.1`,
  });
  await project.steps(`mkdir set; mv data/1 set/1; cp -p data/2 set/2; ln $TOP/tmp/linked set/3
    mv README.md set/4; mv docs/guide.md set/5; echo edited >>set/5`);
  expect(await succeed(project, ["undo", "--yes"], 1)).toMatch(/set\/1: +moved here/);
  expect(await project.shell("ls set; cat set/1 README.md")).toBe("1\nrow 1\n# Sample\n");
});

test("redo brings back a file that stood in the way of a path which was undone", async () => {
  const project = await unrestricted();
  await project.steps("rm -r docs src; echo file >docs");
  const after = await stateOf(project);
  await succeed(project, ["undo", "--yes", "docs/guide.md", "src/main.go"]);
  expect(project.exists("docs/guide.md")).toBe(true);
  await succeed(project, ["redo", "--yes"]);
  expect(await stateOf(project)).toBe(after);
});
