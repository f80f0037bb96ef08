import { lastViolation, predictCommand } from "../control/client.ts";
import { oneOf, type RunFlag } from "./arguments.ts";

export async function why(words: string[], flags: RunFlag & { "--": string[] }): Promise<void> {
  const id = oneOf("run", flags.run);
  const argv = [...words, ...flags["--"]];
  console.log(await (argv.length ? predictCommand(argv, id) : lastViolation(id)));
}
