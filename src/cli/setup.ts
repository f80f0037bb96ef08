import { isatty } from "node:tty";
import { byHand, isWsl, requireKernel, SecurityModuleOff } from "../engine/bpf/availability.ts";
import {
  bootLineHas,
  canEditBootLine,
  kernelHasModule,
  planBootLine,
  planBootLineRemoval,
} from "../engine/bpf/boot-line.ts";
import { planInstall, planRemoval, type SetupStep } from "../engine/bpf/install.ts";
import { EngineUnavailable } from "../engine/engine.ts";
import { Refusal } from "../text/refusal.ts";

interface SetupOptions {
  undo?: boolean;
  user?: string | number;
  yes?: boolean;
  bootLine?: boolean;
}

const REBOOT = "Reboot to turn the bpf module on. `actplane doctor` then proves the engine.";

function chooseUser(name: string | number | undefined): number {
  if (name === undefined) return Number(process.env.SUDO_UID ?? process.getuid?.());
  const { success, stdout } = Bun.spawnSync(["/usr/bin/id", "-u", "--", String(name)]);
  if (!success) throw new Refusal(`there is no user \`${name}\``);
  return Number(stdout.toString());
}

/** Shows the changes, and makes them unless the person declines. */
function carryOut(changes: SetupStep[], confirmed: boolean): boolean {
  console.log("actplane setup will:");
  for (const { description } of changes) console.log(`- ${description}`);
  if (process.geteuid?.() !== 0) {
    throw new Refusal("nothing was changed, as that needs root", "Run `sudo actplane setup`.");
  }
  if (!confirmed && isatty(0) && !confirm("Go ahead?")) return false;
  for (const change of changes) change.apply();
  return true;
}

function undo(confirmed: boolean): number {
  if (process.geteuid?.() !== 0) throw new Refusal("undoing needs root", "Run `sudo actplane setup --undo`.");
  const changes = [...planRemoval(), ...planBootLineRemoval()];
  if (changes.length > 0 && !carryOut(changes, confirmed)) return 1;
  console.log(changes.length > 0 ? "Done. Runs in progress stay governed until they end." : "Nothing is installed.");
  return 0;
}

function findKernelObstacle(): EngineUnavailable | undefined {
  try {
    requireKernel();
    return undefined;
  } catch (error) {
    if (error instanceof EngineUnavailable) return error;
    throw error;
  }
}

/**
 * Offers to turn the module on at the next boot. Returns the step that is then left to the person, if it is more than
 * a reboot. How a machine boots changes only on a yes to this very question, or with `--boot-line`.
 */
function offerBootLine({ bootOption }: SecurityModuleOff, { yes, bootLine }: SetupOptions): string | undefined {
  if (!kernelHasModule())
    return "This kernel was built without it. Boot one with CONFIG_BPF_LSM, as the distributions' have.";
  if (isWsl() || !canEditBootLine()) return byHand(bootOption);
  if (bootLineHas(bootOption)) return undefined;
  const asks = !yes && isatty(0);
  if (asks) console.log("The kernel's bpf security module is off.");
  if ((asks || bootLine) && carryOut([planBootLine(bootOption)], bootLine === true)) return undefined;
  return `Run \`sudo actplane setup --boot-line\` to add \`${bootOption}\` to the kernel command line, and reboot.`;
}

function prepareKernel(obstacle: EngineUnavailable | undefined, options: SetupOptions): string {
  if (!obstacle) return "`actplane doctor` proves the bpf engine.";
  const step = obstacle instanceof SecurityModuleOff ? offerBootLine(obstacle, options) : (obstacle.remedy ?? "");
  return step === undefined ? REBOOT : `The bpf engine will not work yet: ${obstacle.message}.\n  ${step}`;
}

export function setup(options: SetupOptions): number {
  if (options.undo) return undo(options.yes === true);
  if (!Bun.isStandaloneExecutable) throw new Refusal("only the built binary can be installed", "Run `scripts/build`.");
  const uid = chooseUser(options.user);
  const obstacle = findKernelObstacle();
  if (uid === 0 && !obstacle) {
    throw new Refusal("root needs no helper", "Run `sudo actplane setup` as the user, or name one with `--user NAME`.");
  }
  if (uid === 0) console.log("Root needs no helper. To give another user the engine, name one with `--user NAME`.");
  else if (carryOut(planInstall(uid), options.yes === true)) console.log("The root helper is installed.");
  else return 1;
  console.log(prepareKernel(obstacle, options));
  console.log('To govern every agent that you start, add `eval "$(actplane shell-init bash)"` to ~/.bashrc.');
  console.log("Run this again after an upgrade. `sudo actplane setup --undo` takes it all back.");
  return 0;
}
