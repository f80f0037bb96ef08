import { expect } from "bun:test";
import { readFileSync } from "node:fs";

export const PYTHON = ["/usr/bin/python3", "-BS"];

/** The named Python scripts of this folder, with the module that they share, as a project's files. */
export const scripts = (...names: string[]): Record<string, string> =>
  Object.fromEntries(["raw.py", ...names].map((name) => [name, readFileSync(`${import.meta.dir}/${name}`, "utf8")]));

/** Rules of every kind that the engine watches for, which ordinary work does not meet. */
export const WATCHFUL_POLICY = `
  source SECRET = file "**/vault.key"
  rule no-key: block read file "**/private.pem"
  rule vendored: block write file "vendor/**"
  rule offline: block connect "*" if SECRET
  rule checked: block exec "deploy" unless after exec "check" exits 0 since write "/**"`;

/** Runs the command that `argv` gives for a folder's name, without actplane and with it. */
export async function compare(project, argv) {
  const native = await project.spawn(argv("native")).finished;
  const governed = await project.exec(argv("governed"), { flags: ["--quiet"] });
  expect(native.status, native.output).toBe(0);
  expect(governed.stdout.split("\n"), governed.stderr).toEqual(native.stdout.split("\n"));
  expect(governed.status, governed.stderr).toBe(0);
  expect(governed.violations).toEqual([]);
  return native.stdout;
}
