import type { Fired, HookAnswer, HookEvent, RunView, ToolCall } from "../run/agent.ts";
import { type AgentReason, type CallContext, causesOf, isShell } from "./attribution.ts";

/** What the queue asks of the run, for the agent that called the hook. */
interface Rules extends Pick<RunView, "finish" | "callTool"> {
  briefing(): string;
}

/** A reason that the model has not been given yet, with the tool calls that may have caused it. */
interface Waiting {
  rule: string;
  text: string;
  denied: boolean;
  causes: ToolCall[];
}

const SEND_BACKS_IN_A_ROW = 2;
/** Bounds the lists: no hook reports the end of a call that the person refused, and a loop can break a rule without end. */
const MOST_KEPT = 64;

/**
 * Under an editor, Gemini CLI reports only the two ends of a turn. These stand for all its calls in between, so that
 * it is sent back with the reason for a failed edit.
 */
const WHOLE_TURN: ToolCall[] = ["bash", "edit"].map((tool) => ({ id: "turn", tool, input: "" }));

/** Keeps one agent's reasons until a hook can carry them to its model and to the person. */
export class ReasonQueue {
  private open: ToolCall[] = [];
  private waiting: Waiting[] = [];
  private forPerson: string[] = [];
  private forNextPrompt: string[] = [];
  /** Rules that fired on something which no tool call asked for. The person hears of each once. */
  private readonly unaskedRules = new Set<string>();
  /** How often in a row the model has stopped and been told to go on. */
  private sendBacks = 0;
  private heardStart = false;
  private previous?: HookEvent["kind"];

  receive(reason: AgentReason, context: CallContext): void {
    const { rule, text, denied } = reason;
    const causes = causesOf(reason, this.open, context);
    if (causes.length === 0) {
      if (!this.unaskedRules.has(rule)) this.forPerson.push(text);
      this.unaskedRules.add(rule);
      return;
    }
    const repeat = this.waiting.some((other) => other.rule === rule && other.causes[0] === causes[0]);
    if (!repeat && this.waiting.length < MOST_KEPT) this.waiting.push({ rule, text, denied, causes });
  }

  async answer(event: HookEvent, rules: Rules): Promise<HookAnswer> {
    let notices: Waiting[] = [];
    if (event.kind === "before") {
      const fired = await rules.callTool(event.use);
      const refusal = fired.some(({ denies }) => denies) && paragraphs(fired.map(({ text }) => text));
      if (refusal) return { refusal };
      notices = fired.map(({ text }) => ({ rule: text, text, denied: false, causes: [event.call] }));
    }
    const model = await this.textsFor(event, rules);
    if (this.waiting.length < MOST_KEPT) this.waiting.push(...notices);
    this.previous = event.kind;
    return { model: paragraphs(model), person: paragraphs(this.forPerson.splice(0)) };
  }

  private async textsFor(event: HookEvent, rules: Rules): Promise<string[]> {
    switch (event.kind) {
      case "start":
        this.heardStart = true;
        return [rules.briefing()];
      case "prompt": {
        // A prompt straight after a stop can be our own reason for going on. Any other is the person's, and resets the count.
        if (this.previous !== "stop") this.sendBacks = 0;
        const texts = [...this.forNextPrompt.splice(0), ...this.closeFailedCalls()];
        if (!event.afterStart || this.heardStart) return texts;
        this.open = [...WHOLE_TURN];
        return this.previous ? texts : [rules.briefing(), ...texts];
      }
      case "stop":
        return this.stop(await rules.finish());
      case "before": {
        const missed = event.canTell ? this.closeFailedCalls() : [];
        this.open = [...this.open.slice(-MOST_KEPT), event.call];
        return missed;
      }
      case "permission": {
        // Codex takes a denied patch for its sandbox's doing, and offers to retry outside it, where the rule holds too.
        const denied = this.waiting.flatMap((reason) => (reason.denied ? reason.causes : []));
        return this.close((call) => denied.includes(call) && call.tool === event.tool && !isShell(call));
      }
      case "after":
        return this.close(({ id }) => id === event.id).filter((text) => !event.output.includes(headline(text)));
    }
  }

  /** Ends the calls that match, and gives the reasons that they may have caused. */
  private close(ends: (call: ToolCall) => boolean): string[] {
    const due = this.waiting.filter(({ causes }) => causes.some(ends));
    this.waiting = this.waiting.filter((reason) => !due.includes(reason));
    this.open = this.open.filter((call) => !ends(call));
    const texts = due.map(({ text }) => text);
    this.forPerson.push(...texts);
    return texts;
  }

  /** Codex calls no hook after a file tool that failed, so a later hook takes its reasons along. */
  private closeFailedCalls(): string[] {
    const failed = this.waiting.flatMap(({ causes }) => (causes.some(isShell) ? [] : causes));
    return this.close((call) => failed.includes(call));
  }

  /** The texts with which a model that has stopped is told to go on. */
  private stop(fired: Fired[]): string[] {
    const missed = this.closeFailedCalls();
    // Any other call that is still open was interrupted, or goes on in the background with its reasons in its output.
    this.close(() => true);
    const texts = [...missed, ...fired.map(({ text }) => text)];
    const sendsBack = this.sendBacks < SEND_BACKS_IN_A_ROW && (missed.length > 0 || fired.some(({ denies }) => denies));
    this.sendBacks = sendsBack ? this.sendBacks + 1 : 0;
    this.forNextPrompt = sendsBack ? [] : texts;
    // When the model is told to go on, the agent itself shows the person why.
    this.forPerson = [...this.forPerson.filter((text) => !texts.includes(text)), ...this.forNextPrompt];
    return sendsBack ? texts : [];
  }
}

const headline = (text: string): string => text.split("\n", 1)[0] as string;
const paragraphs = (texts: string[]): string | undefined => [...new Set(texts)].join("\n\n") || undefined;
