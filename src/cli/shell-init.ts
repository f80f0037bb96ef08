import { basename } from "node:path";
import { AGENT_NAMES } from "../agents/catalogue.ts";
import { SELF } from "../system/self.ts";
import { Refusal } from "../text/refusal.ts";
import { print } from "./print.ts";
import { SHELLS } from "./shell/scripts.ts";

export function shellInit(given = process.env.SHELL ?? "bash"): Promise<void> {
  const name = basename(given);
  const shell = Object.hasOwn(SHELLS, name) ? SHELLS[name] : undefined;
  if (!shell)
    throw new Refusal(`\`${name}\` is no shell that actplane knows`, `Choose from ${Object.keys(SHELLS).join(", ")}.`);
  const self = SELF.map(shell.quote).join(" ");
  const wrappers = AGENT_NAMES.filter((agent) => Bun.which(agent)).map((agent) => shell.wrapper(self, agent));
  return print([...wrappers, shell.completion(self)].join("\n"));
}
