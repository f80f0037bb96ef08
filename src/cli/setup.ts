import { isatty } from "node:tty";
import { requireKernel } from "../engine/bpf/availability.ts";
import { type Change, planInstall, planRemoval } from "../engine/bpf/install.ts";
import { EngineUnavailable } from "../engine/engine.ts";
import { Refusal } from "../text/refusal.ts";

export interface SetupOptions {
  undo?: boolean;
  user?: string | number;
  yes?: boolean;
}

function chooseUser(name: string | number | undefined): number {
  if (name === undefined) return Number(process.env.SUDO_UID ?? process.getuid?.());
  const { success, stdout } = Bun.spawnSync(["/usr/bin/id", "-u", "--", String(name)]);
  if (!success) throw new Refusal(`there is no user \`${name}\``);
  return Number(stdout.toString());
}

/** Shows the changes, and makes them unless the person declines. */
function carryOut(changes: Change[], confirmed: boolean): boolean {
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
  const changes = planRemoval();
  if (changes.length > 0 && !carryOut(changes, confirmed)) return 1;
  console.log(changes.length > 0 ? "Done. Runs in progress stay governed until they end." : "Nothing is installed.");
  return 0;
}

function describeKernel(): string {
  try {
    requireKernel();
    return "`actplane doctor` proves the bpf engine.";
  } catch (error) {
    if (!(error instanceof EngineUnavailable)) throw error;
    return `The bpf engine will not work yet: ${error.message}.\n  ${error.remedy}`;
  }
}

export function setup(options: SetupOptions): number {
  if (options.undo) return undo(options.yes === true);
  if (!Bun.isStandaloneExecutable) throw new Refusal("only the built binary can be installed", "Run `scripts/build`.");
  const uid = chooseUser(options.user);
  if (uid === 0) {
    throw new Refusal("root needs no helper", "Run `sudo actplane setup` as the user, or name one with `--user NAME`.");
  }
  if (!carryOut(planInstall(uid), options.yes === true)) return 1;
  console.log(`Done. ${describeKernel()}`);
  console.log('To govern every agent that you start, add `eval "$(actplane shell-init bash)"` to ~/.bashrc.');
  console.log("Run this again after an upgrade. `sudo actplane setup --undo` takes it all back.");
  return 0;
}
