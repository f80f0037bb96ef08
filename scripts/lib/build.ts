import { copyFileSync, renameSync, rmSync } from "node:fs";
import { parseArgs } from "node:util";
import { $ } from "bun";
import { renderHeader } from "../../src/engine/bpf/header.ts";
import { assemble } from "./assemble.ts";
import { embedLibraries } from "./libraries.ts";
import { filesMatching, runStep } from "./step.ts";

const TARGETS = {
  x64: { bpfArch: "x86", triplet: "x86_64-linux-gnu" },
  arm64: { bpfArch: "arm64", triplet: "aarch64-linux-gnu" },
};

const { values: options } = parseArgs({
  options: {
    generate: { type: "boolean", default: false },
    // Makes just these of the generated files, for scripts that have no use for the rest.
    only: { type: "string", multiple: true },
    // scripts/release sets the rest, to build for another machine.
    arch: { type: "string", default: process.arch },
    sysroot: { type: "string", default: "" },
    runtime: { type: "string", default: process.execPath },
    output: { type: "string", default: "dist/actplane" },
  },
});
const target = TARGETS[options.arch as keyof typeof TARGETS];
const libraryFolders = ["usr/lib", "lib"].map((folder) => `${options.sysroot}/${folder}/${target.triplet}`);

async function generateParser(): Promise<void> {
  const grammar = "grammar/policy.peggy";
  await runStep({
    output: "build/parser.js",
    inputs: [grammar, "bun.lock"],
    make: () => $`bun --silent --bun peggy --format es --dts --output build/parser.js ${grammar}`,
  });
}

async function compileBpf(): Promise<void> {
  await Bun.write("build/abi.h", renderHeader());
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

/**
 * Machine code starts about three times faster than bytecode, since a launch is over before the JIT pays off.
 * It takes much longer to build, which ACTPLANE_BUILD=bytecode spares, and Bun cannot make it for another architecture.
 */
function codeFlags(): string[] {
  if (options.arch === process.arch && process.env.ACTPLANE_BUILD !== "bytecode") return ["--aot"];
  // Splitting keeps each lazy import out of the other commands.
  const bytecode = ["--bytecode", "--format=esm", "--splitting", "--minify-syntax", "--minify-whitespace"];
  // A machine-code build finds each `new Worker` by itself. Here its file must be named, and lie beside the others.
  bytecode.push("--entry-naming=[name].[ext]", ...filesMatching("src/**/*.thread.ts"));
  return [...bytecode, `--target=bun-linux-${options.arch}`, `--compile-executable-path=${options.runtime}`];
}

async function compileBinary(): Promise<void> {
  // Otherwise a repository's own .env and bunfig.toml would run code inside the supervisor.
  const flags = ["--no-compile-autoload-dotenv", "--no-compile-autoload-bunfig", ...codeFlags()];
  // Built with any such argument, it starts in a deleted folder and can say so. Without, Bun exits with 1 first.
  flags.push("--compile-exec-argv=--no-env-file");
  await runStep({
    output: options.output,
    inputs: filesMatching("src/**", "policies/**", "build/*.{js,o}", "build/lib/*", "package.json", "bun.lock"),
    settings: flags,
    async make() {
      // A run may be executing the old binary, so the new one takes its name in one step.
      const staged = `${options.output}.new`;
      const { exitCode, stderr } = await $`bun build --compile src/cli/main.ts ${flags} --outfile ${staged}`
        .quiet()
        .nothrow();
      // Without a warning, all that it has to say is which libraries build regular expressions as they run.
      if (exitCode !== 0 || stderr.includes("warn")) process.stderr.write(stderr);
      if (exitCode !== 0) process.exit(exitCode);
      // Bun writes in small pieces, and the kernel then maps the cached file a page at a time, which slows each start
      // by a tenth. A copy, like an installed binary, is cached in large pieces.
      copyFileSync(staged, `${staged}.copy`);
      rmSync(staged);
      renameSync(`${staged}.copy`, options.output);
    },
  });
}

const GENERATORS: Record<string, () => Promise<void>> = {
  parser: generateParser,
  bpf: compileBpf,
  assembly: () => assemble(options.arch, target.triplet),
  libraries: () => embedLibraries(libraryFolders),
};

try {
  await Promise.all((options.only ?? Object.keys(GENERATORS)).map((name) => GENERATORS[name]()));
  if (!options.generate && !options.only) await compileBinary();
} catch (error) {
  // A failed tool has already printed its own diagnosis.
  if (!(error instanceof $.ShellError)) throw error;
  process.exit(error.exitCode);
}
