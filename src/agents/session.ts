import { closeSync, openSync, readSync } from "node:fs";
import type { Layer } from "../compile/layer.ts";
import { HARNESS } from "../policy/policy.ts";
import { Refusal } from "../run/refusal.ts";
import { readStrings } from "../system/proc.ts";
import type { Heard } from "./attribution.ts";
import { briefing } from "./briefing.ts";
import { Courier, type Finish } from "./courier.ts";
import type { Moment, Telling } from "./hook-protocol.ts";
import { unmetNeeds } from "./needs.ts";
import { type Attachment, type Environment, findOption, type Launch, type Profile } from "./profile.ts";
import { PROFILES } from "./profiles.ts";
import type { Recognised } from "./recognise.ts";

export interface SessionOptions extends Omit<Launch, "args"> {
  recognised: Recognised;
  argv: string[];
}

export interface RunView {
  layers(): Layer[];
  /** Judges and logs the caller's `finish`. */
  finish(): Promise<Finish[]>;
}

/** One launch of a known agent: how to start it, and the way from the run's reasons to its hooks. */
export class AgentSession {
  readonly argv: string[];
  readonly environment: Environment;
  readonly guard: { harness: string[]; daemons: string[] };
  private readonly profile: Profile;
  private readonly launch: Launch;
  private readonly attachment: Attachment;
  private readonly courier = new Courier();
  private readonly state: string[];

  constructor(private readonly options: SessionOptions) {
    const { argv, recognised, environment } = options;
    this.profile = PROFILES[recognised.name];
    this.launch = { ...options, args: argv.slice(recognised.at + 1) };
    const elsewhere = findOption(this.launch.args, this.profile.elsewhere);
    if (elsewhere) {
      throw new Refusal(
        `with \`${elsewhere}\`, ${this.profile.title} runs its tools outside this run, where no rule binds them`,
        "Leave it out, or put `actplane exec` around the process that does run them.",
      );
    }
    // A program that is not a shim is the harness already, and must not hand the label to a tool of the same name.
    const shim = !recognised.fetched && (recognised.at > 0 || isScript(argv[0] as string, environment));
    this.guard = { harness: shim ? this.profile.harness(options) : [], daemons: this.profile.daemons(options) };
    this.state = this.profile.state(options).map((path) => path.replace("*", ""));
    this.attachment = this.profile.attach(this.launch);
    this.argv = [...argv.slice(0, recognised.at + 1), ...this.attachment.args];
    this.environment = { ...environment, ...this.attachment.environment };
  }

  warnings(layers: Layer[]): string[] {
    const { title, hookless } = this.profile;
    const warnings = unmetNeeds(this.profile, this.launch, layers);
    const off = findOption(this.launch.args, hookless);
    if (off) {
      warnings.push(
        `\`${off}\` turns off the hooks of ${title}: only shell commands get reasons, and \`finish\` waits for the exit`,
      );
    }
    const testsHarness = layers.some(({ policy }) => JSON.stringify(policy.rules).includes(`"name":"${HARNESS}"`));
    if (this.options.recognised.fetched && testsHarness) {
      warnings.push(`${HARNESS} is on \`${this.argv[0]}\`, not on ${title}\n  Install it, and launch it directly.`);
    }
    return warnings;
  }

  /** Call it while the actor is still held, so that its session leader is there to be looked at. */
  hear(heard: Heard): void {
    this.courier.hear(heard, {
      leader: (!heard.ownSession && readStrings(heard.actor.session, "cmdline")) || [],
      isState: (path) => this.state.some((prefix) => path.startsWith(prefix)),
    });
  }

  onHook(payload: unknown, run: RunView): Promise<Telling> {
    const rules = { briefing: () => briefing(run.layers()), finish: () => run.finish() };
    return this.courier.answer(checked(payload as Moment), rules);
  }

  close(): void {
    this.attachment.detach?.();
  }
}

export const openAgentSession = (options: SessionOptions): AgentSession => new AgentSession(options);

/** Any process of the run can send a moment, and a call is kept and read later, when nothing may throw. */
function checked(moment: Moment): Moment {
  if (moment.kind !== "before") return moment;
  const { id, tool, input } = moment.call;
  return { ...moment, call: { id: String(id), tool: String(tool), input: String(input) } };
}

function isScript(program: string, environment: Environment): boolean {
  const path = Bun.which(program, { PATH: environment.PATH ?? "" });
  if (!path) return false;
  const start = Buffer.alloc(2);
  const fd = openSync(path, "r");
  readSync(fd, start);
  closeSync(fd);
  return start.toString() === "#!";
}
