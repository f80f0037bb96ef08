/** Reads each pack's own description from its comments. */
import { PACKS } from "../../policies/index.ts";
import { didYouMean } from "../policy/suggest.ts";
import { Refusal } from "../text/refusal.ts";

interface Parameter {
  name: string;
  description: string;
  /** The default, as policy text. */
  value: string;
}

export interface Pack {
  name: string;
  summary: string;
  parameters: Parameter[];
  text: string;
}

export const PACK_NAMES = Object.keys(PACKS);

/** A pack's first line is its summary, and the comment above each `let` describes that parameter. */
export function findPack(name: string): Pack {
  const text = Object.hasOwn(PACKS, name) ? PACKS[name] : undefined;
  if (text === undefined) {
    throw new Refusal(`there is no pack \`${name}\``, didYouMean(name, PACK_NAMES, "`actplane packs` lists them."));
  }
  const lets = text.matchAll(/^# (.*)\nlet ([\w-]+) = (.*(?:\n +".*)*)/gm);
  const parameters = Array.from(lets, ([, description = "", name = "", value = ""]) => ({
    name,
    description,
    value: value.replace(/\n +/g, " "),
  }));
  return { name, summary: text.slice("# ".length, text.indexOf("\n")), parameters, text };
}

export function describePack({ name, summary, parameters }: Pack): string {
  const lines = parameters.map(({ name, description, value }) => `    ${name}: ${description}\n      default ${value}`);
  return [name, `  ${summary}`, ...lines].join("\n");
}
