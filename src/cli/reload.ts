import { askRun } from "../control/outside.ts";
import { oneOf, type RunFlag } from "./arguments.ts";

export function reload(flags: RunFlag): void {
  console.log(askRun({ command: "reload" }, oneOf("run", flags.run)));
}
