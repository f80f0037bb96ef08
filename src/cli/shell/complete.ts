/** Completions for every shell, taken from the commands that the dispatcher really has. */
import type { CAC } from "cac";
import { AGENT_NAMES } from "../../agents/catalogue.ts";
import { findPack, PACK_NAMES } from "../../init/catalogue.ts";
import { SHELLS } from "./scripts.ts";

type Candidate = [word: string, description?: string];

const bare = (words: readonly string[]): Candidate[] => words.map((word) => [word]);
const packs = (): Candidate[] => PACK_NAMES.map((name) => [name, findPack(name).summary]);

/** The values of an option, or of a command's first argument. */
const VALUES = new Map<string, () => Candidate[]>([
  ["--engine", () => bare(["auto", "bpf", "seccomp"])],
  ["--agent", () => bare(AGENT_NAMES)],
  ["--pack", packs],
  ["packs", packs],
  ["shell-init", () => bare(Object.keys(SHELLS))],
  ["rule", () => bare(["add", "remove"])],
  ["help", () => bare(["language"])],
]);

function candidates(cli: CAC, before: string[], current: string): Candidate[] {
  const [name] = before;
  const previous = before.at(-1) ?? "";
  const command = name === undefined ? cli.globalCommand : cli.commands.find((each) => each.isMatched(name));
  if (!command) return [];
  if (before.includes("--")) return before.indexOf("--") === before.length - 1 ? bare(AGENT_NAMES) : [];
  const flagsOf = (rawName: string): string[] => rawName.match(/--[\w-]+/g) ?? [];
  const takesValue = command.options.some(
    ({ rawName, isBoolean }) => !isBoolean && flagsOf(rawName).includes(previous),
  );
  if (takesValue) return VALUES.get(previous)?.() ?? [];
  if (current.startsWith("-")) {
    const help = name === undefined ? [] : cli.globalCommand.options.filter((option) => option.name === "help");
    const options = [...command.options, ...help];
    return options.flatMap(({ rawName, description }) =>
      flagsOf(rawName).map((flag): Candidate => [flag, description]),
    );
  }
  if (name === undefined) return cli.commands.map((each) => [each.name, each.description]);
  return (before.length === 1 && VALUES.get(name)?.()) || [];
}

/** One line for each candidate for the last of `words`. With none, the shell offers file names. */
export function complete(cli: CAC, words: string[]): string {
  const current = words.at(-1) ?? "";
  const matching = candidates(cli, words.slice(0, -1), current).filter(([word]) => word.startsWith(current));
  return matching.map((candidate) => `${candidate.join("\t")}\n`).join("");
}
