import { runStatus } from "../control/client.ts";
import { oneOf, type RunFlag } from "./arguments.ts";

export function status(flags: RunFlag): void {
  console.log(runStatus(oneOf("run", flags.run)));
}
