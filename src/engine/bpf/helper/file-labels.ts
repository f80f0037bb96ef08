import { closeSync, openSync } from "node:fs";
import { TRAIL_HOPS, TRAIL_NAME_BYTES } from "../../../compile/layout.ts";
import type { Bytes } from "../../../evaluate/operation.ts";
import { LIMITS } from "../../../policy/limits.ts";
import { O } from "../../../system/constants.ts";
import { statAt } from "../../../system/stat.ts";
import type { LabelledFile } from "../../engine.ts";
import { KEY, MAX, TRAIL } from "../abi.ts";
import { LOCATION } from "../authority-abi.ts";
import { invoke, type RunState } from "./state.ts";

interface OpenFile {
  layer: number;
  slot: number;
  /** The launcher's descriptor. The helper opens no path that a user names. */
  fd: number;
  name: Bytes;
  folder: boolean;
}

/** Reads the labels that files hold, and gives files those that an earlier run left on them. */
export class FileLabels {
  /** On btrfs and overlayfs, the kernel's number for the project's device is not the one that `stat` gives. */
  readonly #devices = new Map<number, number>();
  #listed: { version: string; files: LabelledFile[] } | undefined;

  constructor(
    private readonly state: RunState,
    private readonly launcherPid: number,
    project: number,
  ) {
    const { space } = invoke(state.pins, "locate", LOCATION, { fd: project }).argument;
    this.#devices.set(Number(space >> 32n), statAt(project)?.device ?? 0);
  }

  list(): LabelledFile[] {
    const { state } = this;
    const version = `${state.get("fileLabelChanges")} ${state.get("epoch")}`;
    if (this.#listed?.version === version) return this.#listed.files;
    const files: LabelledFile[] = [];
    for (const [key, value] of state.pins.map("labels").entries()) {
      const { run, layer, id, space } = KEY.decode(key);
      const device = Number(space >> 32n);
      if (run !== state.id || layer === 0 || device === 0) continue;
      const held = value.readBigUInt64LE();
      for (let slot = 0; slot < LIMITS.labels; slot++) {
        if ((held >> BigInt(slot)) & 1n)
          files.push({ layer, slot, device: this.#devices.get(device) ?? device, inode: Number(id) });
      }
    }
    this.#listed = { version, files };
    return files;
  }

  /** Only before the command starts, while no hook changes the same entries. */
  give({ layer, slot, fd, name, folder }: OpenFile): void {
    const { state } = this;
    const own = openSync(`/proc/${this.launcherPid}/fd/${fd}`, O.PATH);
    const { id, space, filter } = invoke(state.pins, "locate", LOCATION, { fd: own }).argument;
    closeSync(own);
    const [labels, key] = [state.pins.map("labels"), state.key(layer, id, space)];
    const held = labels.get(key);
    if (!held && Atomics.add(state.counter("entries"), 0, 1) >= MAX.runEntries)
      throw new Error("earlier runs left labels on more files than a run can hold");
    const mask = Buffer.alloc(8);
    mask.writeBigUInt64LE((held?.readBigUInt64LE() ?? 0n) | (1n << BigInt(slot)));
    labels.set(key, mask);
    const hops = [name.slice(0, TRAIL_NAME_BYTES - 1), ...Array<Bytes>(TRAIL_HOPS - 1).fill("")];
    state.pins.map("trails").set(state.key(layer + slot * 2 ** 24, id, space), TRAIL.encode({ count: 1n, hops }));
    state.markLabelled(filter);
    if (folder) state.set("labelledFolders", 1);
    state.advanceEpoch();
  }
}
