import type { Topic } from "../compile/topics.ts";
import type { Question, QuestionAnswer } from "../engine/engine.ts";
import type { Ask, Firing } from "../evaluate/operation.ts";
import { commandText, targetText } from "../feedback/phrases.ts";
import { secretsIn } from "../project/secrets.ts";
import { terminate } from "../system/pidfd.ts";
import { sendSignal } from "../system/process-control.ts";
import { SIGNAL } from "../system/signals.ts";
import { shorten } from "../text/display.ts";
import { describeError } from "../text/error.ts";
import { approvalFiring, withoutTokens } from "./approvals/approvals.ts";
import type { Asked } from "./asked.ts";
import type { Run } from "./run.ts";

const CLEAN_UP_MS = 1000;

/** Returns the clauses that fire. */
type Judge<Kind extends Topic["kind"]> = (run: Run, asked: Asked<Kind>) => Promise<Firing[]>;

const JUDGES: { [Kind in Topic["kind"]]: Judge<Kind> } = {
  approval: async (_, asked) => [approvalFiring(asked.layer, asked.topic.clause, asked)],
  checkpoint: ({ parts: { checkpointer, record } }, { target }) => {
    const command = commandText(targetText("exec", secretsIn(record.root).redact(target)));
    return checkpointer.take("command", shorten(command, 100)).then(() => []);
  },
  agent: (run, asked) => run.parts.onAgentExec(run, asked).then(() => []),
  ref: async (run, asked) =>
    asked.topic.remote
      ? (await import("./judges/push.ts")).judgeRemoteRef(run, asked)
      : (await import("./judges/commit.ts")).judgeRef(run, asked),
  foreignRef: async (run, asked) => (await import("./judges/commit.ts")).noteForeignRef(run, asked),
  fetch: async (run, asked) => (await import("./judges/commit.ts")).noteFetch(run, asked),
  push: async (run, asked) => (await import("./judges/push.ts")).judgePush(run, asked),
  transport: async (run, asked) => (await import("./judges/push.ts")).judgeTransport(run, asked),
  pass: async (run, asked) => (await import("./judges/pass.ts")).followCommand(run, asked),
  listener: async (run, asked) => (await import("./judges/listener.ts")).judgeListener(run, asked),
  policy: async (run, asked) => (await import("./judges/policy-change.ts")).judgePolicyChange(run, asked),
  objects: async (run) => (await import("./judges/policy-change.ts")).noteObjectWriting(run),
  examined: async (run, asked) => (await import("./judges/examined.ts")).judgeExamined(run, asked),
  // The connection is led to the relay last, once nothing else denies it.
  async relay(_, { peer }) {
    if (peer?.dialling || peer?.isolated) return [];
    throw new Error("only an ordinary TCP `connect` can be read for the host that it asks for");
  },
  fresh: async (run, asked) => (await import("./judges/fresh.ts")).judgeFresh(run, asked),
};

type Open = Question & Pick<Asked<Topic["kind"]>, "onAnswer">;

function judge(run: Run, question: Open, { layer: id, topic: index, op, target }: Ask): Promise<Firing[]> {
  const layerOf = (each: number) => run.parts.tree.layer(each);
  const layer = layerOf(id);
  const topic = layer?.topics[index];
  if (!layer || !topic || topic.kind === "host" || topic.kind === "command")
    throw new Error("its rules changed while it was being judged");
  return (JUDGES[topic.kind] as Judge<Topic["kind"]>)(run, { ...question, op, target, layer, layerOf, topic });
}

/** Decides an operation that an engine is holding, and reports what fires. */
export async function answerQuestion(run: Run, question: Question): Promise<QuestionAnswer> {
  if (!(await allows(run, question))) return false;
  const topics = question.asks.map(({ layer, topic }) => run.parts.tree.layer(layer)?.topics[topic]);
  const relays = topics.filter((topic) => topic?.kind === "relay");
  if (relays.length === 0) return true;
  const { leadToRelay } = await import("./relay/relay-question.ts");
  return leadToRelay(
    run,
    question,
    relays.some(({ proxy }) => proxy),
    allows,
  );
}

/** `found` are firings that are known already. */
async function allows(run: Run, question: Question, found: Firing[] = []): Promise<boolean> {
  const listeners: ((allowed: boolean) => void)[] = [];
  const allowed = await decide(run, { ...question, onAnswer: (listener) => listeners.push(listener) }, found);
  for (const listener of listeners) listener(allowed);
  return allowed;
}

async function decide(run: Run, question: Open, found: Firing[]): Promise<boolean> {
  const { actor, snapshot } = question;
  const { reporter, tree } = run.parts;
  let firings = [...found];
  for (const ask of question.asks) {
    try {
      firings.push(...(await judge(run, question, ask)));
    } catch (error) {
      reporter.report({ kind: "fault", actor, op: ask.op, target: ask.target, cause: describeError(error).refused });
      return false;
    }
  }
  if (firings.some(({ approvable }) => approvable)) firings = await run.approvals.settle(question, firings);
  const denials = firings.filter(({ denies }) => denies);
  const spared = actor.harness && tree.root.agent !== undefined;
  const kills = !spared && denials.some(({ effect }) => effect === "kill");
  if (firings.length) reporter.report({ kind: "rules", actor, firings, snapshot: withoutTokens(snapshot), kills });
  // In the middle of a commit git holds locks, which it removes on SIGTERM.
  if (kills && denials.some(({ op }) => op === "commit")) terminate(actor.pid, CLEAN_UP_MS);
  else if (kills) sendSignal(actor.pid, SIGNAL.SIGKILL);
  return denials.length === 0;
}
