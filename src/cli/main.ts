import { EXIT_FAILED, Refusal } from "../text/refusal.ts";

/** Subcommands that actplane runs for itself, which `--help` leaves out and which need no parser. */
const INTERNAL: Record<string, () => Promise<unknown>> = {
  __held: async () => (await import("../launch/held-process.ts")).hold(),
  __waker: async () => (await import("../launch/waker.ts")).wakeLauncher(),
  __trial: async () => (await import("./doctor/trial.ts")).playTrial(process.argv.slice(3)),
  __plain: async () => (await import("./shell/plain.ts")).plain(process.argv[3]),
  async __complete() {
    const [{ complete }, { cli }] = await Promise.all([import("./shell/complete.ts"), import("./commands.ts")]);
    process.stdout.write(complete(cli, process.argv.slice(3)));
  },
  "engine-helper": async () => (await import("../engine/bpf/helper/main.ts")).serve(),
};

const first = process.argv[2] ?? "";

function requireWorkingFolder(): void {
  try {
    process.cwd();
  } catch {
    throw new Refusal("the current folder has been deleted", "Change to one that exists.");
  }
}

async function dispatch(): Promise<unknown> {
  // An agent waits for this around every tool call, so it skips the parser too.
  if (first === "hook" && /^\w*$/.test(process.argv.slice(3).join(" ")))
    return (await import("./hook.ts")).hook(process.argv[3]);
  if (Object.hasOwn(INTERNAL, first)) return INTERNAL[first]?.();
  requireWorkingFolder();
  return (await import("./commands.ts")).runCommand();
}

dispatch().then(
  (status) => {
    if (typeof status === "number") process.exitCode = status;
  },
  async (error) => {
    const { formatError } = await import("../text/error.ts");
    process.stderr.write(`${formatError(error)}\n`);
    process.exit(first === "exec" || first === "run" ? EXIT_FAILED : 1);
  },
);
