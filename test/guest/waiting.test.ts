import "./only-in-guest.ts";
import { expect, test } from "bun:test";
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { createProject } from "../support/project.ts";
import { DirectRun } from "./direct.ts";

/** Longer than a hook ever polls before it restarts its call. Only the test's strength depends on it. */
const SLOW_MS = 2500;

/** Each makes or removes a name in `files`, in a process of its own. */
const OPERATIONS = {
  create: "os.open('create', os.O_CREAT | os.O_EXCL | os.O_WRONLY)",
  mkdir: "os.mkdir('mkdir')",
  rename: "os.rename('old', 'rename')",
  unlink: "os.unlink('doomed')",
  handled: "signal.signal(signal.SIGCONT, lambda *_: None); os.symlink('x', 'handled')",
  blocked: "signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals()); os.link('kept', 'blocked')",
  exec: "os.execv('./mkdir-link', ['mkdir', 'exec'])",
  denied: "os.mkdir('frozen')",
  killed: "os.mkdir('killed')",
};

const PRELUDE = `
import signal
def start(code):
    if pid := os.fork(): return pid
    try: exec(code)
    except OSError as error: os._exit(error.errno if error.errno < 256 else 255)
    os._exit(0)
def status(name): return os.waitstatus_to_exitcode(os.waitpid(pids[name], os.WUNTRACED)[1])
os.chdir('files'); os.symlink('/bin/mkdir', 'mkdir-link')
for name in 'old', 'doomed', 'kept': open(name, 'w').close()`;

test("a slow supervisor delays operations without failing them, holding their folder or outlasting a kill", async () => {
  using direct = await DirectRun.start('rule frozen: block write file "files/frozen"', { puppet: "python" });
  const does = async (code) => expect(await direct.does(`exec(${JSON.stringify(code)})`)).toBe(0);
  const files = () => readdirSync(`${direct.root}/files`).sort();
  await does(PRELUDE);
  const before = files();
  Atomics.add(direct.run.state.counter("paused"), 0, 1);
  await does(`pids = {name: start(code) for name, code in ${JSON.stringify(OPERATIONS)}.items()}`);
  await Bun.sleep(SLOW_MS);
  expect(files()).toEqual(before);
  mkdirSync(`${direct.root}/files/outsider`);
  await does("os.kill(pids['killed'], signal.SIGTERM); assert status('killed') == -signal.SIGTERM; del pids['killed']");

  direct.run.resume();
  await does(
    "failed = {name: code for name in pids if (code := status(name))}; assert failed == {'denied': 1}, failed",
  );
  expect(files().join(" ")).toBe("blocked create exec handled kept mkdir mkdir-link outsider rename");
  expect(direct.events.map(([, report]) => report.kind)).toEqual(["rules"]);
});

test("a new worktree waits for a stopped launcher, and nothing waits for a dead one", async () => {
  const project = await createProject({ policy: 'rule vendored: block write file "vendor/**"' });
  const script = `
    echo ready; read -r <"$TOP/go"; git worktree add -q "$TOP/$1"; echo added
    (: >"$TOP/$1/src/new") 2>/dev/null; echo "new $?"; (: >"$TOP/$1/vendor/new") 2>/dev/null; echo "vendored $?"`;
  await project.shell('mkfifo "$TOP/go"');
  const addWhileStopped = async (name) => {
    const { running, finished } = project.start(["bash", "-c", script, "bash", name]);
    const { pid } = running.child;
    await running.waitFor("ready");
    process.kill(pid, "SIGSTOP");
    writeFileSync(`${project.top}/go`, "\n");
    await running.waitFor("added");
    return { pid, finished };
  };
  const slow = await addWhileStopped("slow");
  await Bun.sleep(SLOW_MS);
  process.kill(slow.pid, "SIGCONT");
  expect((await slow.finished).stdout).toEndWith("new 0\nvendored 1\n");

  const dead = await addWhileStopped("dead");
  const children = readFileSync(`/proc/${dead.pid}/task/${dead.pid}/children`, "utf8").trim().split(" ");
  const helper = children.find((pid) => readFileSync(`/proc/${pid}/cmdline`, "utf8").includes("engine-helper"));
  for (const pid of [Number(helper), dead.pid]) process.kill(pid, "SIGKILL");
  await dead.finished;
  expect(project.exists("../dead/vendor/new")).toBe(false);
  // The next run clears what this one left.
  await project.exec(["true"]);
});
