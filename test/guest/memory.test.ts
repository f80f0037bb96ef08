import "./only-in-guest.ts";
import { expect, test } from "bun:test";
import { audit, POLICY, PROGRAM } from "../e2e/load.ts";
import { buildProgram } from "../e2e/native.ts";
import { createProject, readLog } from "../support/project.ts";

const COMMANDS = process.env.LOAD === "full" ? 5000 : 220;

test("what the launcher and the root helper retain stays flat when the run is twice as long", async () => {
  const load = await buildProgram("load", PROGRAM);
  const project = await createProject({ policy: POLICY, setup: "mkdir work ../counts" });
  const [COUNT, log] = [`${project.top}/counts`, `${project.top}/log`];
  // Each churn has a denial, and the last one wakes the helper.
  const script = `
    for commands in ${COMMANDS} ${COMMANDS}; do
      ${load} churn $commands
      for name in helper launcher; do
        : >$COUNT/$name; ${load} churn 1
        until [ -e $COUNT/$name.done ]; do sleep .1; done
        cat $COUNT/$name.done >>../$name; rm $COUNT/$name.done
      done
    done`;
  const flags = ["--quiet", "--engine", "bpf", "--log", log];
  const command = [process.execPath, `${import.meta.dir}/counted.ts`, "exec", ...flags, "--", "bash", "-ec", script];
  audit({ ...(await project.spawn(command, { env: { COUNT } }).finished), ...readLog(log) });

  for (const name of ["helper", "launcher"]) {
    // Each process lets go of several hundred objects within the first 220 commands. An earlier count would hide a leak.
    const [short, long] = Bun.JSONL.parse(project.read(`../${name}`));
    const figures = `${name}: ${project.read(`../${name}`)}`;
    // One object kept for each command would add twice this many.
    expect(long.objects - short.objects, figures).toBeLessThan(COMMANDS / 2);
    expect(long.descriptors - short.descriptors, figures).toBeLessThan(3);
  }
});
