/** What the model is asked. It may have no tools, so the prompt holds all that it needs. */
import { LANGUAGE_GUIDE } from "../check/guide.ts";
import { describePack, findPack, PACK_NAMES } from "./catalogue.ts";
import type { Prose } from "./citations.ts";

const LISTED_FILES = 300;

const TASK = `Translate the instructions below into an actplane policy, which an operating system enforces on a coding agent.

- Answer with the whole policy in one \`\`\`ap code block. Change no file.
- Write a rule only for what the instructions say. Prefer a pack where one fits, and \`block\` to \`kill\`.
- Use this repository's real commands and paths. A rule that stops ordinary work is worse than no rule.
- For what is committed, pushed or left behind, use \`commit\`, \`push\` or \`finish\` with \`changes\`, \`adds\`, \`message\`,
  \`branch\` or \`passed\`. A regular expression must not match what the instruction allows.
- Above each \`rule\` and \`use\`, cite its instruction in a comment: \`# from line 12\` or \`# from lines 12-14\`.
- For each instruction about what no rule can see (design, meaning, judgement), write a comment:
  \`# cannot enforce line 7: a few words on why\`.
- Give each rule a \`because\` that says what to do instead, and a \`test\` with a violation and a near miss.`;

const section = (tag: string, text: string): string => `<${tag}>\n${text.trim()}\n</${tag}>`;

export function firstPrompt(prose: Prose, files: string[], starter: string): string {
  const depth = (file: string) => file.split("/").length;
  const shallowest = files.toSorted((a, b) => depth(a) - depth(b)).slice(0, LISTED_FILES);
  return [
    TASK,
    section("language", LANGUAGE_GUIDE),
    section("packs", PACK_NAMES.map((name) => describePack(findPack(name))).join("\n")),
    section("repository-files", shallowest.sort().join("\n")),
    "This generic policy shows the repository's test command and source folders:",
    section("generic-policy", starter),
    section("instructions", prose.lines.map((line, index) => `${index + 1}: ${line}`).join("\n")),
  ].join("\n\n");
}

export const retryPrompt = (first: string, draft: string, problems: string[]): string =>
  [
    first,
    section("your-last-draft", draft),
    section("problems", problems.join("\n")),
    "`actplane check` found these problems in your last draft. Answer with the whole corrected policy.",
  ].join("\n\n");
