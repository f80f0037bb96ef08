import { causeOf } from "../project/files.ts";
import { Refusal } from "../text/refusal.ts";

const EXIT_BROKEN_PIPE = 141;

/** For output that may be kept, which `console.log` would lose without a word on a full disk. */
export async function print(text: string): Promise<void> {
  try {
    await Bun.write(Bun.stdout, `${text}\n`);
  } catch (error) {
    // As for any filter, `| head` ends it.
    if ((error as NodeJS.ErrnoException).code === "EPIPE") process.exit(EXIT_BROKEN_PIPE);
    throw new Refusal(`cannot write the output: ${causeOf(error)}`);
  }
}
