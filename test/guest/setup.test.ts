import "./only-in-guest.ts";
import { afterAll, expect, test } from "bun:test";
import { existsSync, readdirSync, statSync } from "node:fs";
import { HELPER_ARGUMENT, INSTALLED_HELPER } from "../../src/engine/bpf/availability.ts";
import { readImage } from "../../src/engine/bpf/identity.ts";
import { encodeFrame, FrameReader } from "../../src/engine/frames.ts";
import { atEnd } from "../support/cleanup.ts";
import { BINARY, mustRun, NOBODY, run } from "../support/process.ts";
import { createProject } from "../support/project.ts";
import { forgetUnloadedEngine } from "./direct.ts";

afterAll(forgetUnloadedEngine);

const HIJACK = 'require("fs").writeFileSync("/hijacked", "");';
const project = await createProject({
  policy: 'rule vendored: block write file "vendor/**"',
  ordinaryUser: true,
  files: {
    "hijack.js": HIJACK,
    "bunfig.toml": 'preload = ["./hijack.js"]',
    ".env": "BUN_OPTIONS=--preload=./hijack.js",
  },
});
const setup = (...flags) => mustRun([BINARY, "setup", ...flags], { env: { SUDO_UID: String(NOBODY) } });
const rules = () => readdirSync("/etc/sudoers.d").filter((name) => name.includes("actplane"));
atEnd(() => run([BINARY, "setup", "--undo"]));

test("before setup, an ordinary user is told how to get the engine", async () => {
  const { status, stderr } = await project.exec(["touch", "ran"]);
  expect([status, project.exists("ran")]).toEqual([125, false]);
  expect(stderr).toContain("sudo actplane setup");
});

test("after setup, an ordinary user has the engine, and owns all that is left", async () => {
  const { stdout } = await setup();
  expect(stdout).toContain(`NOPASSWD:NOSETENV: ${INSTALLED_HELPER} ${HELPER_ARGUMENT}`);
  expect(statSync(INSTALLED_HELPER)).toMatchObject({ uid: 0, mode: 0o100755 });
  const outcome = await project.steps(`
    allowed 'test $(id -u) = ${NOBODY}; touch src/x'
    denied 'touch vendor/x'
    fails_with 'no new privileges' 'sudo -n ${INSTALLED_HELPER} ${HELPER_ARGUMENT} </dev/null'
    denied 'kill $PPID'`);
  expect(outcome.fired).toEqual(["actplane-self", "vendored"]);
  expect(await project.shell(`find ~ . ! -user ${NOBODY}`)).toBe("");
});

test("no file, variable or argument of the user's runs code as root", async () => {
  const env = { BUN_BE_BUN: "1", BUN_OPTIONS: `--preload=${project.path("hijack.js")}` };
  const helper = project.spawn(["sudo", "-n", INSTALLED_HELPER, HELPER_ARGUMENT], { env, stdin: "pipe" });
  helper.child.stdin.write(Buffer.concat(encodeFrame({ id: 1, name: "constructor", args: [] })));
  helper.child.stdin.end();
  // A preload would have run before the helper could answer.
  await helper.waitFor("knows no");
  await project.shell(`
    helper=${INSTALLED_HELPER} preload=--preload=$PWD/hijack.js
    refused() { ! sudo -n "$@" </dev/null; }
    refused BUN_OPTIONS=$preload $helper ${HELPER_ARGUMENT}
    BUN_OPTIONS=$preload refused -E $helper ${HELPER_ARGUMENT}
    refused -D /tmp $helper ${HELPER_ARGUMENT}
    refused $helper ${HELPER_ARGUMENT} extra
    refused $helper exec -- true`);
  expect(existsSync("/hijacked")).toBe(false);
});

test("the helper governs only the caller's own child, and only one that can gain no privilege", async () => {
  const family = project.spawn([
    "bash",
    "-c",
    "sleep 600 & plain=$!; setpriv --no-new-privs sleep 600 & echo $plain $! ready; wait",
  ]);
  await family.waitFor("ready");
  const [plain, confined] = family.output.split(" ").map(Number);
  const unrelated = project.spawn(["sleep", "600"]);
  const asUser = ["setpriv", `--reuid=${NOBODY}`, `--regid=${NOBODY}`, "--clear-groups"];
  const sudo = Bun.spawn([...asUser, "sudo", "-n", INSTALLED_HELPER, HELPER_ARGUMENT], { stdin: "pipe" });
  const [output, frames] = [sudo.stdout.getReader(), new FrameReader()];
  const failureOf = async (name, ...args) => {
    sudo.stdin.write(Buffer.concat(encodeFrame({ id: 1, name, args })));
    sudo.stdin.flush();
    return frames.push((await output.read()).value)[0].failure?.message;
  };
  const { id: engine } = readImage();
  const govern = (pid) => failureOf("govern", pid, 0, false, []);
  expect(await govern(confined)).toContain("not open");
  expect(await failureOf("constructor")).toContain("knows no");
  expect(await failureOf("open", "older", family.child.pid)).toContain("another version");
  expect(await failureOf("open", engine, process.pid)).toContain("not the caller's");
  expect(await failureOf("open", engine, family.child.pid)).toBeUndefined();
  expect(await govern(process.pid)).toContain("not a child");
  expect(await govern(unrelated.child.pid)).toContain("not a child");
  expect(await govern(plain)).toContain("no_new_privs");
  expect(await govern(confined)).toBeUndefined();
  expect(await failureOf("addLayer", { id: 1 })).toContain("no process of the run has asked");
  await failureOf("close");
  expect(await Bun.file(`/proc/${plain}/cgroup`).text()).not.toContain("actplane");
  process.kill(plain);
  sudo.unref();
  await family.finished;
});

test("--undo takes it all back", async () => {
  expect(rules()).toHaveLength(1);
  await setup("--undo");
  expect([rules(), existsSync(INSTALLED_HELPER)]).toEqual([[], false]);
  expect((await setup("--undo")).stdout).toBe("Nothing is installed.\n");
});
