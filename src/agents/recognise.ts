import { AGENT_NAMES, type AgentName, PROFILES } from "./catalogue.ts";
import { findOption, optionsOf, optionValue } from "./options.ts";

export interface Recognised {
  name: AgentName;
  /** The index in argv of the word that names the agent. Its own arguments follow. */
  at: number;
  /** Another program comes first and starts it, so the launched process is not yet the agent. */
  wrapped: boolean;
  /** The folder that `env -C` starts it in. */
  folder?: string;
}

/** Programs that run the command among their arguments, each with its options that take a value. */
const WRAPPERS: Record<string, string[]> = {
  env: ["-u", "--unset", "-C", "--chdir"],
  timeout: ["-s", "--signal", "-k", "--kill-after"],
  npx: ["-p", "--package"],
  ...Object.fromEntries(
    "nice ionice nohup setsid stdbuf time bunx pnpx npm pnpm yarn bun mise asdf direnv volta"
      .split(" ")
      .map((name) => [name, []]),
  ),
};
/** What stands between a wrapper and its command: an option, a variable, a duration, a subcommand, `.` or `node@22`. */
const WRAPPER_ARGUMENT = /^(-.*|\w+=.*|[\d.]+[smhd]?|exec|x|dlx|run|\w+@.*)$/s;

const programName = (path: string): string => path.slice(path.lastIndexOf("/") + 1).replace(/\.(js|exe)$/, "");

export const isWrapper = (word: string): boolean => Object.hasOwn(WRAPPERS, programName(word));

/** Whether a program runs the script that its first argument names. */
export const isInterpreter = (word: string): boolean =>
  /^(node(js)?|bun|deno|tsx|python[\d.]*|ruby|perl|(ba|da|z|k|fi)?sh)$/.test(programName(word));

function agentNamed(word: string): AgentName | undefined {
  const unversioned = word.replace(/(?<=.)@[^/]*$/, "");
  return AGENT_NAMES.find((name) => name === programName(word) || PROFILES[name].packages.includes(unversioned));
}

/**
 * The agent that a command line names: `codex`, `/path/to/codex`, `node codex.js`, `timeout 8h npx @openai/codex@latest`.
 * One that a script starts cannot be seen here, and is recognised by its exec: see arrival.ts.
 */
export function recogniseAgent(argv: string[]): Recognised | undefined {
  let valued: string[] | undefined;
  let wrapped = false;
  for (let at = 0; at < argv.length; at++) {
    const word = argv[at] as string;
    if (valued?.includes(word)) at++;
    else if (/^(-|\w+=)/.test(word) && valued) continue;
    else {
      const name = agentNamed(word);
      if (name) return { name, at, wrapped, folder: optionValue(argv.slice(0, at), ["-C", "--chdir"]) };
      wrapped ||= isWrapper(word);
      if (isWrapper(word) || programName(word) === "node") valued = WRAPPERS[programName(word)] ?? [];
      else if (!wrapped || !WRAPPER_ARGUMENT.test(word)) return undefined;
    }
  }
}

/** Whether the words start an agent for an editor: `gemini --acp`, `opencode acp`, or an adapter such as `codex-acp`. */
export function speaksAcp(argv: string[]): boolean {
  const words = optionsOf(argv.slice(recogniseAgent(argv)?.at ?? 0));
  const launches = isWrapper(argv[0] ?? "") || isInterpreter(argv[0] ?? "");
  const adapter = (launches ? argv : argv.slice(0, 1)).some((word) => /-acp(@[^/]*|\/dist\/index\.js)?$/.test(word));
  return adapter || words[1] === "acp" || findOption(words, ["--acp", "--experimental-acp"]) !== undefined;
}
