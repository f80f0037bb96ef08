import { readFileSync } from "node:fs";
import objectFile from "../../../build/engine.bpf.o" with { type: "file" };
import { version } from "../../../package.json";

interface EngineImage {
  object: Uint8Array;
  /** Equal for two builds that can share pinned maps and programs. */
  id: string;
}

export function readImage(): EngineImage {
  const object = readFileSync(objectFile);
  return { object, id: Bun.hash(object, Bun.hash(version)).toString(16).padStart(16, "0") };
}
