import "./only-in-guest.ts";
import { expect, test } from "bun:test";
import { readdirSync } from "node:fs";
import { HELPER_ARGUMENT } from "../../src/engine/bpf/availability.ts";
import { readChildren, readStrings } from "../../src/system/proc.ts";
import { ended } from "../support/process.ts";
import { createProject } from "../support/project.ts";
import { PINS } from "./direct.ts";

const MOMENTS = process.env.LOAD === "full" ? 100 : 24;
const POLICY = 'rule vendored: block write file "vendor/**"';
/** The subshell is no child of the launcher's, so only the cgroup's end stops it. */
const PERSIST = `(
  while sleep 0.05; do
    [ -e ../unsupervised ] && said="tried unsupervised" || said=started
    : >vendor/x
    echo $said
  done 2>/dev/null
) & wait`;

const helpersOf = (launcher) =>
  readChildren(launcher).filter((pid) => readStrings(pid, "cmdline")?.[1] === HELPER_ARGUMENT);
const cgroups = () => readdirSync("/sys/fs/cgroup").filter((name) => name.startsWith("actplane"));

function kill(...pids) {
  for (const pid of pids) Bun.spawnSync(["kill", "-KILL", String(pid)]);
}

async function settled() {
  while (PINS.list("runs").length > 0) await Bun.sleep(50);
}

test("the death of either supervisor ends the run, and that of both lifts nothing", async () => {
  const project = await createProject({ policy: POLICY });
  const start = async () => {
    const { running, finished } = project.start(["bash", "-c", PERSIST]);
    await running.waitFor("started");
    return { running, launcher: running.child.pid, helper: helpersOf(running.child.pid)[0], finished };
  };
  // Each `finished` waits until no process of the run holds the output open.
  const first = await start();
  kill(first.launcher);
  await first.finished;

  const second = await start();
  kill(second.helper);
  expect(await second.finished).toMatchObject({
    status: 125,
    stderr: expect.stringContaining("root helper has ended"),
  });
  await settled();

  const third = await start();
  process.kill(third.launcher, "SIGSTOP");
  kill(third.helper, third.launcher);
  await Promise.all([ended(third.helper), ended(third.launcher)]);
  project.write({ "../unsupervised": "" });
  await third.running.waitFor("tried unsupervised");
  expect((await project.steps("denied ': >vendor/x'")).fired).toEqual(["vendored"]);
  await third.finished;
  await settled();
  expect([project.exists("vendor/x"), cgroups()]).toEqual([false, []]);
});

test("SIGKILL at any moment, start-up included, lifts nothing and leaves nothing", async () => {
  const project = await createProject({ policy: POLICY });
  const script = "(: >vendor/x; : >vendor/x) 2>/dev/null & wait";
  // The first launch may have to load the engine, and then most moments would lie after the end of the others.
  await project.exec(["true"]);
  const startedMs = performance.now();
  await project.exec(["bash", "-c", script]);
  const wholeMs = performance.now() - startedMs;
  for (let moment = 0; moment < MOMENTS; moment++) {
    const { child } = project.start(["bash", "-c", script]).running;
    await Promise.race([Bun.sleep((wholeMs * moment) / MOMENTS), child.exited]);
    const helpers = helpersOf(child.pid);
    kill(...[[child.pid], helpers, [...helpers, child.pid]][moment % 3]);
    await child.exited;
  }
  expect((await project.steps("denied ': >vendor/x'")).fired).toEqual(["vendored"]);
  await settled();
  expect([project.exists("vendor/x"), cgroups()]).toEqual([false, []]);
}, 1_200_000);
