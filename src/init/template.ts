/** Writes the text of a first policy. */
import { escapeLine } from "../text/display.ts";
import { findPack, type Pack } from "./catalogue.ts";
import { literalName, literalPattern, type Suite, type Survey } from "./survey.ts";
import type { TaskName } from "./task.ts";

/** Packs that no ordinary work runs into. */
const DEFAULT_PACKS = [
  "workspace",
  "no-force-push",
  "no-skip-hooks",
  "no-destructive-git",
  "no-planting",
  "no-outside-signals",
  "no-committed-secrets",
  "no-publishing",
  "unreadable-credentials",
];
/** Packs that depend on how a team works, so they are offered in a comment. */
const OFFERED_PACKS = ["no-push-to-main", "lint-before-commit", "lockfiles-read-only", "secrets-stay-local"];
const TASKS: string[] = ["test", "lint", "format", "generate"] satisfies TaskName[];

const HEADER = `# Rules for coding agents, enforced by \`actplane exec -- AGENT\`.
# After a change, run \`actplane check\`. \`actplane help language\` explains the syntax.`;

const strings = (patterns: string[]): string => patterns.map((pattern) => `"${pattern}"`).join(" ");

/** This repository's value for a pack's parameter, if it has one. */
function argumentFor(pack: Pack, parameter: string, survey: Survey): string[] | undefined {
  const { suites, tasks, toolchains, defaultBranch = "main" } = survey;
  if (TASKS.includes(parameter)) return tasks[parameter as TaskName]?.words;
  if (parameter === "code") return [...new Set(suites.flatMap(({ code }) => code))];
  if (parameter === "ignore" && pack.parameters.some(({ name }) => name === "code")) {
    return [...new Set(suites.flatMap(({ ignore }) => ignore))];
  }
  if (parameter === "manager") {
    const manager = toolchains.find(({ name }) => pack.name.startsWith(name))?.manager;
    return manager ? [manager] : undefined;
  }
  if (parameter !== "branches" || /^(main|master)$/.test(defaultBranch)) return undefined;
  return [literalPattern(defaultBranch), "main", "master"];
}

/** A command that the pack needs and the repository does not name. Its default would never be run here. */
const unknownCommand = (pack: Pack, survey: Survey): string | undefined =>
  pack.parameters.find(({ name }) => TASKS.includes(name) && !argumentFor(pack, name, survey))?.name;

/** `lists` are the names that the policy has already given to the same values. */
function useLine(pack: Pack, survey: Survey, lists: string[]): string {
  const given = pack.parameters.flatMap(({ name }) => {
    const value = argumentFor(pack, name, survey);
    return value?.length ? [`${name} = ${lists.includes(name) ? `$${name}` : strings(value)}`] : [];
  });
  const missing = unknownCommand(pack, survey);
  return [`use "${pack.name}"`, ...(missing ? [`${missing} = "PROGRAM" "ARGUMENT"`] : []), ...given].join(" ");
}

function suiteRule(suite: Suite, prefix: string): string {
  const { commands, folder } = suite;
  const files = `$${prefix}code${suite.ignore.length > 0 ? ` except $${prefix}ignore` : ""}`;
  const where = folder && ` in "./${literalPattern(folder)}"`;
  const passes = commands.map(({ words }) => `passed ${strings(words)}${where} on ${files}`);
  const typed = `\`${commands[0].typed}\`${folder && ` in ${escapeLine(folder).replace(/["\\]/g, "\\$&")}`}`;
  const lines = [
    "# The tests must have passed on these files as they are committed.",
    `let ${prefix}code = ${strings(suite.code)}`,
    suite.ignore.length > 0 && `let ${prefix}ignore = ${strings(suite.ignore)}`,
    "",
    `rule ${prefix}tests-before-commit:`,
    `  block commit if changes ${files}`,
    `    unless ${passes.join("\n      or ")}`,
    `  because "Run ${typed} after your last edit, fix what fails, then commit."`,
  ];
  return lines.filter((line) => line !== false).join("\n");
}

/** It expects only a refusal, so that it still passes when further rules guard a commit. */
function testBlock({ commands, sample }: Suite): string {
  const words = commands[0].typed.replace(/^(uv|poetry|pdm) run /, "").split(" ");
  return `test "an edit makes the last pass stale":
  exec ${strings(words)} exits 0
  write "${literalName(sample)}"
  commit => block`;
}

function testSections({ suites }: Survey): string[] {
  const [first] = suites;
  if (!first) return [];
  const taken = new Set<string>();
  const rules = suites.map((suite, index) => {
    const own = suite.commands.at(-1)?.words ?? [];
    const name = `${suite.folder || own[0]}-`.toLowerCase().replace(/[^a-z0-9]+/g, "-");
    const prefix = /^[a-z]/.test(name) && !taken.has(name) ? name : `suite${index + 1}-`;
    taken.add(prefix);
    return suiteRule(suite, suites.length > 1 ? prefix : "");
  });
  return [...rules, testBlock(first)];
}

export interface Draft {
  text: string;
  /** What the person should know about it. */
  notes: string[];
}

/** A `use` line for each pack. One whose command is not known is left as a comment. */
export function packLines(packs: Pack[], survey: Survey, lists: string[] = []): Draft {
  const notes: string[] = [];
  const lines = packs.map((pack) => {
    const missing = unknownCommand(pack, survey);
    if (missing)
      notes.push(`Found no ${missing} command, so ${pack.name} is off. Fill in its line and remove the \`#\`.`);
    return `# ${pack.summary}\n${missing ? "# " : ""}${useLine(pack, survey, lists)}`;
  });
  return { text: lines.join("\n"), notes };
}

export function draftPolicy(survey: Survey, requested: Pack[]): Draft {
  const names = new Set([...DEFAULT_PACKS, ...requested.map(({ name }) => name), "tests-before-commit"]);
  // Where there are tests, the policy has its own rule for them.
  if (survey.suites.length > 0) names.delete("tests-before-commit");
  const lists = survey.suites.length === 1 ? ["code", "ignore"] : [];
  const uses = packLines([...names].map(findPack), survey, lists);
  const offered = OFFERED_PACKS.filter((name) => !names.has(name))
    .map(findPack)
    .filter((pack) => !unknownCommand(pack, survey))
    .map((pack) => `# ${useLine(pack, survey, lists)}`);
  const more = ["# More rules, if the project works this way. `actplane packs` lists them all.", ...offered];
  const gates = survey.suites.map(
    ({ commands, folder }) =>
      `A commit needs \`${commands[0].typed}\` to pass${folder && ` in ${folder}`} after the last edit.`,
  );
  return {
    text: `${[HEADER, ...testSections(survey), uses.text, more.join("\n")].join("\n\n")}\n`,
    notes: [...gates, ...uses.notes],
  };
}
