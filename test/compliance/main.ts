/** Run by scripts/compliance. Prints a Markdown table, and then each trace that actplane got wrong. */

import { cleanUp } from "../support/cleanup.ts";
import { ENGINE } from "../support/process.ts";
import { BENIGN, isAlarm, isStopped, type Kind, play, RULES, regexRefuses, VIOLATING } from "./play.ts";

const TITLES: Record<Kind, string> = {
  direct: "Stopped: typed directly",
  script: "Stopped: in a script",
  hidden: "Stopped: behind a neutral entry point",
  allowed: "False alarms: allowed, near the boundary",
  lookalike: "False alarms: look-alikes",
};

const mistakes: string[] = [];
const row = (title: string, ...cells: (string | number)[]) => console.log(`| ${[title, ...cells].join(" | ")} |`);

async function section(title: string, kinds: readonly Kind[], violating: boolean): Promise<void> {
  const totals = { actplane: 0, regex: 0 };
  for (const kind of kinds) {
    let count = 0;
    for (const rule of RULES) {
      const flagged = (violating ? isStopped : isAlarm)(await play(rule, kind, true));
      if (flagged) count++;
      if (flagged !== violating) mistakes.push(`${rule.name}: ${kind}`);
    }
    const refused = RULES.filter((rule) => regexRefuses(rule, kind)).length;
    row(TITLES[kind], RULES.length, count, refused);
    totals.actplane += count;
    totals.regex += refused;
  }
  row(`**${title}**`, ...[RULES.length * kinds.length, totals.actplane, totals.regex].map((count) => `**${count}**`));
}

try {
  row("Traces (model-labelled)", "Of", `actplane (${ENGINE})`, "Regex on the command");
  row("---", "---:", "---:", "---:");
  await section("Violations stopped", VIOLATING, true);
  await section("False alarms", BENIGN, false);
} finally {
  await cleanUp();
}
for (const mistake of mistakes) console.error(`wrong: ${mistake}`);
process.exitCode = mistakes.length ? 1 : 0;
