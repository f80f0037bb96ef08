/** Turns the kernel's bpf security module on at the next boot, where GRUB is set up as on Debian and Ubuntu. */

import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { hasSystemTool, publish, runSystemTool, type SetupStep } from "./install.ts";

/** update-grub reads this folder in order, and cloud images overwrite the options in files that sort earlier. */
export const GRUB_SETTING = "/etc/default/grub.d/zz-actplane.cfg";
const GRUB_MENU = "/boot/grub/grub.cfg";

/** The kernel takes the last `lsm=`, and this variable comes last. Recovery entries leave it out, so they stay as they are. */
const settingText = (option: string): string =>
  "# Turns on the bpf security module. `sudo actplane setup --undo` removes this file.\n" +
  `GRUB_CMDLINE_LINUX_DEFAULT="$GRUB_CMDLINE_LINUX_DEFAULT ${option}"\n`;

const readSetting = (): string | undefined =>
  existsSync(GRUB_SETTING) ? readFileSync(GRUB_SETTING, "utf8") : undefined;

function writeSetting(text: string | undefined): void {
  if (text === undefined) rmSync(GRUB_SETTING, { force: true });
  else publish(GRUB_SETTING, 0o644, (staged) => writeFileSync(staged, text));
}

/** update-grub replaces the menu only if it succeeds, so after a failure the old setting puts everything back. */
function changeSetting(text: string | undefined, checkMenu = (): void => {}): void {
  const before = readSetting();
  mkdirSync(dirname(GRUB_SETTING), { recursive: true, mode: 0o755 });
  try {
    writeSetting(text);
    runSystemTool(["update-grub"], "update-grub failed, so the boot line is as it was");
    checkMenu();
  } catch (error) {
    writeSetting(before);
    throw error;
  }
}

export const canEditBootLine = (): boolean => hasSystemTool("update-grub") && existsSync(GRUB_MENU);

/** Whether setup has added the option already, so that only a reboot is missing. */
export const bootLineHas = (option: string): boolean => readSetting() === settingText(option);

/** A kernel that was built without the module accepts its name on the boot line, and ignores it. */
export const kernelHasModule = (): boolean => readFileSync("/sys/kernel/btf/vmlinux").includes("\0bpf_lsm_file_open\0");

export function planBootLine(option: string): SetupStep {
  const checkMenu = (): void => {
    if (readFileSync(GRUB_MENU, "utf8").includes(option)) return;
    throw new Error(
      `update-grub did not take up ${GRUB_SETTING}; add \`${option}\` to the kernel command line by hand`,
    );
  };
  return {
    description: `add \`${option}\` to the kernel command line: write ${GRUB_SETTING}, and run update-grub`,
    apply: () => changeSetting(settingText(option), checkMenu),
  };
}

export function planBootLineRemoval(): SetupStep[] {
  if (!existsSync(GRUB_SETTING)) return [];
  const description = `take the bpf module off the kernel command line: remove ${GRUB_SETTING}`;
  if (!canEditBootLine()) return [{ description, apply: () => writeSetting(undefined) }];
  return [{ description: `${description}, and run update-grub`, apply: () => changeSetting(undefined) }];
}
