import type { Layer } from "../compile/layer.ts";
import type { Actor } from "../engine/engine.ts";
import { readStrings } from "../system/proc.ts";
import type { Heard } from "./attribution.ts";
import { briefing } from "./briefing.ts";
import { Courier, type Finish } from "./courier.ts";
import type { Moment, Telling } from "./hook-protocol.ts";

export interface RunView {
  layers(): Layer[];
  /** Judges and logs the caller's `finish`. */
  finish(): Promise<Finish[]>;
}

/** The supervisor's end of one agent's hooks. */
export class AgentLink {
  private readonly courier = new Courier();

  /** `session` is the agent's own, and `state` is how the paths of its state begin. */
  constructor(
    private readonly session: number,
    private readonly state: string[],
  ) {}

  /** Whether this is the agent or one of its helpers, whose output is the terminal that it draws on. */
  owns(actor: Actor): boolean {
    return actor.harness || actor.session === this.session;
  }

  /** Call it while the actor is still held, so that its session leader is there to be looked at. */
  hear(heard: Omit<Heard, "ownSession">): void {
    const ownSession = this.owns(heard.actor);
    const leader = (!ownSession && readStrings(heard.actor.session, "cmdline")) || [];
    const isState = (path: string) => this.state.some((prefix) => path.startsWith(prefix));
    this.courier.hear({ ...heard, ownSession }, { leader, isState });
  }

  onHook(moment: Moment, run: RunView): Promise<Telling> {
    return this.courier.answer(checked(moment), { briefing: () => briefing(run.layers()), finish: () => run.finish() });
  }
}

/** Any process of the run can send a moment, and a call is kept and read later, when nothing may throw. */
function checked(moment: Moment): Moment {
  if (moment.kind !== "before") return moment;
  const { id, tool, input } = moment.call;
  return { ...moment, call: { id: String(id), tool: String(tool), input: String(input) } };
}
