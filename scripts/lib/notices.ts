/** Prints the licences of everything inside the binary: notices.ts SYSROOT */
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname } from "node:path";

const sysroot = process.argv[2];

const DEBIAN_PACKAGES = ["libbpf1", "libelf1", "zlib1g"];
const LICENCES_REFERRED_TO = ["Apache-2.0", "GPL-2", "GPL-3", "LGPL-2.1", "LGPL-3"];

const RELINKING = `The executable is the Bun runtime with actplane's code and the shared libraries below appended, unmodified.
Their source is in the Debian 12 source packages libbpf, elfutils and zlib. To use other builds of them,
or of Bun, run actplane's scripts/build with them installed.`;

const BUN = `Bun is under the MIT licence, copyright Oven. It statically links JavaScriptCore and TinyCC, which are under
the LGPL, and other libraries. Its LICENSE.md lists them and says how to relink: https://github.com/oven-sh/bun`;

function read(path: string): string {
  return readFileSync(path, "utf8");
}

function packageFolder(name: string, from: string): string {
  const folder = `${from}/node_modules/${name}`;
  if (existsSync(folder)) return folder;
  if (from === "/") throw new Error(`${name} is not installed`);
  return packageFolder(name, dirname(from));
}

/** Adds each package that the one in `folder` needs at run time, by name and version, with its licence. */
function collectPackages(folder: string, notices: Map<string, string>): Map<string, string> {
  for (const name of Object.keys(JSON.parse(read(`${folder}/package.json`)).dependencies ?? {})) {
    const dependency = packageFolder(name, folder);
    const { version, license } = JSON.parse(read(`${dependency}/package.json`));
    if (notices.has(`${name} ${version}`)) continue;
    const files = readdirSync(dependency).filter((file) => /^(licen[cs]e|notice)/i.test(file));
    notices.set(`${name} ${version}`, [license, ...files.map((file) => read(`${dependency}/${file}`))].join("\n\n"));
    collectPackages(dependency, notices);
  }
  return notices;
}

const sections = [
  ["actplane", `${read("LICENSE")}\n${RELINKING}`],
  [`Bun ${Bun.version}`, BUN],
  ...DEBIAN_PACKAGES.map((name) => [name, read(`${sysroot}/usr/share/doc/${name}/copyright`)]),
  ...collectPackages(process.cwd(), new Map()),
  ...LICENCES_REFERRED_TO.map((name) => [name, read(`${sysroot}/usr/share/common-licenses/${name}`)]),
];
for (const [title, text] of sections) console.log(`${title}\n${"=".repeat(title.length)}\n\n${text.trim()}\n\n`);
