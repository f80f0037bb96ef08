import { expect, test } from "bun:test";
import { dirname } from "node:path";
import { SYSTEM_PATH } from "../support/fixture.ts";
import { BINARY, IS_ROOT } from "../support/process.ts";
import { createProject } from "../support/project.ts";
import { compare, PYTHON, scripts, WATCHFUL_POLICY } from "./scripts.ts";

const SHARDS = 6;

const inBash = (script) => (folder) => ["bash", "-ec", `mkdir ${folder}; cd ${folder}; ${script}`];

test("calls have the same results as without actplane", async () => {
  const project = await createProject({ policy: WATCHFUL_POLICY, files: scripts("behaviour.py") });
  const printed = await compare(project, (folder) => [...PYTHON, "behaviour.py", folder]);
  expect(printed).toContain("no writer interrupted");
});

test("a program makes progress under a timer that is faster than the tracer", async () => {
  const source = `
    #include <signal.h>
    #include <sys/time.h>
    #include <time.h>
    static volatile long ticks, work;
    static void tick(int number) { ticks++; }
    int main(void) {
      signal(SIGALRM, tick);
      clock_t start = clock();
      for (int round = 0; round < 1000; round++) raise(SIGALRM);
      // What eight signals take while nothing traces the program.
      struct timeval period = { 0, 1 + (clock() - start) / 125 };
      sigaction(SIGALRM, &(struct sigaction){ .sa_handler = tick }, 0);
      setitimer(ITIMER_REAL, &(struct itimerval){ period, period }, 0);
      while (ticks < 1100 || work < 20000000) work++;
    }`;
  const project = await createProject({ policy: WATCHFUL_POLICY, files: { "t.c": source }, setup: "gcc t.c -o t" });
  expect((await project.exec(["./t"])).status).toBe(0);
});

test("children that end do not disturb the calls of /bin/sh", async () => {
  const project = await createProject({ policy: WATCHFUL_POLICY });
  const script = "true & true & true & true & : >file; sleep 9 & kill $!; true & exec true";
  const run = await project.exec(["bash", "-ec", `for round in {1..60}; do sh -ec '${script}'; done`], {
    flags: ["--quiet"],
  });
  expect([run.status, run.output]).toEqual([0, ""]);
});

test("gdb, strace and nested sandboxes work", async () => {
  const project = await createProject({
    policy: WATCHFUL_POLICY,
    files: { "main.c": "int twice(int n) { return 2 * n; }\nint main(void) { return twice(21) - 42; }\n" },
    setup: "gcc -g main.c -o main",
  });
  const box = "bwrap --unshare-all --ro-bind / / --dev /dev --tmpfs /mnt";
  const printed = await compare(
    project,
    inBash(`
      gdb -q -nx -batch -iex 'set debuginfod enabled off' -ex 'break twice' -ex run -ex 'print n' -ex continue ../main 2>&1 | grep '^\\$1'
      strace -f -e trace=openat,execve sh -c 'cat ../main.c; cat missing' 2>&1 | grep -c 'main.c\\|missing'
      ${box} sh -c 'echo x >/mnt/a; cat /mnt/a /dev/null; touch here || echo read-only; echo $$'
      bwrap --unshare-user --dev-bind / / bwrap --unshare-user --uid 7 --ro-bind / / id -u`),
  );
  expect(printed).toContain("$1 = 21");
});

test("a parallel build, a rebase and npm ci give the same results", async () => {
  const project = await createProject({
    policy: WATCHFUL_POLICY,
    env: {
      PATH: `${dirname(Bun.which("node"))}:${SYSTEM_PATH}`,
      npm_config_offline: "true",
      npm_config_update_notifier: "false",
    },
    files: {
      Makefile:
        "all: $(addsuffix .o,$(shell seq 12))\n\t@ar rcD all.a $^\n%.o:\n\t@echo 'int f$*;' | gcc -xc -c - -o $@\n",
      "tool/package.json": JSON.stringify({
        name: "tool",
        version: "1.0.0",
        bin: "cli.js",
        scripts: { postinstall: "touch built" },
      }),
      "tool/cli.js": '#!/usr/bin/env node\nconsole.log("tool ran");\n',
    },
    setup: "cd tool; npm pack --silent",
  });
  const printed = await compare(
    project,
    inBash(`
      make -s -j6 -f ../Makefile; cksum all.a
      git init -q -b main; for n in 1 2 3; do echo $n >$n; git add $n; git commit -qm $n; done
      git checkout -qb side HEAD~2; for n in 4 5 6; do echo $n >>1; git commit -qam $n; done
      git rebase -q main; git log --format='%s %T'
      echo {} >package.json; npm install --silent --package-lock-only ../tool/tool-1.0.0.tgz; npm ci --silent
      node_modules/.bin/tool; find node_modules -printf '%p %m %l\\n' | sort`),
  );
  expect(printed).toContain("tool ran");
});

test("CPython's tests of the operating system pass", async () => {
  const project = await createProject({ policy: WATCHFUL_POLICY });
  const modules = ["test_os", "test_shutil", "test_posix", "test_subprocess"];
  // Many of them only sleep, so they are dealt out to processes that run side by side.
  const script = `
    regrtest() { /usr/bin/python3 -B -m test "$@" ${modules.join(" ")}; }
    regrtest --list-cases >cases; split --number=r/${SHARDS} cases shard
    for shard in shard*; do regrtest --matchfile "$PWD/$shard" -v >$shard.log & pids+=($!); done
    for pid in "\${pids[@]}"; do wait $pid || { grep -A30 -E '^(FAIL|ERROR):' shard*.log; exit 1; }; done
    wc -l <cases; cat shard*.log | awk '/^Ran [0-9]+ tests? in/ { ran += $2 } END { print ran }'`;
  const run = await project.exec(["bash", "-ec", script], {
    cwd: "../tmp",
    flags: ["--policy", project.path("AGENTS.ap")],
  });
  expect(run.status, run.output).toBe(0);
  const [listed, ran] = run.stdout.split("\n").map(Number);
  expect([listed > 800, ran], run.stdout).toEqual([true, listed]);
  expect(run.violations).toEqual([]);
});

test("a process that gives up root does not get it back through the supervisor", async () => {
  const project = await createProject({ policy: WATCHFUL_POLICY, ordinaryUser: false });
  // Without root, a user namespace has the capabilities to give up, though only one id.
  const [wrapper, drop] = IS_ROOT
    ? [[], "setpriv --reuid=65534 --regid=65534 --clear-groups"]
    : [["unshare", "-r"], "setpriv --bounding-set=-all --inh-caps=-all"];
  const script = `
    cd $TMPDIR; chmod 777 .; echo private >private; chmod 0 private; cat private
    ${drop} sh -c 'cat private || echo refused; touch made; test "$(stat -c %u made)" = "$(id -u)" && echo own; head -c5 /proc/self/status'
    ${IS_ROOT ? `/usr/bin/python3 -c 'import os; os.seteuid(65534); os.fork() or os.execlp("cat", "cat", "private"); os.wait()'` : ""}`;
  const run = await project.spawn([...wrapper, BINARY, "exec", "--engine", "seccomp", "--", "sh", "-ec", script])
    .finished;
  expect(run.stdout, run.stderr).toBe("private\nrefused\nown\nName:");
});
