import { homedir } from "node:os";
import { join } from "node:path";
import type { Layer } from "../compile/layer.ts";
import { readSmallFile } from "../project/files.ts";
import { refuseToolRule } from "../run/agent.ts";
import type { CommandLine } from "../run/command-line.ts";
import { SELF } from "../system/self.ts";
import { Refusal } from "../text/refusal.ts";
import { ATTACH } from "./attach/attach.ts";
import type { Attachment, Launch } from "./attach/attachment.ts";
import { PROFILES, type Profile } from "./catalogue.ts";
import { unmetNeeds } from "./needs.ts";
import { findOption, optionsOf, workFolderOf } from "./options.ts";
import { type Recognised, speaksAcp } from "./recognise.ts";
import { statePaths } from "./state.ts";

const LARGEST_SETTINGS = 1 << 20;

/** One start of a known agent. */
export class AgentSession {
  readonly profile: Profile;
  /** How the paths of its state begin. */
  readonly state: string[];
  private readonly launch: Launch;
  private attachment?: Attachment;

  /** `cwd` is where the command is started, and `folder` takes the files that carry the hooks. */
  constructor(
    private readonly recognised: Pick<Recognised, "name" | "at">,
    private readonly command: CommandLine,
    { cwd, folder }: Pick<Launch, "cwd" | "folder">,
  ) {
    this.profile = PROFILES[recognised.name];
    const args = command.words.slice(recognised.at + 1);
    const environment = command.variables;
    const home = environment.HOME || homedir();
    this.launch = { args, self: SELF, folder, cwd: workFolderOf(this.profile, args, cwd), home, environment };
    this.state = statePaths(this.profile, this.launch).map((path) => path.replace("*", ""));
    const elsewhere = findOption(args, this.profile.elsewhere);
    if (!elsewhere) return;
    throw new Refusal(
      `with \`${elsewhere}\`, ${this.profile.title} runs its tools outside this run, where no rule binds them`,
      "Leave it out, or put `actplane exec` around the process that does run them.",
    );
  }

  /** Edits the command so that the agent calls actplane's hooks. */
  attach(): void {
    const { command, recognised, launch } = this;
    if (this.isUtility) return;
    this.attachment = ATTACH[recognised.name](launch);
    command.setWords([...command.words.slice(0, recognised.at + 1), ...this.attachment.args]);
    command.setVariables(this.attachment.environment ?? {});
  }

  /** The option, variable or settings file that switches its hooks off. */
  get hooksOff(): string | undefined {
    const { args, environment, cwd } = this.launch;
    const { hookless, hooklessVariables = [], hooklessSetting: { text, inState, inProject } = {} } = this.profile;
    const files = [
      ...(inState ? [join(this.state[0] ?? "", inState)] : []),
      ...(inProject ?? []).map((file) => join(cwd, file)),
    ];
    return (
      findOption(args, hookless) ??
      hooklessVariables.find((name) => /^(1|true)$/i.test(environment[name] ?? "")) ??
      text?.exec(optionsOf(args).join(" "))?.[0] ??
      files.find((file) => text?.test(readSmallFile(file, LARGEST_SETTINGS)))
    );
  }

  /** Refuses to start the agent if some rule would not hold. `relayed`: actplane sits between it and any editor. */
  admit(layers: Pick<Layer, "policy" | "audit">[], relayed: boolean): void {
    const { profile, hooksOff, launch, recognised } = this;
    if (this.isUtility) return;
    if (hooksOff) refuseToolRule(layers, `\`${hooksOff}\` turns them off`, "Start the agent with its hooks on.");
    if (!speaksAcp([recognised.name, ...launch.args])) return;
    if (profile.noToolHooksUnderEditor)
      refuseToolRule(layers, `under an editor ${profile.title} calls none for a tool`);
    if (relayed) return;
    throw new Refusal(
      `${profile.title} would have an editor write its files and run its commands, outside this run`,
      "Launch with `actplane exec --acp`.",
    );
  }

  /** The folder that it works in. */
  get cwd(): string {
    return this.launch.cwd;
  }

  private get isUtility(): boolean {
    return this.profile.utilities?.includes(this.launch.args[0] ?? "") ?? false;
  }

  warnings(layers: Layer[]): string[] {
    const { profile, hooksOff } = this;
    const warnings = unmetNeeds(profile, this.launch, layers);
    if (!hooksOff) return warnings;
    return [
      ...warnings,
      `\`${hooksOff}\` turns off the hooks of ${profile.title}, so only its shell commands get reasons`,
    ];
  }

  close(): void {
    this.attachment?.detach?.();
  }
}
