/** Has the user's agent turn prose into a policy, until the draft passes `check`. */
import { AGENT_NAMES, type AgentName, PROFILES } from "../agents/catalogue.ts";
import { SELF } from "../system/self.ts";
import { plural } from "../text/display.ts";
import { Refusal } from "../text/refusal.ts";
import { type Prose, quoteSources } from "./citations.ts";
import { firstPrompt, retryPrompt } from "./prompt.ts";
import type { ScannedProject } from "./repository.ts";
import { reviewDraft } from "./review.ts";

const ATTEMPTS = 4;
const READ_ONLY = ["--rule", 'use "workspace"', "--rule", 'use "read-only-reviewer"'];
const ANSWER_BYTES = 4 << 20;

export function chooseAgent(asked: string | undefined): AgentName {
  const candidates = AGENT_NAMES.filter((name) => asked === undefined || name === asked);
  const known = AGENT_NAMES.join(", ");
  if (candidates.length === 0)
    throw new Refusal(`\`${asked}\` is no agent that actplane knows`, `Choose from ${known}.`);
  const installed = candidates.find((name) => Bun.which(name));
  if (installed) return installed;
  const remedy = "Install one, or run `actplane init` without --from.";
  throw new Refusal(`found no agent to translate with: looked for ${candidates.join(", ")} on PATH`, remedy);
}

async function ask(agent: AgentName, prompt: string, cwd: string): Promise<string> {
  const child = Bun.spawn([...SELF, "exec", "--quiet", ...READ_ONLY, "--", agent, ...PROFILES[agent].oneShot], {
    cwd,
    env: { ...process.env, PWD: cwd },
    stdin: Buffer.from(prompt),
    stderr: "pipe",
    maxBuffer: ANSWER_BYTES,
  });
  const [answer, chatter, status] = await Promise.all([child.stdout.text(), child.stderr.text(), child.exited]);
  if (status === 0) return answer;
  const lastLines = `${chatter}${answer}`.trim().split("\n").slice(-8).join("\n  ");
  throw new Refusal(`${agent} failed with status ${status}, so nothing was written`, lastLines);
}

/** The last code block of an answer, preferring one that is marked as a policy. */
function draftIn(answer: string): string {
  const blocks = [...answer.replaceAll("\r\n", "\n").matchAll(/^```(\w*) *\n(.*?)^``` *$/gms)];
  return (blocks.findLast((block) => block[1] === "ap") ?? blocks.at(-1))?.[2] ?? answer;
}

export async function translate(
  agent: AgentName,
  prose: Prose,
  repository: ScannedProject,
  starter: string,
): Promise<string> {
  const first = firstPrompt(prose, repository.files, starter);
  for (let attempt = 1, prompt = first; ; attempt++) {
    const draft = draftIn(await ask(agent, prompt, repository.root));
    const { errors, warnings } = reviewDraft(draft, repository.root, prose);
    // A warning is worth one more try, but it may be about a file that does not exist yet.
    const problems = attempt === 1 ? [...errors, ...warnings] : errors;
    if (problems.length === 0) {
      for (const warning of warnings) console.error(warning);
      return quoteSources(draft, prose);
    }
    if (attempt === ATTEMPTS) {
      const message = `${agent}'s draft still fails \`actplane check\` after ${ATTEMPTS} tries, so nothing was written`;
      throw new Refusal(message, problems.join("\n"));
    }
    console.error(`Draft ${attempt} has ${plural(problems.length, "problem")}. Asking for another.`);
    prompt = retryPrompt(first, draft, problems);
  }
}
