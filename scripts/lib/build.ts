import { existsSync, renameSync } from "node:fs";
import { parseArgs } from "node:util";
import { $ } from "bun";
import { embedLibraries } from "./libraries.ts";
import { filesMatching, runStep } from "./step.ts";

const TARGETS = {
  x64: { bpfArch: "x86", triplet: "x86_64-linux-gnu" },
  arm64: { bpfArch: "arm64", triplet: "aarch64-linux-gnu" },
};

const { values: options } = parseArgs({
  options: {
    generate: { type: "boolean", default: false },
    // scripts/release sets the rest, to build for another machine.
    arch: { type: "string", default: process.arch },
    sysroot: { type: "string", default: "" },
    runtime: { type: "string", default: process.execPath },
    output: { type: "string", default: "dist/actplane" },
  },
});
const target = TARGETS[options.arch as keyof typeof TARGETS];

async function generateParser(): Promise<void> {
  const grammar = "grammar/policy.peggy";
  if (!existsSync(grammar)) return;
  await runStep({
    output: "build/parser.js",
    inputs: [grammar, "bun.lock"],
    make: () => $`bun --silent --bun peggy --format es --dts --output build/parser.js ${grammar}`,
  });
}

async function compileBpf(): Promise<void> {
  const header = "../../src/engine/bpf/header.ts";
  if (!existsSync("src/engine/bpf/header.ts")) return;
  const { renderHeader } = await import(header);
  await Bun.write("build/abi.h", renderHeader());
  if (!existsSync("bpf/engine.bpf.c")) return;
  const output = "build/engine.bpf.o";
  const flags = ["-O2", "-g", "-mcpu=v3", "-Wall", "-Werror", "-target", "bpf", `-D__TARGET_ARCH_${target.bpfArch}`];
  await runStep({
    output,
    inputs: [...filesMatching("bpf/**"), "build/abi.h"],
    settings: target,
    async make() {
      // BTF records source paths, which should not depend on where the checkout is.
      await $`clang-19 ${flags} -fdebug-compilation-dir=. -Ibuild -c bpf/engine.bpf.c -o ${output}`;
      await $`llvm-strip-19 --strip-debug ${output}`;
    },
  });
}

async function compileBinary(): Promise<void> {
  if (!existsSync("src/cli/main.ts")) return;
  const flags = [
    // Otherwise a repository's own .env and bunfig.toml would run code inside the supervisor.
    "--no-compile-autoload-dotenv",
    "--no-compile-autoload-bunfig",
    // Bytecode spares parsing at start-up, and splitting keeps each lazy import out of the other commands.
    "--bytecode",
    "--format=esm",
    "--splitting",
    "--minify-syntax",
    "--minify-whitespace",
    `--target=bun-linux-${options.arch}`,
    `--compile-executable-path=${options.runtime}`,
  ];
  await runStep({
    output: options.output,
    inputs: filesMatching("src/**", "policies/**", "build/*.{js,o}", "build/lib/*", "package.json", "bun.lock"),
    settings: flags,
    async make() {
      // A run may be executing the old binary, so the new one takes its name in one step.
      const staged = `${options.output}.new`;
      await $`bun build --compile ${flags} --outfile ${staged} src/cli/main.ts >/dev/null`;
      renameSync(staged, options.output);
    },
  });
}

try {
  await Promise.all([generateParser(), compileBpf(), embedLibraries(`${options.sysroot}/usr/lib/${target.triplet}`)]);
  if (!options.generate) await compileBinary();
} catch (error) {
  // A failed tool has already printed its own diagnosis.
  if (!(error instanceof $.ShellError)) throw error;
  process.exit(error.exitCode);
}
