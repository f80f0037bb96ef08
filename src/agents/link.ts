import type { Actor } from "../engine/engine.ts";
import { briefing } from "../feedback/briefing.ts";
import type { WordedReason } from "../feedback/reporter.ts";
import type { Agent, HookAnswer, HookEvent, RunView } from "../run/agent.ts";
import { readStrings } from "../system/proc.ts";
import { OUTSIDE_TOOLS, SAVED_IN_PLACE, UNASKED_WRITES } from "./catalogue.ts";
import { ReasonQueue } from "./reason-queue.ts";

/** The supervisor's end of one agent's hooks. */
export class AgentLink implements Agent {
  private readonly queue = new ReasonQueue();

  /** `session` is the one that the agent itself runs in. The paths of its own files begin with one of `state`. */
  constructor(
    private readonly session: number,
    private readonly state: string[],
    readonly hasEnded = (): boolean => false,
  ) {}

  owns(actor: Actor): boolean {
    return actor.harness || actor.session === this.session;
  }

  triesUnasked(actor: Actor, path: string): boolean {
    return this.owns(actor) && UNASKED_WRITES.test(path);
  }

  writesForItself(path: string): boolean {
    return SAVED_IN_PLACE.test(path) && this.state.some((prefix) => path.startsWith(prefix));
  }

  receive(reason: WordedReason): void {
    const ownSession = this.owns(reason.actor);
    const leader = (!ownSession && readStrings(reason.actor.session, "cmdline")) || [];
    const isState = (path: string) => this.state.some((prefix) => path.startsWith(prefix));
    this.queue.receive({ ...reason, ownSession }, { leader, isState });
  }

  async onHook(event: HookEvent, run: RunView): Promise<HookAnswer> {
    if (event.kind === "before" && OUTSIDE_TOOLS.includes(event.call.tool)) {
      return { refusal: "actplane: this tool has the editor run code, outside the run. Use your shell tool instead." };
    }
    return this.queue.answer(checked(event), { ...run, briefing: () => briefing(run.layers()) });
  }
}

/** Any process of the run can send an event. A call's fields are read later, where nothing may throw, so they are made strings now. */
function checked(event: HookEvent): HookEvent {
  if (event.kind !== "before") return event;
  const { id, tool, input } = event.call;
  return { ...event, call: { id: String(id), tool: String(tool), input: String(input) } };
}
