import type { ControlCaller } from "../engine/engine.ts";
import type { ToolUse } from "../evaluate/tool-calls.ts";
import { formatReason, type Reason } from "../feedback/reason.ts";
import { describeViolation, NO_VIOLATION } from "../feedback/record.ts";
import type { Fired } from "../run/agent.ts";
import { predict } from "../run/predict.ts";
import type { Run } from "../run/run.ts";
import { describeRun, overviewOf } from "../run/status.ts";
import { judgeToolCall } from "../run/tool-calls.ts";
import { describeError } from "../text/error.ts";
import { Refusal } from "../text/refusal.ts";
import { addRules, enter, inheritance, leave, removeRule } from "./domain-handlers.ts";
import { answerPending, approve, clear, reload } from "./person-handlers.ts";
import type { Answer, ControlMessage, MessageName, Reply } from "./protocol.ts";

/** `caller` is the process in the run that the engine says sent the message. Without one, a person outside sent it. */
type Handler<C extends MessageName> = (
  run: Run,
  ask: ControlMessage<C>,
  caller?: ControlCaller,
) => Answer<C> | Promise<Answer<C>>;

/** Refusals of these are logged. */
const CHANGES: MessageName[] = ["enter", "add", "remove", "approve", "answer", "clear", "reload"];

function fromInside(caller: ControlCaller | undefined): ControlCaller {
  if (caller) return caller;
  throw new Refusal("only a process in the run can ask for this");
}

function byPerson(run: Run, caller: ControlCaller | undefined, decide: () => Promise<string>): Promise<string> {
  if (!caller) return run.inTurn(decide);
  throw new Refusal("only a person outside the run can do this", "Ask them to run the command in another terminal.");
}

const worded = (reason: Reason): Fired => ({ text: formatReason(reason), denies: reason.denied });

const HANDLERS: { [C in MessageName]: Handler<C> } = {
  labels: (run, _, caller) => inheritance(run, fromInside(caller)),
  enter: (run, ask, caller) => run.inTurn(() => enter(run, fromInside(caller), ask)),
  leave: (run, ask, caller) => run.inTurn(() => leave(run, fromInside(caller), ask)),
  add: (run, { policy }, caller) => run.inTurn(() => addRules(run, fromInside(caller), policy)),
  remove: (run, { rule }, caller) => run.inTurn(() => removeRule(run, fromInside(caller), rule)),
  approve: (run, { rule, forMs }, caller) => byPerson(run, caller, () => approve(run, rule, forMs)),
  requests: (run) => run.approvals.pending.shown(),
  answer: (run, { number, approves }, caller) => byPerson(run, caller, () => answerPending(run, number, approves)),
  overview: async (run) => ({ ...(await overviewOf(run)), requests: run.approvals.pending.shown() }),
  clear: (run, { label }, caller) => byPerson(run, caller, () => clear(run, label)),
  reload: (run, _, caller) => byPerson(run, caller, () => reload(run)),
  async rules(run, _, caller) {
    const { ruleList } = await import("../feedback/briefing.ts");
    return ruleList(run.layersOf(run.parts.tree.domain(fromInside(caller).actor.domain)));
  },
  status: (run, _, caller) => describeRun(run, caller?.actor),
  log: ({ parts: { record } }) => ({ id: record.id, log: record.log }),
  why(run, { exec }, caller) {
    if (exec) return predict(exec, (operation) => run.judge(caller?.actor ?? run.commandActor, operation, !caller));
    const { last } = run.parts.reporter;
    return last ? describeViolation(last) : NO_VIOLATION;
  },
  async hook(run, { event }, caller) {
    const { actor } = fromInside(caller);
    if (event.kind === "stop") await run.parts.checkpointer.take("turn");
    const view = {
      layers: () => run.layersOf(run.parts.tree.domain(actor.domain)),
      finish: async () => (await run.finish(actor)).map(worded),
      callTool: async (use: ToolUse) => (await judgeToolCall(run, actor, use)).map(worded),
    };
    return run.parts.tree.agentOf(actor.domain)?.onHook(event, view) ?? {};
  },
};

/** Any process of the run can send anything, so nothing that goes wrong here may reach the supervisor. */
export async function answer(
  run: Run,
  ask: ControlMessage<MessageName>,
  caller?: ControlCaller,
): Promise<Reply<unknown>> {
  try {
    if (!Object.hasOwn(HANDLERS, ask.command)) {
      throw new Refusal("the run's supervisor does not know this request", "It may be another version of actplane.");
    }
    return { value: await (HANDLERS[ask.command] as Handler<MessageName>)(run, ask, caller) };
  } catch (error) {
    const refusal = describeError(error);
    if (CHANGES.includes(ask.command)) {
      run.parts.log.write({ type: "refusal", request: ask.command, cause: refusal.refused, pid: caller?.actor.pid });
    }
    return refusal;
  }
}
