import { $ } from "bun";
import { runStep } from "./step.ts";

const DECLARATION = `/** Machine code in hexadecimal, and the offset of each of its labels. */
export const SYSCALL_PROCESS: { code: string; labels: Record<string, number> };
`;

/** Turns the assembly for one architecture into a module that holds its machine code. */
export function assemble(arch: string, triplet: string): Promise<void> {
  const [source, object, output] = [`src/system/syscall-process.${arch}.S`, "build/assembly.o", "build/assembly.js"];
  async function make(): Promise<void> {
    await $`clang-19 --target=${triplet} -c ${source} -o ${object}`;
    const text = await $`llvm-objcopy-19 --output-target=binary --only-section=.text ${object} -`.arrayBuffer();
    const symbols = await $`llvm-nm-19 --radix=d ${object}`.text();
    const labels = Array.from(symbols.matchAll(/^(\d+) t (\w+)$/gm), ([, offset, name]) => [name, Number(offset)]);
    const program = { code: Buffer.from(text).toString("hex"), labels: Object.fromEntries(labels) };
    await Bun.write(output, `export const SYSCALL_PROCESS = ${JSON.stringify(program)};\n`);
    await Bun.write("build/assembly.d.ts", DECLARATION);
  }
  return runStep({ output, inputs: [source], make });
}
