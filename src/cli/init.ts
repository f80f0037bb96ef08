import { lstatSync } from "node:fs";
import { join, relative, resolve } from "node:path";
import { findPack } from "../init/catalogue.ts";
import { readRepository, type ScannedProject } from "../init/repository.ts";
import { type Survey, surveyRepository } from "../init/survey.ts";
import { type Draft, draftPolicy, packLines } from "../init/template.ts";
import { tokenNotes } from "../init/token-packs.ts";
import { normalizeText } from "../policy/lines.ts";
import { POLICY_NAME } from "../policy/policy.ts";
import { createFile, readPolicyFile } from "../project/files.ts";
import { escapeLine, escapeLines } from "../text/display.ts";
import { Refusal } from "../text/refusal.ts";
import { allOf, type OptionValue, oneOf } from "./arguments.ts";

interface Options {
  from: OptionValue;
  pack: OptionValue;
  agent: OptionValue;
  yes?: boolean;
}

export async function init(options: Options): Promise<number> {
  const packs = allOf("pack", options.pack).map(findPack);
  const from = oneOf("from", options.from);
  const agent = oneOf("agent", options.agent);
  if (from === undefined && agent !== undefined) throw new Refusal("--agent needs --from FILE");
  const repository = readRepository(process.cwd());
  const path = join(repository.root, POLICY_NAME);
  const shown = relative(process.cwd(), path);
  const survey = surveyRepository(repository);
  if (lstatSync(path, { throwIfNoEntry: false })) {
    const lines = packs.length > 0 ? `Add this to it:\n${packLines(packs, survey).text}` : "Edit it, or move it away.";
    throw new Refusal(`${shown} already exists, and init never overwrites a file`, lines);
  }

  const draft = from === undefined ? draftPolicy(survey, packs) : await fromProse(from, agent, repository, survey);
  draft.notes.push(...tokenNotes(Object.keys(process.env).sort(), draft.text));
  if (from !== undefined) {
    const used = Array.from(draft.text.matchAll(/^\s*use "([^"]*)"/gm), ([, name]) => name);
    const added = packs.filter(({ name }) => !used.includes(name));
    if (added.length > 0) draft.text += `\n${packLines(added, survey).text}\n`;
    console.log(escapeLines(draft.text));
    if (!options.yes && !confirm(`Write this to ${shown}?`)) {
      console.error("\nNothing was written. --yes writes the draft without asking.");
      return 1;
    }
  }
  createFile(path, draft.text);
  console.log(`Wrote ${shown}.`);
  for (const note of draft.notes) console.log(`  ${escapeLine(note)}`);
  const [prose] = from === undefined ? survey.instructions : [];
  if (prose && survey.forbidden.length)
    console.log(`  It leaves out \`${survey.forbidden[0]}\`, which ${prose} forbids.`);
  if (prose) console.log(`  For rules drafted from ${prose}, delete it and run: actplane init --from ${prose}`);
  console.log("Read it and commit it.");
  console.log("Then start your agent under it: actplane exec -- codex");
  return 0;
}

async function fromProse(
  file: string,
  asked: string | undefined,
  repository: ScannedProject,
  survey: Survey,
): Promise<Draft> {
  const text = normalizeText(readPolicyFile(resolve(file), file));
  if (!text.trim()) throw new Refusal(`${file} is empty, so there is nothing to translate`);
  const { chooseAgent, translate } = await import("../init/translate.ts");
  const agent = chooseAgent(asked);
  console.error(escapeLine(`Asking ${agent} to translate ${file}. It cannot change the project.`));
  const prose = { name: relative(repository.root, resolve(file)), lines: text.split("\n") };
  return { text: await translate(agent, prose, repository, draftPolicy(survey, []).text), notes: [] };
}
