import { accessSync, constants, realpathSync, statSync } from "node:fs";
import { isAbsolute, join } from "node:path";
import type { Bytes } from "../evaluate/operation.ts";
import { awaitedChildren } from "../system/process-tree.ts";
import { Refusal } from "../text/refusal.ts";

/** A run can make git wait for ever, by putting a FIFO where it expects a file. */
const PATIENCE_MS = 120_000;

export interface GitRunOptions {
  input?: Buffer | Bytes;
  cwd?: string;
  environment?: Record<string, string>;
  /** Exit statuses besides 0 that are an answer rather than a failure. */
  answers?: number[];
}

/** Whether the program has not been written, linked or renamed since this process started. */
function predatesUs(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    const { ctimeMs, uid } = statSync(path);
    return (uid === 0 && process.getuid?.() !== 0) || ctimeMs < performance.timeOrigin;
  } catch {
    return false;
  }
}

/** The system's git comes first, since one on the PATH may be a shim that runs whatever the project asks for. */
function findGit(): string {
  const found = findInstalled("git");
  if (found) return found;
  throw new Refusal("found no git that was installed before actplane started", "Install git, then start again.");
}

/** A program that the run cannot have written. */
export function findInstalled(name: string): string | undefined {
  const folders = ["/usr/bin", "/usr/local/bin", ...(process.env.PATH ?? "").split(":").filter(isAbsolute)];
  const found = folders.map((folder) => join(folder, name)).find(predatesUs);
  return found && realpathSync(found);
}

/** Git's standard output. It has no variable but those given, and runs outside any run. */
export async function runGit(args: string[], invocation: GitRunOptions = {}): Promise<Buffer> {
  const { input, cwd = "/", environment, answers = [] } = invocation;
  const child = Bun.spawn([findGit(), ...args], {
    cwd,
    env: { LC_ALL: "C", ...environment },
    stdin: typeof input === "string" ? Buffer.from(input, "latin1") : (input ?? "ignore"),
    stdout: "pipe",
    stderr: "pipe",
    // A Ctrl-C at the terminal is meant for the agent.
    detached: true,
    timeout: PATIENCE_MS,
    killSignal: "SIGKILL",
  });
  awaitedChildren.add(child.pid);
  const [output, errors, status] = await Promise.all([
    new Response(child.stdout).arrayBuffer(),
    new Response(child.stderr).text(),
    child.exited.finally(() => awaitedChildren.delete(child.pid)),
  ]);
  if (status === 0 || answers.includes(status)) return Buffer.from(output);
  throw new Error(`git ${args[0]} failed: ${errors.trim().split("\n").at(-1) || `it ended with status ${status}`}`);
}
