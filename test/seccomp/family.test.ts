import { expect, test } from "bun:test";
import { BINARY } from "../support/process.ts";
import { createProject } from "../support/project.ts";
import { PYTHON, scripts } from "./scripts.ts";

const POLICY = `
  source SECRET = file "vault.key"
  rule kept: block write file "kept/**" if SECRET`;
const FILES = { "vault.key": "key\n", "kept/file": "" };

test("a process has the state that it was forked in, however it was started", async () => {
  const project = await createProject({
    policy: POLICY,
    files: { ...FILES, ...scripts("family.py") },
    setup: "mkfifo ask done",
  });
  // In a pid namespace of the test's own, the next pid can be chosen.
  const chooser = 'while read -r last <ask; do echo $last >/proc/sys/kernel/ns_last_pid; : >done; done & "$@"';
  const launch = [
    "unshare",
    "-rpf",
    "--mount-proc",
    "sh",
    "-c",
    chooser,
    "sh",
    BINARY,
    "exec",
    "--engine",
    "seccomp",
    "--",
  ];
  const { stdout, stderr } = await project.spawn([...launch, ...PYTHON, "family.py"]).finished;

  expect(stdout.trim().split("\n"), stderr).toEqual([
    "orphan of a labelled process: EPERM",
    "orphan forked before the label: allowed",
    "thread of a labelled process: EPERM",
    "forked by a thread: EPERM",
    "CLONE_PARENT: EPERM",
    "vfork: EPERM",
    "exec from a thread: EPERM",
    "clean process with a labelled one's pid: allowed",
    "labelled process with a clean one's pid: EPERM",
    "after them all: allowed",
  ]);
});

test("a label goes down every pipeline, and never into the shell that sets it up", async () => {
  const project = await createProject({ policy: POLICY, files: FILES });
  const script = `
    for round in $(seq 60); do
      cat vault.key | cat | { read -r line; (: >kept/file) 2>&- && echo "leaked in round $round"; }
      : >kept/file
    done`;
  for (const shell of ["sh", "bash"]) {
    const { stdout, status, stderr } = await project.exec([shell, "-c", `${script}; echo done`]);
    expect([stdout, status], stderr).toEqual(["done\n", 0]);
  }
});

test("a process that sleeps through thousands of others keeps its state", async () => {
  const project = await createProject({ policy: POLICY, files: FILES });
  await project.steps(`
    (read -r line <vault.key; (kill -STOP $BASHPID; ! : >kept/file) & wait $!) &
    for round in $(seq 1500); do /bin/true; done
    until [[ $(ps -o stat= --ppid $!) == T* ]]; do sleep 0.1; done
    kill -CONT 0
    wait $!
    allowed ': >kept/file'`);
});
