import { askRun } from "../control/outside.ts";
import { oneOf, type RunFlag } from "./arguments.ts";

export function clear(label: string, flags: RunFlag): void {
  console.log(askRun({ command: "clear", label }, oneOf("run", flags.run)));
}
