import { runStatus } from "../run/enquiries.ts";
import { oneOf, type RunFlag } from "./arguments.ts";

export function status(flags: RunFlag): void {
  console.log(runStatus(oneOf("run", flags.run)));
}
