import { expect, test } from "bun:test";
import { createProject } from "../support/project.ts";
import { play, standIns } from "./transcript.ts";

const TESTS_FIRST =
  'rule tests-first: block exec "ship" unless after exec "go" "test" exits 0 since write "*.go" "*.ref"';

const DEFINITIONS = `
  def ship(): run("ship")
  def passes(**environment): run("go", "test", **environment)
  LATE_FAILURE = "import ctypes, os, threading; threading.Timer(0.1, os._exit, [1]).start(); ctypes.CDLL(None).pthread_exit(0)"
  def paused(name, then="", **environment):
      """Starts the tests, and returns once they are running. Calling the result lets them end."""
      fifo = f"{TOP}/{name}"
      os.path.exists(fifo) or os.mkfifo(fifo)
      pid = start("go", "test", DURING=f"read line <{fifo}; {then or ':'}", **environment)
      release = os.open(fifo, os.O_WRONLY)
      return lambda: (os.write(release, b"\\n"), os.close(release), status(pid))`;

test("what makes a pass stale, and what does not", async () => {
  const project = await createProject({
    policy: TESTS_FIRST,
    setup: `${standIns("ship")}; mkdir "$TOP/elsewhere/pkg"`,
  });
  const run = await play(
    project,
    `
    EPERM  ship()
    ok     passes(); ship(); ship()
    ok     read("src/main.go"); append("README.md"); write(f"{TOP}/elsewhere/a.go"); write(".git/a.ref"); ship()
    ok     os.mkdir("notes"); os.makedirs("src", exist_ok=True); ship()
    ENOENT os.unlink("missing.go")
    ok     ship()
    EPERM  write("new.go"); ship()
    EPERM  passes(); os.chmod("new.go", 0o600); ship()
    EPERM  passes(); os.truncate("new.go", 0); ship()
    EPERM  passes(); os.rename("new.go", "new.txt"); ship()
    EPERM  passes(); os.link("new.txt", "new.go"); ship()
    EPERM  passes(); os.symlink("new.txt", "link.go"); ship()
    EPERM  passes(); os.rename(f"{TOP}/elsewhere/pkg", "pkg"); ship()
    # Descriptors and mappings that were opened before the pass.
    EPERM  fd = os.open("new.go", os.O_WRONLY); passes(); os.pwrite(fd, b"y", 0); ship()
    EPERM  fd = os.open("new.go", os.O_WRONLY); passes(); os.writev(fd, [b"z"]); os.close(fd); ship()
    EPERM  fd = os.open("new.go", os.O_WRONLY); passes(); os.ftruncate(fd, 9); ship()
    EPERM  fd = os.open("new.go", os.O_WRONLY); passes(); os.sendfile(fd, os.open("README.md", 0), 0, 4); ship()
    EPERM  fd = os.open("new.go", os.O_WRONLY); passes(); os.copy_file_range(os.open(".env", 0), fd, 4); ship()
    EPERM  fd = os.open("new.go", os.O_WRONLY); passes(); child(lambda: os.write(fd, b"w")); ship()
    EPERM  fd = os.open("draft", os.O_WRONLY | os.O_CREAT); os.rename("draft", "d.go"); passes(); os.write(fd, b"x"); ship()
    EPERM  view = mapped("new.go"); passes(); view[0] = 1; ship()
    EPERM  view = mapped("new.go"); view[0] = 2; passes(); view[0] = 3; view.close(); ship()
    # Output that a shell redirects for the command is the command's own, and what the shell adds is not.
    ok     run("dash", "-c", "DURING=echo go test >log.go; true"); ship()
    EPERM  run("dash", "-c", "{ DURING=echo go test; echo; } >log.go"); ship()
    EPERM  run("dash", "-c", "{ go test; /bin/echo; } >log.go"); ship()
    ok     fd = os.open("new.go", os.O_WRONLY); os.write(fd, b"before"); passes(); ship()
    ok     view = mapped("new.go"); view[0] = 4; view.close(); passes(); ship()
    ok     view = mmap.mmap(os.open("new.go", os.O_RDONLY), 0, access=mmap.ACCESS_COPY); passes(); view[0] = 5; ship()
    `,
    {
      definitions: `${DEFINITIONS}
  def mapped(path):
      with open(path, "r+b") as file: return mmap.mmap(file.fileno(), 0)`,
    },
  );
  expect(run.fired).toEqual(["tests-first"]);
});

test("commands that overlap, fail, or leave children behind", async () => {
  const project = await createProject({
    policy: `${TESTS_FIRST}
      rule frozen: block write "vendor/**"
      rule no-race: block exec "go" "test" "-race"
      rule red-first: block exec "fix" unless after exec "go" "test" exits 3
      rule once: block exec "launch" if after exec "launch"
      rule read-first: block write "README.md" unless after read "docs/guide.md"
      rule named-git: block exec "inspect" unless after exec "go" "vet" since write ".git/HEAD"`,
    setup: standIns("ship", "fix", "launch", "inspect"),
  });
  const run = await play(
    project,
    `
    EPERM  run("go", "test", "-race")
    EPERM  ship()
    EPERM  passes(); status(start("go", "test", STATUS="1")); ship()
    EPERM  run("fix")
    ok     status(start("go", "test", STATUS="3")); run("fix")
    EPERM  passes(); status(start("go", "test", DURING="kill -TERM $$")); ship()
    EPERM  status(start("go", "test", DURING="kill -QUIT $$")); run("fix")
    EPERM  run("go", "test", "--help"); ship()
    ok     passes(DURING="exec true"); ship()
    ok     passes(DURING="sh -c 'echo >own.go; exit 1'; rm own.go"); ship()
    EPERM  append("vendor/lib/lib.go")
    ok     ship()
    # The latest command to finish decides, and it dates from its start.
    ok     slow = paused("a"); status(start("go", "test", STATUS="1")); slow(); ship()
    EPERM  slow = paused("a", STATUS="1"); passes(); slow(); ship()
    EPERM  slow = paused("a"); append("src/main.go"); passes(); slow(); ship()
    EPERM  slow = paused("a"); passes(DURING="echo >other.go"); slow(); ship()
    ok     slow = paused("a", "echo >own.go"); slow(); ship()
    ok     passes(); slow = paused("a"); ship(); slow()
    EPERM  os.mkfifo("go-on"); os.mkfifo("done")
           passes(DURING="(read line <go-on; echo >late.go; echo >done) &")
           write("go-on"); read("done"); ship()
    # The status is the process's own, whichever thread ends it or runs the command.
    EPERM  status(fork(lambda: in_thread(lambda: os.execvpe("go", ["go", "test"], {**os.environ, "STATUS": "1"})))); ship()
    ok     status(fork(lambda: in_thread(lambda: os.execvp("go", ["go", "test"])))); ship()
    EPERM  status(start("go", "test", DURING=f"exec {sys.executable} -IS -c '{LATE_FAILURE}'")); ship()
    ok     signal.signal(signal.SIGCHLD, signal.SIG_IGN)
           try: passes()
           except ChildProcessError: pass
           signal.signal(signal.SIGCHLD, signal.SIG_DFL); ship()
    EPERM  append("src/main.go"); ship()
    # Nobody has waited for the command yet.
    ok     os.waitid(os.P_PID, start("go", "test"), os.WEXITED | os.WNOWAIT); ship()

    ok     run("launch")
    EPERM  run("launch")
    EPERM  os.listdir("docs"); append("docs/guide.md"); append("README.md")
    ok     child(lambda: read("docs/guide.md")); append("README.md")
    ok     run("go", "vet"); append(".git/description"); run("inspect")
    EPERM  write(".git/HEAD", read(".git/HEAD")); run("inspect")
    `,
    { definitions: DEFINITIONS },
  );
  expect(run.fired).toEqual(["frozen", "named-git", "no-race", "once", "read-first", "red-first", "tests-first"]);
});

test("a program that the run made relaxes nothing, however it was made", async () => {
  const project = await createProject({
    policy: `${TESTS_FIRST}
      rule checked: block exec "release" unless after exec "check" exits 0 since exec "release"
      trust exec "tools/**"`,
    files: {
      "tracked/check": "#!/bin/sh\n",
      "scripts/check": "#!/usr/bin/env sh\n",
      "edited/check": "#!/bin/sh\nexit 1\n",
    },
    programs: {
      npm: "#!/bin/sh\nmkdir -p node_modules/.bin; cp /bin/true node_modules/check; ln -s ../check node_modules/.bin/check\n",
    },
    setup: `${standIns("ship", "release")}; mkdir a b c d e f tools old shims; cp /bin/true spare; cp /bin/true spare2; cp /bin/true old/go; cp -r old ../prepared
      git add tracked; git commit --quiet --message scripts; rm tracked/check`,
  });
  const run = await play(
    project,
    `
    EPERM  install("a/go"); run("a/go", "test"); ship()
    EPERM  install("b/go", b"#!/bin/sh\\n"); run("b/go", "test"); ship()
    EPERM  os.symlink("/bin/true", "c/go"); run("c/go", "test"); ship()
    EPERM  os.link("spare", "d/go"); run("d/go", "test"); ship()
    EPERM  os.rename("spare2", "e/go"); run("e/go", "test"); ship()
    EPERM  os.rename("old", "new"); run("new/go", "test"); ship()
    EPERM  os.mkdir("g"); os.symlink(f"{TOP}/prepared", "g/link"); run("g/link/go", "test"); ship()
    EPERM  fd = os.memfd_create("go", 0); os.write(fd, read("/bin/true")); run(f"/proc/self/fd/{fd}", "test"); ship()
    EPERM  os.chmod(f"{TOP}/prepared/go", 0o755); write(f"{TOP}/prepared/go", read("/bin/true"), "r+b"); run(f"{TOP}/prepared/go", "test"); ship()
    EPERM  write("f/go", b"exit 0"); run("sh", "f/go", "test"); ship()
    EPERM  child(lambda: os.execv("/bin/true", ["go", "test"])); ship()
    EPERM  write("empty"); passes(BASH_ENV=f"{ROOT}/empty"); ship()
    EPERM  passes(LD_PRELOAD="libm.so.6"); ship()
    EPERM  passes(LD_AUDIT="missing.so"); ship()
    ok     install("tools/go"); run("tools/go", "test"); ship()
    ok     append("src/main.go"); read(f"{TOP}/bin/go"); passes(); ship()

    EPERM  write("edited/check", b"#!/bin/sh\\n"); run("edited/check"); run("release")
    EPERM  install("shims/sh"); run("scripts/check", PATH=f"{ROOT}/shims"); run("release")
    ok     run("scripts/check"); run("release")
    EPERM  run("release")
    EPERM  run("npm", "run", "install"); run("node_modules/.bin/check"); run("release")
    ok     sh("rm -r node_modules"); run("npm", "install"); run("node_modules/.bin/check"); run("release")
    EPERM  install("node_modules/check"); run("node_modules/.bin/check"); run("release")
    ok     run("git", "checkout", "--quiet", "tracked"); run("tracked/check"); run("release")
    `,
    { definitions: DEFINITIONS },
  );
  expect(run.fired).toEqual(["checked", "tests-first"]);
  expect(run.stderr).toContain("trust exec");
});

test("lineage outlives the ancestor, and reaches neither parents nor siblings", async () => {
  const project = await createProject({
    policy: `
      rule mediated: block write "docs/**" unless lineage-includes exec "reviewer"
      rule no-nesting: block write "src/**" if lineage-includes exec "agent"`,
    setup: "mkfifo go-on done; mkdir fake",
  });
  const run = await play(
    project,
    `
    ok     run("reviewer", "echo a >docs/a; env -i sh -c 'echo b >docs/b'; exec touch docs/c")
    EPERM  run("reviewer", ":"); write("docs/d")
    ok     run("reviewer", "setsid sh -c 'read line <go-on; echo >docs/orphan; echo >done' &"); write("go-on"); read("done")
    ok     install("fake/reviewer", read(f"{TOP}/bin/reviewer")); run("fake/reviewer", "! echo >docs/e")
    ok     install("fake/agent", read(f"{TOP}/bin/agent")); run("fake/agent", "! echo >src/a")
    ok     run("bash", f"{TOP}/bin/agent", "! echo >src/b"); write("src/c")
    `,
  );
  expect(run.fired).toEqual(["mediated", "no-nesting"]);
  expect(await project.shell("echo docs/* src/*")).toBe(
    "docs/a docs/b docs/c docs/guide.md docs/orphan src/c src/main.go\n",
  );
});

test("a finish rule that still fires when the run ends is reported", async () => {
  const project = await createProject({
    policy: `
      rule docs-follow: notify finish if after write "src/**" unless after write "docs/**" since write "src/**"
        because "Update the docs."
      rule readme-follows: block finish if after write "src/**" unless after write "README.md" since write "src/**"`,
  });
  const run = await project.steps("echo >>docs/guide.md; echo >>src/main.go; echo >>README.md");
  expect(run.violations.map(({ rule, op }) => [rule, op])).toEqual([["docs-follow", "finish"]]);
  expect(run.stderr).toContain("Update the docs.");
});
