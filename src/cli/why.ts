import { forecast, lastViolation } from "../run/enquiries.ts";
import { oneOf, type RunFlag } from "./arguments.ts";

export async function why(words: string[], flags: RunFlag & { "--": string[] }): Promise<void> {
  const id = oneOf("run", flags.run);
  const argv = [...words, ...flags["--"]];
  console.log(await (argv.length ? forecast(argv, id) : lastViolation(id)));
}
