import type { CAC } from "cac";
import { didYouMean } from "../policy/suggest.ts";
import { escapeLine } from "../text/display.ts";
import { Refusal } from "../text/refusal.ts";

/** Words the refusal of a command line that names no command, or about which cac has made `complaint`. */
export function misuse(cli: CAC, complaint: unknown): Refusal {
  const command = cli.matchedCommand;
  if (!command) {
    const [name = ""] = cli.args;
    const names = [...cli.commands.map((each) => each.name), "--version"];
    return new Refusal(
      `unknown command \`${escapeLine(name)}\``,
      didYouMean(name, names, "`actplane --help` lists them."),
    );
  }
  const message = escapeLine((complaint as Error).message);
  const usage = `Usage: actplane ${command.usageText ?? command.rawName}`;
  const unknown = /^Unknown option `(.*)`$/s.exec(message)?.[1];
  if (unknown === undefined) return new Refusal(message.replace(/^Unused args:/, "unexpected argument"), usage);
  const options = command.options.map(({ name }) => `--${name}`);
  return new Refusal(`\`${command.name}\` has no option \`${unknown}\``, didYouMean(unknown, options, usage));
}
