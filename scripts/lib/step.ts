import { existsSync, readFileSync, rmSync } from "node:fs";
import { basename } from "node:path";

export interface Step {
  output: string;
  inputs: string[];
  /** Whatever else decides the output, such as the target architecture. */
  settings?: unknown;
  make(): Promise<unknown>;
}

export function filesMatching(...patterns: string[]): string[] {
  return patterns.flatMap((pattern) => [...new Bun.Glob(pattern).scanSync()]).sort();
}

/** Runs a step unless its output was made from these very inputs. Content decides, as a checkout resets file times. */
export async function runStep({ output, inputs, settings, make }: Step): Promise<void> {
  const hasher = new Bun.CryptoHasher("sha256").update(JSON.stringify([Bun.version, output, inputs, settings]));
  for (const input of [...inputs, ...filesMatching("scripts/lib/*.ts")]) hasher.update(readFileSync(input));
  const digest = hasher.digest("hex");
  const stamp = `build/stamps/${basename(output)}`;
  if (existsSync(output) && existsSync(stamp) && readFileSync(stamp, "utf8") === digest) return;
  rmSync(stamp, { force: true });
  await make();
  await Bun.write(stamp, digest);
  console.error(`built ${output}`);
}
