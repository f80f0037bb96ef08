import { mkdirSync } from "node:fs";
import { release } from "node:os";
import { USES } from "../../../compile/layout.ts";
import { ERRNO, SystemError } from "../../../system/libc.ts";
import { EngineUnavailable } from "../../engine.ts";
import { readImage } from "../identity.ts";
import { locked, type Pins } from "./pins.ts";

/** A program named `labels__x`, or `labels__reads__x`, is needed only by runs with one of those bits. */
function isNeeded(program: string, uses: number): boolean {
  const needs = program.split("__").slice(0, -1);
  const spelled = (name: string): string => name.toLowerCase().replaceAll("_", "");
  const unused = Object.entries(USES).flatMap(([name, bit]) => (uses & bit ? [] : [spelled(name)]));
  return needs.length === 0 || needs.some((need) => !unused.includes(spelled(need)));
}

function attach(pins: Pins, uses: number): void {
  // libbpf is large, and a run on a loaded engine never needs it.
  const { BpfObject, kernelHasFunction } = require("./libbpf.ts") as typeof import("./libbpf.ts");
  // Without the change that brought this function, a hook is skipped while another task is preempted inside it.
  if (release().startsWith("6.1.") && !kernelHasFunction("__bpf_prog_enter_sleepable_recur")) {
    throw new EngineUnavailable(
      "this early 6.1 kernel can skip BPF security hooks",
      "Update to a current 6.1 or later.",
    );
  }
  const object = new BpfObject(readImage().object);
  try {
    const pinned = pins.list("programs");
    const missing = object.programs().filter((program) => {
      const { name, optional, hook = "" } = program;
      const wanted =
        isNeeded(name, uses) && !pinned.includes(name) && (!optional || kernelHasFunction(`bpf_lsm_${hook}`));
      program.select(wanted);
      return wanted;
    });
    if (missing.length === 0) return;
    object.shareMaps(pins.path("maps").slice(0, -1));
    object.load();
    for (const program of missing) program.pin(pins.path("programs", program.name));
  } finally {
    object.close();
  }
}

function remedyFor({ errno, message }: SystemError): string | undefined {
  if (errno === ERRNO.EPERM)
    return "The kernel refuses BPF programs even to root: it is locked down, or this is a container.";
  if (errno === ERRNO.E2BIG && message.startsWith("attaching"))
    return "Other tools hold all the places on a security hook; `sudo bpftool link` lists them.";
  return undefined;
}

/** Attaches whatever a layer with these `USES` bits needs and no earlier run has attached. */
export function ensureAttached(pins: Pins, uses: number): void {
  locked(() => {
    const ready = pins.list("ready").map(Number);
    if (ready.length === 0 || uses & ~ready.reduce((all, bits) => all | bits)) {
      try {
        pins.create();
        attach(pins, uses);
      } catch (error) {
        throw error instanceof SystemError ? new EngineUnavailable(error.message, remedyFor(error)) : error;
      }
      mkdirSync(pins.path("ready", uses));
    }
    pins.holdPrograms();
  });
}
