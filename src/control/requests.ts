import type { Request } from "../engine/engine.ts";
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
import { addRules, enter, inheritance, leave, removeRule } from "./domain-requests.ts";
import { answerRequest, approve, clear, reload } from "./person-requests.ts";
import type { Answer, ControlRequest, Reply, RequestName } from "./protocol.ts";

/** `request` is the engine's word on a caller in the run. Without it, the caller is a person outside. */
type Handler<C extends RequestName> = (
  run: Run,
  ask: ControlRequest<C>,
  request?: Request,
) => Answer<C> | Promise<Answer<C>>;

/** Refusals of these are logged. */
const CHANGES: RequestName[] = ["enter", "add", "remove", "approve", "answer", "clear", "reload"];

function fromInside(request: Request | undefined): Request {
  if (request) return request;
  throw new Refusal("only a process in the run can ask for this");
}

function byPerson(run: Run, request: Request | undefined, decide: () => Promise<string>): Promise<string> {
  if (!request) return run.inTurn(decide);
  throw new Refusal("only a person outside the run can do this", "Ask them to run the command in another terminal.");
}

const worded = (reason: Reason): Fired => ({ text: formatReason(reason), denies: reason.denied });

const HANDLERS: { [C in RequestName]: Handler<C> } = {
  labels: (run, _, request) => inheritance(run, fromInside(request)),
  enter: (run, ask, request) => run.inTurn(() => enter(run, fromInside(request), ask)),
  leave: (run, ask, request) => run.inTurn(() => leave(run, fromInside(request), ask)),
  add: (run, { policy }, request) => run.inTurn(() => addRules(run, fromInside(request), policy)),
  remove: (run, { rule }, request) => run.inTurn(() => removeRule(run, fromInside(request), rule)),
  approve: (run, { rule, forMs }, request) => byPerson(run, request, () => approve(run, rule, forMs)),
  requests: (run) => run.approvals.pending.shown(),
  answer: (run, { number, approves }, request) => byPerson(run, request, () => answerRequest(run, number, approves)),
  overview: async (run) => ({ ...(await overviewOf(run)), requests: run.approvals.pending.shown() }),
  clear: (run, { label }, request) => byPerson(run, request, () => clear(run, label)),
  reload: (run, _, request) => byPerson(run, request, () => reload(run)),
  async rules(run, _, request) {
    const { ruleList } = await import("../feedback/briefing.ts");
    return ruleList(run.layersOf(run.parts.tree.domain(fromInside(request).actor.domain)));
  },
  status: (run, _, request) => describeRun(run, request?.actor),
  log: ({ parts: { record } }) => ({ id: record.id, log: record.log }),
  why(run, { exec }, request) {
    if (exec) return predict(exec, (operation) => run.judge(request?.actor ?? run.commandActor, operation, !request));
    const { last } = run.parts.reporter;
    return last ? describeViolation(last) : NO_VIOLATION;
  },
  async hook(run, { event }, request) {
    const { actor } = fromInside(request);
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
export async function answer(run: Run, ask: ControlRequest<RequestName>, request?: Request): Promise<Reply<unknown>> {
  try {
    if (!Object.hasOwn(HANDLERS, ask.command)) {
      throw new Refusal("the run's supervisor does not know this request", "It may be another version of actplane.");
    }
    return { value: await (HANDLERS[ask.command] as Handler<RequestName>)(run, ask, request) };
  } catch (error) {
    const refusal = describeError(error);
    if (CHANGES.includes(ask.command)) {
      run.parts.log.write({ type: "refusal", request: ask.command, cause: refusal.refused, pid: request?.actor.pid });
    }
    return refusal;
  }
}
