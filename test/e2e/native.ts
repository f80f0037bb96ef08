import { temporaryFolder } from "../support/cleanup.ts";
import { mustRun } from "../support/process.ts";

const HEADERS = "errno fcntl signal stdio stdlib string unistd arpa/inet sys/mman sys/stat sys/wait".split(" ");

/** Compiles C text and returns the program's path. Python starts too slowly for tests with thousands of processes. */
export async function buildProgram(name: string, text: string): Promise<string> {
  const path = `${temporaryFolder()}/${name}`;
  await Bun.write(`${path}.c`, HEADERS.map((header) => `#include <${header}.h>\n`).join("") + text);
  await mustRun(["gcc", "-D_GNU_SOURCE", "-Werror", `${path}.c`, "-o", path]);
  return path;
}
