import { existsSync } from "node:fs";
import { readProcFile } from "../../system/proc.ts";
import { EngineUnavailable } from "../engine.ts";

/** The root-owned copy of the binary that `actplane setup` installs. */
export const INSTALLED_HELPER = "/usr/local/libexec/actplane/helper";
/** The only argument with which sudo runs it. */
export const HELPER_ARGUMENT = "engine-helper";
export const SETUP_REMEDY = "Run `sudo actplane setup` once.";
export const BPF_REFUSED_REMEDY =
  "The kernel refuses BPF programs even to root: it is locked down, or this is a container.";
const WSL_MOUNT_REMEDY =
  "Add the line `securityfs /sys/kernel/security securityfs defaults 0 0` to /etc/fstab, and run `sudo mount -a`.";

const OLDEST_KERNEL = [6, 1] as const;

const readRelease = (): string => readProcFile("/proc/sys/kernel/osrelease")?.trim() ?? "";

/** WSL2 has no boot loader: Windows starts the kernel, with options from the user's `.wslconfig`. */
export const isWsl = (): boolean => /microsoft|wsl2/i.test(readRelease());

/** How to add an option to the kernel command line where `setup` cannot. */
export function byHand(bootOption: string): string {
  if (!isWsl()) return `Add \`${bootOption}\` to the kernel command line in your boot loader, and reboot.`;
  return (
    `Add the line \`kernelCommandLine = ${bootOption}\` under \`[wsl2]\` in %UserProfile%\\.wslconfig, ` +
    "then run `wsl --shutdown` in Windows."
  );
}

export class SecurityModuleOff extends EngineUnavailable {
  /** `bootOption` turns the module on, and keeps those that are on now. */
  constructor(readonly bootOption: string) {
    const offer = `Run \`sudo actplane setup\`, which offers to add \`${bootOption}\` to the kernel command line.`;
    super("the kernel's bpf security module is off", isWsl() ? byHand(bootOption) : offer);
  }
}

function readSecurityModules(): string[] {
  const modules = readProcFile("/sys/kernel/security/lsm")?.trim();
  if (modules !== undefined) return modules.split(",");
  const hidden = "the kernel's security modules are hidden here (no /sys/kernel/security/lsm)";
  if (isWsl()) throw new EngineUnavailable(hidden, WSL_MOUNT_REMEDY);
  throw new EngineUnavailable(
    `${hidden}, as in a container`,
    "Run actplane on the host, with securityfs mounted at /sys/kernel/security.",
  );
}

/** Turns down a kernel that plainly cannot enforce, for the price of a few small reads. Only the probe says yes. */
export function requireKernel(): void {
  const modules = readSecurityModules();
  const release = readRelease();
  const [major = 0, minor = 0] = release.split(".").map((part) => Number.parseInt(part, 10));
  if ((major - OLDEST_KERNEL[0] || minor - OLDEST_KERNEL[1]) < 0) {
    throw new EngineUnavailable(`Linux ${release} is too old`, `Boot Linux ${OLDEST_KERNEL.join(".")} or later.`);
  }
  if (!existsSync("/sys/kernel/btf/vmlinux")) {
    throw new EngineUnavailable(
      "the kernel does not describe its types (no /sys/kernel/btf/vmlinux)",
      "Boot a kernel built with CONFIG_DEBUG_INFO_BTF, as the distributions' are.",
    );
  }
  if (!modules.includes("bpf")) throw new SecurityModuleOff(`lsm=${[...modules, "bpf"].join(",")}`);
}

export function requirePrivilege(): void {
  if (process.geteuid?.() === 0 || existsSync(INSTALLED_HELPER)) return;
  throw new EngineUnavailable("the bpf engine needs its root helper, which is not installed", SETUP_REMEDY);
}

/**
 * Whether the engine was set up on this machine and failed all the same. It was not if the kernel cannot run it, if
 * sudo has no rule for this user, or if root, who needs no setup, is refused BPF altogether.
 */
export function failedThoughSetUp({ remedy }: EngineUnavailable): boolean {
  try {
    requireKernel();
  } catch {
    return false;
  }
  return remedy !== SETUP_REMEDY && (remedy !== BPF_REFUSED_REMEDY || existsSync(INSTALLED_HELPER));
}
