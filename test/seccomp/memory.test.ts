import { expect, test } from "bun:test";
import { audit, POLICY, PROGRAM } from "../e2e/load.ts";
import { buildProgram } from "../e2e/native.ts";
import { createProject, readLog } from "../support/project.ts";

const FULL = process.env.LOAD === "full";
const COMMANDS = FULL ? 1000 : 80;

test("what the supervisor retains stays flat when the run is ten times longer", async () => {
  const load = await buildProgram("load", PROGRAM);
  const project = await createProject({ policy: POLICY, setup: "mkdir work", ordinaryUser: false });
  const [COUNT, log] = [`${project.top}/count`, `${project.top}/log`];
  const script = `
    exec 9>src/log
    for commands in ${COMMANDS} ${9 * COMMANDS}; do
      ${load} churn $commands 9>&-
      : >$COUNT; until [ -e $COUNT.done ]; do sleep .02; done; cat $COUNT.done >>../counts; rm $COUNT.done
    done`;
  const flags = ["--quiet", "--engine", "seccomp", "--log", log];
  const command = [process.execPath, `${import.meta.dir}/counted.ts`, "exec", ...flags, "--", "bash", "-ec", script];
  audit({ ...(await project.spawn(command, { env: { COUNT } }).finished), ...readLog(log) });
  const [short, long] = project
    .read("../counts")
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  if (FULL) console.log(`after ${COMMANDS} and ${10 * COMMANDS} commands:`, short, long);

  // One object kept for each command would add 720.
  expect(long.objects - short.objects).toBeLessThan(200);
  expect(long.descriptors - short.descriptors).toBeLessThan(3);
  expect(long.unswept - long.objects).toBeLessThan(25_000);
});
