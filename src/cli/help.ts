import type { CAC } from "cac";
import { LANGUAGE_GUIDE } from "../check/guide.ts";
import { escapeLine } from "../text/display.ts";
import { Refusal } from "../text/refusal.ts";

export function help(cli: CAC, topic: string | undefined): void {
  const command = topic === undefined ? cli.globalCommand : cli.commands.find((each) => each.isMatched(String(topic)));
  if (command) command.outputHelp();
  else if (topic === "language") console.log(LANGUAGE_GUIDE.trimEnd());
  else throw new Refusal(`there is no help on \`${escapeLine(topic ?? "")}\``, "Name a command, or `language`.");
}
