import { homedir } from "node:os";
import type { Layer } from "../compile/layer.ts";
import { HARNESS } from "../policy/policy.ts";
import { survey } from "../policy/survey.ts";
import { readSmallFile } from "../project/files.ts";
import type { CommandLine } from "../run/command-line.ts";
import { SELF } from "../system/self.ts";
import { Refusal } from "../text/refusal.ts";
import { unmetNeeds } from "./needs.ts";
import { type Attachment, findOption, type Launch, type Profile } from "./profile.ts";
import { PROFILES } from "./profiles.ts";
import type { Recognised } from "./recognise.ts";

/** One launch of a known agent, with its hooks attached to `command`. */
export class AgentSession {
  /** For `Guard.harness`. */
  readonly harness: string[];
  /** How the paths of its state begin. */
  readonly state: string[];
  private readonly profile: Profile;
  private readonly launch: Launch;
  private readonly attachment: Attachment;

  constructor(
    private readonly recognised: Recognised,
    command: CommandLine,
    folder: string,
  ) {
    const { name, at, fetched } = recognised;
    const { words } = command;
    const home = process.env.HOME || homedir();
    this.profile = PROFILES[name];
    this.launch = { args: words.slice(at + 1), self: SELF, folder, home, environment: process.env };
    const elsewhere = findOption(this.launch.args, this.profile.elsewhere);
    if (elsewhere) {
      throw new Refusal(
        `with \`${elsewhere}\`, ${this.profile.title} runs its tools outside this run, where no rule binds them`,
        "Leave it out, or put `actplane exec` around the process that does run them.",
      );
    }
    // A program that is not a shim is the harness already, and must not hand the label to a tool of the same name.
    const shim = !fetched && (at > 0 || isScript(words[0] as string));
    this.harness = shim ? this.profile.harness(this.launch) : [];
    this.state = this.profile.state(this.launch).map((path) => path.replace("*", ""));
    this.attachment = this.profile.attach(this.launch);
    command.setWords([...words.slice(0, at + 1), ...this.attachment.args]);
    command.setVariables(this.attachment.environment ?? {});
  }

  warnings(layers: Layer[]): string[] {
    const { title, hookless } = this.profile;
    const warnings = unmetNeeds(this.profile, this.launch, layers);
    const off = findOption(this.launch.args, hookless);
    if (off) warnings.push(`\`${off}\` turns off the hooks of ${title}, so only its shell commands get reasons`);
    if (this.recognised.fetched && layers.some(testsHarness)) {
      warnings.push(`${HARNESS} is on the package runner, not on ${title}\n  Install it, and launch it directly.`);
    }
    return warnings;
  }

  close(): void {
    this.attachment.detach?.();
  }
}

const testsHarness = ({ policy }: Layer): boolean =>
  survey(policy).terms.some((term) => term.kind === "label" && term.name === HARNESS);

const isScript = (program: string): boolean => readSmallFile(Bun.which(program) ?? "", 2) === "#!";
