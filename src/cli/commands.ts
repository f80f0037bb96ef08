import { cac } from "cac";
import { version } from "../../package.json";

// Every command is imported only when it runs, since start-up time is paid on each launch and hook.
// An action returns its exit status, or nothing for 0, and throws to fail.
export const cli = cac("actplane");

cli
  .command("exec [...command]", "Run a command under the policy")
  .alias("run")
  .usage("exec [options] -- COMMAND...")
  .option("--policy <file>", "A policy file; repeatable (default: the repository's AGENTS.ap files)")
  .option("--rule <text>", "A rule in the policy language; repeatable")
  .option("--domain <name>", "The domain to take from a YAML policy that has several")
  .option("--engine <name>", "auto, bpf or seccomp")
  .option("--reserve <kind>", "Let rules on `reads` or the `network` be added later; repeatable")
  .option("--agent <name>", "The agent that the command is or starts, or none (default: whichever is seen to start)")
  .option("--acp", "The command talks to an editor in the Agent Client Protocol (default: if its words say so)")
  .option("--audit", "Report what would be denied, and deny nothing")
  .option("--log <file>", "Where to write the log")
  .option("--quiet", "Print reasons only: no launch line and no summary")
  .option("--wait-for-approval <time>", "Hold an operation that needs an approval for up to a time such as 10m")
  .option("--strict", "Exit with 123 if the command succeeds while a `finish` rule is unmet")
  .action(async (stray, options) => (await import("./exec.ts")).exec(stray, options));

cli
  .command("check [...files]", "Check a policy, warn of slips and run its tests")
  .option("--policy <file>", "The same as naming the file (default: the nearest AGENTS.ap)")
  .option("--domain <name>", "The domain to take from a YAML policy that has several")
  .option("--explain", "Put each rule into English, and count the files that its patterns match")
  .option("--json", "Print one JSON object")
  .action(async (files, options) => (await import("./check.ts")).check(files, options));

cli
  .command("fmt [...files]", "Format a policy")
  .option("--check", "Change nothing, and fail if a file is not formatted")
  .action(async (files, options) => (await import("./fmt.ts")).fmt(files, options));

cli
  .command("init", "Write an AGENTS.ap that fits this repository")
  .option("--pack <name>", "Also use this pack; repeatable")
  .option("--from <file>", "Have your agent translate an instruction file, such as AGENTS.md")
  .option("--agent <name>", "With --from: the agent to ask, such as codex (default: the first installed)")
  .option("-y, --yes", "With --from: write the draft without asking")
  .action(async (options) => (await import("./init.ts")).init(options));

cli
  .command("packs [name]", "List the ready-made rules and their parameters, or print one")
  .option("--json", "Print an array")
  .action(async (name, options) => (await import("./packs.ts")).packs(name, options));

/** A command that acts on a run: the caller's, else the only one in this project. */
const onRun = (usage: string, description: string) =>
  cli.command(usage, description).option("--run <id>", "The run to act on, as `ps` lists it");

cli
  .command("ps", "List your live runs")
  .option("-a, --all", "Also those that have ended")
  .option("--json", "Print an array")
  .action(async (options) => (await import("./ps.ts")).ps(options));

onRun("status", "Show a run's domains, rules, gates and labels").action(async (options) =>
  (await import("./status.ts")).status(options),
);

onRun("why [...command]", "Explain the last violation, or what would happen to a command")
  .usage("why [-- COMMAND...]")
  .action(async (stray, options) => (await import("./why.ts")).why(stray, options));

onRun("log", "Print a run's log")
  .option("-f, --follow", "Keep printing until the run ends")
  .option("--json", "Print the records as JSON Lines")
  .action(async (options) => (await import("./log.ts")).log(options));

onRun("report", "Tell what a run did: commits, checks, files, hosts and denials")
  .option("--json", "Print one JSON object")
  .option("--html [file]", "Write one self-contained page, with a timeline")
  .option("--since <time>", "Total the rules over this project's runs of a time such as 7d")
  .action(async (options) => (await import("./report.ts")).report(options));

onRun("watch", "Follow a live run, and answer its requests with one key").action(async (options) =>
  (await import("./watch.ts")).watch(options),
);

onRun("diff [...paths]", "Show what a run changed")
  .option("--from <checkpoint>", "Since this checkpoint (default: the launch's)")
  .option("--names", "Only name the files")
  .action(async (paths, options) => (await import("./checkpoints/diff.ts")).diff(paths, options));

onRun("undo [...paths]", "Take back what a run changed: files, the index and branches")
  .option("--to <checkpoint>", "Go back to this checkpoint (default: the launch's)")
  .option("--list", "List the project's checkpoints, and change nothing")
  .option("-y, --yes", "Do not ask first")
  .action(async (paths, options) => (await import("./checkpoints/undo.ts")).undo(paths, options));

onRun("redo", "Take back the last undo")
  .option("-y, --yes", "Do not ask first")
  .action(async (options) => (await import("./checkpoints/undo.ts")).redo(options));

cli
  .command("rule <action> <argument>", "Inside a run: add a rule to your domain, or remove one that it added")
  .usage("rule add TEXT | rule remove NAME")
  .action(async (action, argument) => (await import("./rule.ts")).rule(action, argument));

onRun("approve [request]", "List the pending requests, or grant one by its number or its rule")
  .option("--once", "What was asked, once; with nothing pending, whatever needs it next (default)")
  .option("--any", "Once, for whatever needs it next, even if a request is pending")
  .option("--refuse", "Refuse the request")
  .option("--for <time>", "For everything, during a time such as 90s, 10m or 2h")
  .action(async (rule, options) => (await import("./approve.ts")).approve(rule, options));

onRun(
  "clear <label>",
  "Take a label from every process and file, or drop a rule that an earlier run left unmet",
).action(async (label, options) => (await import("./clear.ts")).clear(label, options));

cli
  .command("accept", "Stop enforcing the rules that git changed or dropped during a run")
  .action(async () => (await import("./accept.ts")).accept());

onRun("reload", "Apply the edited policy to a live run").action(async (options) =>
  (await import("./reload.ts")).reload(options),
);

cli
  .command("doctor", "Try every kind of rule on each engine, and say how to enable the rest")
  .action(async () => (await import("./doctor/doctor.ts")).doctor());

cli
  .command("help [topic]", "Describe a command; `help language` is the policy language on one page")
  .action(async (topic) => (await import("./help.ts")).help(cli, topic));

cli
  .command("shell-init [shell]", "Print completions and agent wrappers for bash, zsh or fish (default: $SHELL)")
  .action(async (shell) => (await import("./shell-init.ts")).shellInit(shell));

cli
  .command("mcp", "Serve the rules to an agent over MCP, on stdio")
  .action(async () => (await import("./mcp.ts")).mcp());

cli
  .command("setup", "Install the root helper, which gives an ordinary user the bpf engine (run with sudo)")
  .option("--undo", "Remove all that setup installed")
  .option("--user <name>", "Whom to allow (default: whoever ran sudo)")
  .option("--boot-line", "Also turn the kernel's bpf module on at the next boot, if it is off")
  .option("-y, --yes", "Do not ask first")
  .action(async (options) => (await import("./setup.ts")).setup(options));

cli
  .command("hook [agent]", "Answer one event of an agent's hook, given as JSON on standard input")
  .action(async (agent) => (await import("./hook.ts")).hook(agent));

// cac would list every command a second time.
cli.help((sections) => sections.filter(({ title }) => !title?.startsWith("For more info")));
cli.option("-v, --version", "Display the version");

/**
 * cac would turn `007` into 7 and the empty string into 0, drop a lone `-`, and take `--rule:1`, which is the name of
 * an unnamed rule, for an option. A NUL in front keeps them text.
 */
function shield(word: string): string {
  const [, option = "", value = ""] = /^(--[^=]+=)?(.*)$/s.exec(word) ?? [];
  return /^(-|--rule\S*:\d+)$/.test(value) || Number.isFinite(Number(value)) ? `${option}\0${value}` : word;
}

function unshield<Value>(value: Value): Value {
  if (Array.isArray(value)) return value.map(unshield) as Value;
  return typeof value === "string" ? (value.replace("\0", "") as Value) : value;
}

/** Parses the command line and runs its command. */
export function runCommand(): unknown {
  cli.parse(process.argv.map(shield), { run: false });
  cli.args = unshield(cli.args);
  for (const [name, value] of Object.entries(cli.options)) cli.options[name] = unshield(value);
  const { args, options } = cli;
  if (options.help) return 0;
  if (!cli.matchedCommand && args[0] === undefined) {
    if (options.version) return console.log(`actplane ${version}`);
    cli.outputHelp();
    return 2;
  }
  // Actions are asynchronous, so only cac's own complaints about the command line are caught here.
  let complaint: unknown;
  try {
    if (cli.matchedCommand) return cli.runMatchedCommand();
  } catch (error) {
    complaint = error;
  }
  return import("./misuse.ts").then(({ misuse }) => Promise.reject(misuse(cli, complaint)));
}
