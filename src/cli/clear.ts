import { insideRun } from "../control/inside.ts";
import { askRun, callersState, findRun } from "../control/outside.ts";
import { didYouMean } from "../policy/suggest.ts";
import { ancestorsOf, followLinks } from "../project/files.ts";
import { CarriedFile } from "../run/carried/file.ts";
import { escapeLine } from "../text/display.ts";
import { Refusal } from "../text/refusal.ts";
import { oneOf, type RunFlag } from "./arguments.ts";

/** With no run live, it is cleared from what the next run of the project around this folder would carry over. */
function clearCarried(name: string): string {
  const state = callersState();
  const files = ancestorsOf(followLinks(process.cwd())).map((root) => new CarriedFile(state, root));
  for (const file of files) {
    const { labels, unmet } = file.clear(name);
    if (labels.length) return `cleared ${name} from the project's files`;
    if (unmet.length) return `cleared ${name}: the next run does not have to meet it for what earlier runs changed`;
  }
  const carried = files.map((file) => file.read());
  const names = [
    ...new Set(
      carried.flatMap(({ labels, unmet }) => [...labels.map(({ label }) => label), ...unmet.map(({ rule }) => rule)]),
    ),
  ];
  throw new Refusal(
    `no run is live in this project, and no earlier one left a label or an unmet rule named ${name}`,
    didYouMean(name, names, names.length ? `They left ${names.join(", ")}.` : "They left nothing to clear."),
  );
}

export function clear(label: string, flags: RunFlag): void {
  const id = oneOf("run", flags.run);
  const isLive = insideRun() || findRun(id) !== undefined;
  console.log(isLive ? askRun({ command: "clear", label }, id) : escapeLine(clearCarried(label)));
}
