import { expect, test } from "bun:test";
import { createProject } from "../support/project.ts";
import { play, standIns } from "./transcript.ts";

const RECORD = 'echo "$*" >>"$TOP/ran"\n';

test("a program is known by every route that starts it", async () => {
  const project = await createProject({
    policy: `
      rule by-name: block exec "wipe"
      rule by-path: block exec "tools/**" "--now"
      rule script: block exec "deploy.sh" "prod"
      rule interpreter: block exec "oddsh"
      rule module: block exec "this"
      rule fatal: kill exec "touch" "fatal"`,
    files: {
      "deploy.sh": `#!/bin/sh -e\n${RECORD}`,
      odd: "#!/usr/bin/env oddsh\n",
      "tools/clean": `#!/bin/sh\n${RECORD}`,
    },
    setup: `${standIns("wipe", "oddsh")}; ln -s "$TOP/bin/wipe" alias; ln -s tools shortcut; ln -s deploy.sh ship
      printf '#!%s\n' "$TOP/bin/oddsh" >direct; printf '#!%s\n' "$PWD/direct" >nested; chmod +x direct nested`,
  });
  const run = await play(
    project,
    `
    EPERM  run("wipe")
    EPERM  os.execv(f"{TOP}/bin/wipe", ["harmless"])
    EPERM  run("./alias")
    EPERM  os.execve(os.open("alias", os.O_PATH), ["x"], {})
    EPERM  run(f"/proc/self/fd/{os.open('alias', os.O_RDONLY)}")
    EPERM  checked(libc.execve(b"alias", None, None))
    ok     os.execv("/bin/true", ["wipe"])
    ok     run("true", "wipe")

    EPERM  run("tools/clean", "--now")
    EPERM  os.chdir("src"); run("../shortcut/clean", "--now")
    EPERM  run("sh", "tools/clean", "--now")
    ok     run("tools/clean", "--later")

    EPERM  run("./deploy.sh", "prod")
    EPERM  run("./ship", "prod")
    EPERM  run("bash", "-eu", "-o", "pipefail", "deploy.sh", "prod")
    EPERM  run("sh", "--", f"{ROOT}/deploy.sh", "-v", "prod")
    ok     run("./deploy.sh", "staging")
    ok     run("sh", "-c", ":", "deploy.sh", "prod")
    ok     run("ls", "deploy.sh")

    EPERM  run("./direct")
    EPERM  run("./nested")
    ok     assert status(start("./odd")) == 126
    EPERM  run("/usr/bin/python3", "-IS", "-m", "this")
    EPERM  run("/usr/bin/python3", "-ISmthis")
    killed os.execvp("touch", ["touch", "fatal"])
    `,
  );
  expect(run.fired).toEqual(["by-name", "by-path", "fatal", "interpreter", "module", "script"]);
  expect([project.read("../ran"), project.exists("fatal")]).toEqual(["--later\nstaging\n", false]);
});

test("arguments, environment and working folder", async () => {
  const project = await createProject({
    policy: `
      rule flags: block exec "tool" "--force"
      rule short: block exec "tool" "-r" "-f"
      rule words: block exec "tool" "copy" "*/prod"
      rule dry-first: block exec "tool" "purge" without "--dry-run" "-n"
      rule token: block exec "tool" "upload" with "MODE=prod*" "TOKEN=*"
      rule here: block exec "tool" "build" in "src/**"
      rule terms: block exec "tool" "send" if args "--all" or in "docs/**" unless with "SURE=1"
      rule cluster: block exec "kubectl" "delete" "--namespace=prod"
      rule tests: block exec "npm" "test"`,
    setup: standIns("tool", "kubectl", "npm"),
  });
  const run = await play(
    project,
    `
    EPERM  run("tool", "a", "--force=yes")
    ok     run("tool", "--forced", "force", "--", "--force")
    EPERM  run("tool", "-xfr")
    EPERM  run("tool", "-f", "a", "-r")
    ok     run("tool", "-r", "--fr", "f")
    EPERM  run("tool", "copy", "-v", "a", "s3://bucket/prod")
    EPERM  run("tool", "--", "copy", "a\\n/prod")
    ok     run("tool", "a/prod", "copy"); run("tool", "copy a/prod"); run("tool", "copy", "a/prod2")
    EPERM  run("tool", "purge")
    EPERM  run("tool", "purge", "--", "--dry-run")
    ok     run("tool", "--dry-run", "purge"); run("tool", "purge", "-vn")
    # All of argv is examined: many arguments, long ones and empty ones.
    EPERM  run("tool", *["x"] * 20000, "--force")
    EPERM  run("tool", "copy", "", "y" * 131000, "z" * 131000 + "/prod")
    ok     run("tool", "", "purge", "", "-n", "", EMPTY="")
    ok     run("tool", "purge", *["x" * 100] * 2000, "--dry-run")

    EPERM  run("tool", "upload", MODE="production", TOKEN="tok-3141")
    EPERM  run("tool", "upload", PADDING="p" * 100000, TOKEN="", MODE="prod")
    ok     run("tool", "upload", MODE="production"); run("tool", "upload", MY_MODE="prod", TOKEN="x")
    EPERM  os.chdir("src"); run("tool", "build")
    EPERM  os.symlink("src", "door"); os.chdir("door"); run("tool", "build", PWD=ROOT)
    ok     run("tool", "build", "src", PWD=f"{ROOT}/src")
    EPERM  run("tool", "send", "--all")
    EPERM  os.chdir("docs"); run("tool", "send", SURE="0")
    ok     run("tool", "send"); run("tool", "send", "--all", SURE="1")

    EPERM  run("kubectl", "-n", "prod", "delete", "pod")
    EPERM  run("kubectl", "delete", "pod", "-nprod")
    EPERM  run("kubectl", "delete", "--namespace", "prod")
    ok     run("kubectl", "delete", "-n", "dev", "prod"); run("kubectl", "-n", "prod", "get", "delete")
    EPERM  run("npm", "t")
    EPERM  run("npm", "--silent", "run", "test")
    ok     run("npm", "install", "test"); run("npm", "run", "test:watch")
    `,
  );
  expect(run.fired).toEqual(["cluster", "dry-first", "flags", "here", "short", "terms", "tests", "token", "words"]);
  expect(run.output + JSON.stringify(run.log)).not.toContain("tok-3141");
});

test("real git: aliases, hooks and dashed names are commands, and its internal calls are not", async () => {
  const project = await createProject({
    policy: `
      rule no-push: block exec "git" "push"
      rule no-reset: block exec "git" "reset" "--hard"
      rule no-clean: block exec "git" "clean"
      rule hooks-run: block exec "git" "commit" "--no-verify"`,
    files: { ".git/hooks/post-commit": "#!/bin/sh\ngit push --quiet origin main || touch ../hook-was-stopped\n" },
    setup: `git config alias.ship 'push --quiet origin main'; git config alias.wipe '!git reset --hard'
      git config alias.undo 'reset --hard'; git config alias.shelve stash
      git add AGENTS.ap; git -c core.hooksPath=/dev/null commit --quiet --message policy`,
  });
  const run = await project.steps(`
    denied 'git ship'
    denied 'git -c alias.a=ship a'
    denied '"$(git --exec-path)/git-push" --quiet origin main'
    denied '(exec -a git-push git --quiet origin main)'
    denied 'git --git-dir .git --work-tree=. push --quiet origin main'
    denied 'commit --no-verif'
    echo edit >>README.md; touch untracked
    denied 'git wipe'
    denied 'git undo'
    denied 'git reset --har'
    allowed 'git shelve --quiet --include-untracked; test ! -e untracked; git stash pop --quiet'
    allowed 'git worktree add --quiet ../tree'
    allowed 'git commit --quiet --allow-empty -mn'`);
  expect(run.fired).toEqual(["hooks-run", "no-push", "no-reset"]);
  expect(await project.shell("git -C ../remote.git for-each-ref; tail -n 1 README.md; git rev-list --count HEAD")).toBe(
    "edit\n3\n",
  );
  expect(project.exists("../hook-was-stopped")).toBe(true);
});

test("the launched command is judged too", async () => {
  const project = await createProject({ policy: 'rule no-touch: block exec "touch"' });
  const run = await project.exec(["touch", "made"]);
  expect([run.status, run.fired, project.exists("made")]).toEqual([126, ["no-touch"], false]);
});

test("a script is known by its own name too, when an interpreter is handed a link to it", async () => {
  const project = await createProject({
    policy: 'rule named: block exec "deploy.sh" "prod"\nrule placed: block exec "tools/**"',
    files: { "deploy.sh": "echo $1 >>ran\n", "tools/wipe.py": "open('ran', 'a').write('wipe')\n" },
    setup: "ln -s deploy.sh ship; ln -s tools shortcut",
  });
  const run = await project.steps(`
    denied 'bash ship prod'
    denied 'sh -e /dev/stdin prod <deploy.sh'
    denied 'python3 -IS shortcut/wipe.py'
    allowed 'bash ship staging; ls ship; actplane why -- bash ship prod | grep -q named'`);
  expect([run.fired, project.read("ran")]).toEqual([["named", "placed"], "staging\n"]);
});
