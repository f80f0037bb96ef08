import { expect, test } from "bun:test";
import { CHECKS, policyFor } from "../../src/cli/doctor/trial.ts";
import { HEADER, USES } from "../../src/compile/layout.ts";
import { layerOf } from "../bpf/tables.ts";
import { ENGINE, IS_ROOT } from "../support/process.ts";
import { createProject } from "../support/project.ts";

/** The trial looks up a name, so it gets a network of its own. */
function inOwnNetwork(project, command) {
  const asRoot = IS_ROOT && !project.ordinaryUser;
  const unshare = `unshare --net ${asRoot ? "" : "--map-current-user --keep-caps"}`;
  const dropCapabilities = asRoot ? "" : "setpriv --inh-caps=-all --ambient-caps=-all";
  return project.spawn(["sh", "-c", `${unshare} sh -ec 'ip link set lo up; exec ${dropCapabilities} ${command}'`])
    .finished;
}

test("the trial's policy needs all that any policy can need of an engine", () => {
  const every = Object.values(USES).reduce((all, bit) => all | bit);
  expect(layerOf(1, policyFor(Object.keys(CHECKS))).words[HEADER.uses] & every).toBe(every);
});

test("doctor tries every kind of rule, also behind a proxy, and auto takes the engine that it names", async () => {
  const project = await createProject({
    policy: 'block write "vendor/**"',
    env: { https_proxy: "http://127.0.0.1:9" },
  });
  const { status, stdout } = await inOwnNetwork(project, "actplane doctor");
  expect(stdout).toMatch(
    new RegExp(`\\n {2}${ENGINE} +works .*files, commands, gates, labels, addresses, host names, added`),
  );
  expect(status).toBe(0);
  const [, chosen] = /will use the (\w+) engine\.\n/.exec(stdout) ?? [];
  const { stderr } = await project.actplane(["exec", "--", "true"]);
  expect(stderr).toBe(`actplane: enforcing 1 rule from AGENTS.ap (${chosen} engine); no known agent found\n`);
});

test("where nothing is enforced, no check of the trial holds", async () => {
  const project = await createProject();
  // Without a server, the lookup fails anyway. There the missing reason is what doctor goes by.
  const checks = Object.keys(CHECKS).filter((check) => check !== "names");
  expect((await project.actplane(["__trial", ...checks])).stdout).toBe("started\n");
});
