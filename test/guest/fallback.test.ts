import "./only-in-guest.ts";
import { afterAll, expect, test } from "bun:test";
import { INSTALLED_HELPER } from "../../src/engine/bpf/availability.ts";
import { atEnd } from "../support/cleanup.ts";
import { BINARY, mustRun, NOBODY, run } from "../support/process.ts";
import { createProject } from "../support/project.ts";
import { forgetUnloadedEngine } from "./direct.ts";

afterAll(forgetUnloadedEngine);

const LAUNCH_LINE = "actplane: enforcing 1 rule from AGENTS.ap (seccomp engine); no known agent found";
const DAEMON = 1;
const setup = (uid) => mustRun([BINARY, "setup"], { env: { SUDO_UID: String(uid) } });

test("auto says in one line that bpf failed, but only where it was set up for this user", async () => {
  atEnd(() => run([BINARY, "setup", "--undo"]));
  const project = await createProject({ policy: 'block write "vendor/**"', ordinaryUser: true });
  const said = async () => (await project.actplane(["exec", "--", "true"])).stderr.trimEnd().split("\n");
  expect(await said()).toEqual([LAUNCH_LINE]);
  await setup(DAEMON);
  expect(await said()).toEqual([LAUNCH_LINE]);

  await setup(NOBODY);
  await mustRun(["install", "/bin/false", INSTALLED_HELPER]);
  expect(await said()).toEqual([
    expect.stringMatching(/^actplane: the bpf engine is set up but failed, so this run uses seccomp: the root helper/),
    LAUNCH_LINE,
  ]);
  await mustRun([BINARY, "setup", "--undo"]);
});
