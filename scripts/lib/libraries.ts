import { copyFileSync, existsSync, mkdirSync, rmSync } from "node:fs";
import { $ } from "bun";
import { runStep } from "./step.ts";

const LIBBPF = "libbpf.so.1";
const PART_OF_GLIBC = /^(ld-linux.*|lib(c|m|dl|rt|pthread))\.so/;

function locate(folders: string[], name: string): string {
  const path = folders.map((folder) => `${folder}/${name}`).find(existsSync);
  if (!path) throw new Error(`${name} is not in ${folders.join(" or ")}`);
  return path;
}

/** `name` and all that it needs beyond glibc, each after its own dependencies. */
async function loadOrder(folders: string[], name: string): Promise<string[]> {
  const dynamicSection = await $`llvm-readelf-19 --dynamic ${locate(folders, name)}`.text();
  const needed = Array.from(dynamicSection.matchAll(/\(NEEDED\).*\[(.+)\]/g), (match) => match[1]);
  const own = needed.filter((library) => !PART_OF_GLIBC.test(library));
  const dependencies = await Promise.all(own.map((library) => loadOrder(folders, library)));
  return [...new Set([...dependencies.flat(), name])];
}

async function copyLibraries(folders: string[]): Promise<void> {
  rmSync("build/lib", { recursive: true, force: true });
  mkdirSync("build/lib");
  const imports: string[] = [];
  const names: string[] = [];
  for (const soname of await loadOrder(folders, LIBBPF)) {
    const name = soname.replace(/\.so.*/, "");
    copyFileSync(locate(folders, soname), `build/lib/${name}.so`);
    imports.push(`import ${name} from "./lib/${name}.so" with { type: "file" };\n`);
    names.push(name);
  }
  await Bun.write("build/libraries.js", `${imports.join("")}export const LIBRARIES = [${names.join(", ")}];\n`);
  await Bun.write(
    "build/libraries.d.ts",
    "/** Paths of the embedded libraries in load order, libbpf last. */\nexport const LIBRARIES: string[];\n",
  );
}

/** Which libraries libbpf needs differs between distributions, so the list that the loader imports is generated. */
export function embedLibraries(folders: string[]): Promise<void> {
  return runStep({
    output: "build/libraries.js",
    inputs: [locate(folders, LIBBPF)],
    make: () => copyLibraries(folders),
  });
}
