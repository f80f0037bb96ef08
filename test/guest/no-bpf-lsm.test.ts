import "./only-in-guest.ts";
import { expect, test } from "bun:test";
import { existsSync, readFileSync, rmSync } from "node:fs";
import { Caller } from "../../src/engine/bpf/helper/caller.ts";
import { Run } from "../../src/engine/bpf/helper/run.ts";
import { Slot } from "../../src/engine/bpf/helper/slots.ts";
import { writeFiles } from "../support/fixture.ts";
import { BINARY, mustRun, NOBODY, run } from "../support/process.ts";
import { createProject } from "../support/project.ts";
import { TerminalSession } from "../support/terminal.ts";
import { PINS } from "./direct.ts";

test("with the bpf security module off, the command does not start, and `auto` takes seccomp", async () => {
  const project = await createProject({ policy: 'block write "vendor/**"' });
  const refused = await project.exec(["touch", "ran"]);
  expect([refused.status, project.exists("ran")]).toEqual([125, false]);
  expect(refused.stderr).toMatch(/lsm=[a-z,]+,bpf/);
  const { status, stderr } = await project.actplane(["exec", "--", "touch", "vendor/x"]);
  expect([status, project.exists("vendor/x")]).toEqual([1, false]);
  expect(stderr).toStartWith("actplane: enforcing 1 rule from AGENTS.ap (seccomp engine)");
});

test("hooks that attach and never fire fail the probe", () => {
  const slot = Slot.take(PINS, 0);
  expect(() => new Run(slot, new Caller(process.pid))).toThrow("let a probe through");
  slot.clear();
});

const GRUB_SETTING = "/etc/default/grub.d/zz-actplane.cfg";
const OPTION = `lsm=${readFileSync("/sys/kernel/security/lsm", "utf8")},bpf`;
const OLD_MENU = "linux /vmlinuz console=tty0 quiet\n";
/** Reads its settings as Debian's does. The real one needs a disk to look at. */
const UPDATE_GRUB = `#!/bin/sh -e
[ ! -e /run/grub-fails ] || { echo "no space left on /boot" >&2; exit 1; }
for file in /etc/default/grub /etc/default/grub.d/*.cfg; do [ ! -e $file ] || . $file; done
echo "linux /vmlinuz $GRUB_CMDLINE_LINUX $GRUB_CMDLINE_LINUX_DEFAULT" >/boot/grub/grub.cfg`;

const setup = (...flags) => run([BINARY, "setup", ...flags], { env: { SUDO_UID: String(NOBODY) } });
const menu = () => readFileSync("/boot/grub/grub.cfg", "utf8");

test("setup says what to add by hand without GRUB, and gives the line for .wslconfig on WSL2", async () => {
  rmSync("/boot/grub", { recursive: true, force: true });
  expect((await setup("--boot-line")).stdout).toContain(
    `Add \`${OPTION}\` to the kernel command line in your boot loader`,
  );
  const onWsl = `echo 6.6.87.2-microsoft-standard-WSL2 >/run/release; mount --bind /run/release /proc/sys/kernel/osrelease`;
  const { stdout } = await mustRun(["unshare", "--mount", "sh", "-ec", `${onWsl}; ${BINARY} setup --boot-line`]);
  expect(stdout).toContain(`\`kernelCommandLine = ${OPTION}\` under \`[wsl2]\` in %UserProfile%\\.wslconfig`);
  expect(existsSync(GRUB_SETTING)).toBe(false);
});

test("setup changes the boot line only when told to, and --undo takes that back", async () => {
  writeFiles("/", {
    "usr/sbin/update-grub": UPDATE_GRUB,
    "etc/default/grub": 'GRUB_CMDLINE_LINUX="console=tty0"\n',
    "etc/default/grub.d/50-cloudimg-settings.cfg": 'GRUB_CMDLINE_LINUX_DEFAULT="quiet"\n',
    "boot/grub/grub.cfg": OLD_MENU,
  });
  expect((await setup("--yes")).stdout).toContain("sudo actplane setup --boot-line");
  const project = await createProject();
  const declined = new TerminalSession(project, [BINARY, "setup"]);
  await declined.type("", OPTION, "Go ahead?");
  await declined.type("n\n", "will not work yet");
  expect([menu(), existsSync(GRUB_SETTING)]).toEqual([OLD_MENU, false]);

  writeFiles("/run", { "grub-fails": "" });
  expect(await setup("--boot-line")).toMatchObject({ status: 1, stderr: expect.stringContaining("no space left") });
  expect([menu(), existsSync(GRUB_SETTING)]).toEqual([OLD_MENU, false]);
  rmSync("/run/grub-fails");

  const accepted = new TerminalSession(project, [BINARY, "setup"]);
  await accepted.type("", "Go ahead?");
  await accepted.type("y\n", "Reboot");
  expect((await setup("--boot-line")).stdout).toContain("Reboot");
  expect(menu()).toBe(`linux /vmlinuz console=tty0 quiet ${OPTION}\n`);

  expect((await setup("--undo")).status).toBe(0);
  expect([menu(), existsSync(GRUB_SETTING)]).toEqual([OLD_MENU, false]);
});
