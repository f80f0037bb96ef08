import { AGENT_NAMES } from "../agents/catalogue.ts";
import { recogniseAgent, speaksAcp } from "../agents/recognise.ts";
import { insideRun } from "../control/inside.ts";
import { becomeInvoker, sudoInvoker } from "../control/sudo.ts";
import { RESERVATIONS, type Reservation } from "../engine/reservations.ts";
import { fromBytes, toBytes } from "../evaluate/operation.ts";
import { CommandProcess, Interrupted } from "../launch/command-process.ts";
import { candidatesFor, ENGINE_NAMES, type EngineChoice, likelyEngine, openEngine } from "../launch/engines.ts";
import { captureInheritedState, exactEnvironment } from "../launch/inherited-state.ts";
import type { Opened } from "../launch/launch.ts";
import type { ExecOptions } from "../launch/options.ts";
import { CommandLine } from "../run/command-line.ts";
import { readLink } from "../system/proc.ts";
import { exitNow } from "../system/process.ts";
import { escapeLine, showBytes } from "../text/display.ts";
import { Refusal } from "../text/refusal.ts";
import { allOf, commandAfterDashes, durationMs, type OptionValue, oneOf } from "./arguments.ts";

type Flags = Record<
  | "acp"
  | "agent"
  | "policy"
  | "rule"
  | "domain"
  | "engine"
  | "reserve"
  | "audit"
  | "log"
  | "quiet"
  | "strict"
  | "waitForApproval",
  OptionValue
>;

const FOLDER_VARIABLE = /^(HOME|XDG_STATE_HOME|XDG_CONFIG_HOME)=/;

function readOptions(flags: Flags): ExecOptions {
  const engine = oneOf("engine", flags.engine) ?? "auto";
  if (!["auto", ...ENGINE_NAMES].includes(engine)) {
    throw new Refusal(`there is no engine \`${escapeLine(engine)}\``, `Choose auto, ${ENGINE_NAMES.join(" or ")}.`);
  }
  const reserved = allOf("reserve", flags.reserve);
  const unknown = reserved.find((kind) => !Object.hasOwn(RESERVATIONS, kind));
  if (unknown !== undefined) {
    throw new Refusal(`\`${unknown}\` cannot be reserved`, `Choose ${Object.keys(RESERVATIONS).join(" or ")}.`);
  }
  const agent = oneOf("agent", flags.agent) as ExecOptions["agent"];
  if (agent !== undefined && agent !== "none" && !AGENT_NAMES.includes(agent)) {
    throw new Refusal(
      `\`${escapeLine(agent)}\` is no agent that actplane knows`,
      `Choose ${AGENT_NAMES.join(", ")} or none.`,
    );
  }
  const wait = oneOf("wait-for-approval", flags.waitForApproval);
  return {
    agent,
    policies: allOf("policy", flags.policy),
    rules: allOf("rule", flags.rule),
    domain: oneOf("domain", flags.domain),
    engine: engine as EngineChoice,
    reserved: reserved as Reservation[],
    audit: [flags.audit].flat().at(-1) === true,
    log: oneOf("log", flags.log),
    approvalWaitMs: wait === undefined ? undefined : durationMs(wait),
    strict: [flags.strict].flat().at(-1) === true,
    quiet: [flags.quiet].flat().at(-1) === true,
  };
}

/** Under sudo, root is needed only to start the kernel engine's helper. */
async function leaveSudo(command: CommandLine, { engine }: ExecOptions): Promise<Opened> {
  const invoker = sudoInvoker();
  if (!invoker) return {};
  const bpf = candidatesFor(engine).includes("bpf") ? openEngine("bpf") : undefined;
  await bpf?.catch(() => {});
  command.setVariables(becomeInvoker(invoker));
  return { bpf };
}

/** Paths are text in this process, so rules that were built on such a folder's name would match nothing. */
function requireUtf8Folders({ environment }: CommandLine): void {
  const inexact = environment.find((entry) => FOLDER_VARIABLE.test(entry) && toBytes(fromBytes(entry)) !== entry);
  if (!inexact) return;
  throw new Refusal(
    `the folder in ${showBytes(inexact)} has a name that is not UTF-8, so no rule could protect its files`,
    "Rename it, or set the variable to another folder.",
  );
}

/** To a command that is no known agent, `acp` can be any word. An editor gives its agent a pipe or a socket. */
function talksToEditor(words: string[], { acp }: Flags): boolean {
  if (acp !== undefined) return [acp].flat().at(-1) === true;
  return (
    speaksAcp(words) &&
    (recogniseAgent(words) !== undefined || /^(pipe|socket):/.test(readLink("/proc/self/fd/0") ?? ""))
  );
}

export async function exec(stray: string[], flags: Flags): Promise<never> {
  const inheritedState = captureInheritedState();
  const options = readOptions(flags);
  const command = new CommandLine(commandAfterDashes(), exactEnvironment());
  if (stray.length || command.argv.length === 0) {
    throw new Refusal(
      "the command goes after `--`",
      `As in: actplane exec -- ${escapeLine([...stray, ...command.words].join(" ")) || "codex"}`,
    );
  }
  requireUtf8Folders(command);
  const nested = insideRun();
  const opened: Opened = nested ? {} : await leaveSudo(command, options);
  if (talksToEditor(command.words, flags))
    options.editor = new (await import("../launch/editor.ts")).EditorConnection();
  // First, so that its start-up overlaps with reading and compiling the policy.
  const child = new CommandProcess(inheritedState);
  try {
    if (nested) exitNow(await (await import("../launch/nested.ts")).launchNested(child, command, options));
    // So does the engine's. If it fails, the launch says so.
    const likely = await likelyEngine(options.engine);
    opened[likely] ??= openEngine(likely);
    const settled = opened[likely].catch(() => {});
    // Opening seccomp only starts the supervisor's thread, whereas opening bpf lasts until its programs are loaded.
    if (likely === "seccomp") await settled;
    exitNow(await (await import("../launch/launch.ts")).launch(child, command, options, opened));
  } catch (error) {
    child.kill();
    child.close();
    // A signal ended it, as it would have ended the command.
    if (error instanceof Interrupted && error.status > 128) exitNow(error.status);
    throw error;
  }
}
