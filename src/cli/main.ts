import { cac } from "cac";
import { version } from "../../package.json";
import { EXIT_FAILED, Refusal } from "../run/refusal.ts";

// Every command is imported only when it runs, since start-up time is paid on each launch and hook.
// An action returns its exit status, or nothing for 0, and throws to fail.
const cli = cac("actplane");

cli
  .command("exec [...command]", "Run a command under the policy")
  .alias("run")
  .usage("exec [options] -- COMMAND...")
  .option("--policy <file>", "A policy file; repeatable (default: the nearest AGENTS.ap)")
  .option("--rule <text>", "A rule in the policy language; repeatable")
  .option("--engine <name>", "auto, bpf or seccomp")
  .option("--audit", "Report what would be denied, and deny nothing")
  .option("--log <file>", "Where to write the log")
  .option("--quiet", "Print reasons only: no launch line and no summary")
  .action(async (stray, options) => (await import("./exec.ts")).exec(stray, options));

cli.help();
cli.option("-v, --version", "Display the version");

/** Subcommands that actplane runs for itself, and that `--help` leaves out. */
const INTERNAL: Record<string, () => Promise<unknown>> = {
  __held: async () => (await import("../run/held.ts")).hold(),
};

async function dispatch(): Promise<unknown> {
  const first = process.argv[2] ?? "";
  if (Object.hasOwn(INTERNAL, first)) return INTERNAL[first]?.();
  const { args, options } = cli.parse(process.argv, { run: false });
  if (options.help) return 0;
  if (cli.matchedCommand) return cli.runMatchedCommand();
  if (args[0] !== undefined) throw new Refusal(`unknown command \`${args[0]}\``, "`actplane --help` lists them.");
  if (options.version) return console.log(`actplane ${version}`);
  cli.outputHelp();
  return 2;
}

dispatch().then(
  (status) => {
    if (typeof status === "number") process.exitCode = status;
  },
  async (error) => {
    const { formatError } = await import("../feedback/error.ts");
    process.stderr.write(`${await formatError(error)}\n`);
    process.exit(cli.matchedCommandName === "exec" || cli.matchedCommandName === "run" ? EXIT_FAILED : 1);
  },
);
