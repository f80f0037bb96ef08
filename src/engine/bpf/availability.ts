import { existsSync } from "node:fs";
import { readProcFile } from "../../system/proc.ts";
import { EngineUnavailable } from "../engine.ts";

/** The root-owned copy of the binary that `actplane setup` installs. */
export const INSTALLED_HELPER = "/usr/local/libexec/actplane/helper";
/** The only argument with which sudo runs it. */
export const HELPER_ARGUMENT = "engine-helper";
export const SETUP_REMEDY = "Run `sudo actplane setup` once.";

const OLDEST_KERNEL = [6, 1] as const;

function requireSecurityModule(): void {
  const modules = readProcFile("/sys/kernel/security/lsm")?.trim();
  if (modules === undefined) {
    throw new EngineUnavailable(
      "the kernel's security modules are hidden here (no /sys/kernel/security/lsm), as in a container",
      "Run actplane on the host, with securityfs mounted at /sys/kernel/security.",
    );
  }
  if (modules.split(",").includes("bpf")) return;
  throw new EngineUnavailable(
    "the kernel's bpf security module is off",
    `Add \`lsm=${modules},bpf\` to the kernel command line (GRUB_CMDLINE_LINUX in /etc/default/grub, ` +
      "then `sudo update-grub`) and reboot.",
  );
}

/** Turns down a kernel that plainly cannot enforce, for the price of a few small reads. Only the probe says yes. */
export function requireKernel(): void {
  requireSecurityModule();
  const release = readProcFile("/proc/sys/kernel/osrelease")?.trim() ?? "";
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
}

export function requirePrivilege(): void {
  if (process.geteuid?.() === 0 || existsSync(INSTALLED_HELPER)) return;
  throw new EngineUnavailable("the bpf engine needs its root helper, which is not installed", SETUP_REMEDY);
}
