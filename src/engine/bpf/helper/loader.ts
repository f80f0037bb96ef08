import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { release } from "node:os";
import { USES } from "../../../compile/layout.ts";
import { attachToHook, isForHook, pin } from "../../../system/bpf.ts";
import type { Program } from "../../../system/libbpf.ts";
import { check, close, ERRNO, SystemError } from "../../../system/libc.ts";
import { EngineUnavailable } from "../../engine.ts";
import { BPF_REFUSED_REMEDY } from "../availability.ts";
import { readImage } from "../identity.ts";
import { locked, type Pins } from "./pins.ts";

/** Only root may read it, since it shows addresses in the kernel. */
export const VERIFIER_LOG = "/var/log/actplane-verifier.log";
const ATTACH_TRIES = 1200;
const ATTACH_RETRY_MS = 50;
const NEWER_KERNEL_REMEDY = "Upgrade actplane, or use `--engine seccomp`.";

/** What programs are loaded for: the `USES` bits of tables, and what a run turns out to need as it goes. */
export const NEEDS = { ...USES, overlays: 1 << 16 } as const;

/** libbpf is large, and a run on a loaded engine never needs it. */
const libbpf = (): typeof import("../../../system/libbpf.ts") => require("../../../system/libbpf.ts");

/** A program named `labels__x`, or `labels__reads__x`, is needed only by runs with one of those `NEEDS` bits. */
function isNeeded(program: string, uses: number): boolean {
  const needs = program.split("__").slice(0, -1);
  const spelled = (name: string): string => name.toLowerCase().replaceAll("_", "");
  const unused = Object.entries(NEEDS).flatMap(([name, bit]) => (uses & bit ? [] : [spelled(name)]));
  return needs.length === 0 || needs.some((need) => !unused.includes(spelled(need)));
}

type Candidate = Pick<Program, "name" | "hook" | "optional" | "attachable">;

/**
 * The programs that this kernel needs to enforce a layer with these `USES` bits. A kernel that lacks an optional
 * program's hook has no such operation, or passes it through another hook.
 */
export function choosePrograms<Each extends Candidate>(programs: Each[], uses: number): Each[] {
  return programs.filter((program) => isNeeded(program.name, uses) && (!program.optional || program.attachable));
}

/** Looking for a hook is slow, so this is asked only to explain why programs did not load. */
export function requireHooks(programs: Candidate[]): void {
  const lacking = new Set(programs.flatMap((program) => (program.attachable ? [] : [program.hook])));
  if (lacking.size === 0) return;
  throw new EngineUnavailable(
    `Linux ${release()} lacks hooks that this policy needs: ${[...lacking].join(", ")}`,
    NEWER_KERNEL_REMEDY,
  );
}

function load(pins: Pins, uses: number, image: Uint8Array): void {
  const { BpfObject, kernelHas } = libbpf();
  // Without the change that brought this function, a hook is skipped while another task is preempted inside it.
  if (release().startsWith("6.1.") && !kernelHas("__bpf_prog_enter_sleepable_recur")) {
    throw new EngineUnavailable(
      "this early 6.1 kernel can skip BPF security hooks",
      "Update to a current 6.1 or later.",
    );
  }
  const object = new BpfObject(image);
  try {
    const [programs, pinned] = [object.programs(), pins.list("programs")];
    const unpinned = programs.filter(({ name }) => !pinned.includes(name));
    const missing = choosePrograms(unpinned, uses);
    if (missing.length === 0) return;
    for (const program of programs) program.select(missing.includes(program));
    object.shareMaps(pins.path("maps").slice(0, -1));
    try {
      object.load();
    } catch (error) {
      requireHooks(missing);
      throw error;
    }
    for (const program of missing) program.pin(pins.path("programs", program.name));
  } finally {
    object.close();
  }
}

/** Returns a clause that says where the log is. */
function saveVerifierLog(log: string): string {
  try {
    rmSync(VERIFIER_LOG, { force: true });
    writeFileSync(VERIFIER_LOG, `${log}\n`, { flag: "wx", mode: 0o600 });
    return `its log is in ${VERIFIER_LOG}`;
  } catch (error) {
    return `its log could not be saved: ${(error as Error).message}`;
  }
}

function remedyFor({ errno, message }: SystemError): string | undefined {
  if (errno === ERRNO.EPERM) return BPF_REFUSED_REMEDY;
  if (errno === ERRNO.E2BIG && message.startsWith("attaching"))
    return "Other tools hold all the places on a security hook; `sudo bpftool link` lists them.";
  return undefined;
}

function explain(error: unknown): unknown {
  if (error instanceof SystemError) return new EngineUnavailable(error.message, remedyFor(error));
  if (!(error instanceof libbpf().VerifierError)) return error;
  return new EngineUnavailable(`${error.message} (${saveVerifierLog(error.log)})`, NEWER_KERNEL_REMEDY);
}

/** A helper that is exiting may still be detaching the same program, which cannot be on its hook twice. */
function attach(pins: Pins, name: string): void {
  let link = attachToHook(pins.program(name));
  for (let tries = 0; (link === -ERRNO.EBUSY || link === -ERRNO.EEXIST) && tries < ATTACH_TRIES; tries++) {
    Bun.sleepSync(ATTACH_RETRY_MS);
    link = attachToHook(pins.program(name));
  }
  pin(check(link, `attaching ${name}`), pins.path("links", name));
  close(link);
}

/** Does `work` unless the folder records that it has been done for all these `NEEDS` bits. */
function once(pins: Pins, folder: "attached" | "verified", needs: number, work: () => void): void {
  const done = pins.list(folder).map(Number);
  if (done.length > 0 && !(needs & ~done.reduce((all, bits) => all | bits))) return;
  pins.create();
  work();
  mkdirSync(pins.path(folder, needs));
}

/** Loads and attaches whatever a run with these `NEEDS` bits needs and no earlier run has left in place. */
export function ensureAttached(pins: Pins, needs: number, image?: Uint8Array): void {
  locked(() => {
    try {
      once(pins, "attached", needs, () => {
        once(pins, "verified", needs, () => load(pins, needs, image ?? readImage().object));
        const linked = pins.list("links");
        for (const name of pins.list("programs"))
          if (isNeeded(name, needs) && !linked.includes(name) && isForHook(pins.program(name))) attach(pins, name);
      });
    } catch (error) {
      throw explain(error);
    }
    pins.holdLinks();
  });
}
