import type { Layer } from "../compile/layer.ts";
import type { Topic } from "../compile/topics.ts";
import type { Question } from "../engine/engine.ts";
import type { Ask, Firing } from "../evaluate/operation.ts";
import { sendSignal } from "../system/process-control.ts";
import { SIGNAL } from "../system/signals.ts";
import { describeError } from "../text/error.ts";
import type { Run } from "./run.ts";

/** One ask of a question, with the layer and the topic that its numbers stand for. */
export interface Asked<Kind extends Topic["kind"]> extends Omit<Question, "asks">, Pick<Ask, "op" | "target"> {
  layer: Layer;
  topic: Extract<Topic, { kind: Kind }>;
}

/** Returns the clauses that fire. */
type Judge<Kind extends Topic["kind"]> = (run: Run, asked: Asked<Kind>) => Promise<Firing[]>;

const JUDGES: { [Kind in Topic["kind"]]: Judge<Kind> } = {
  agent: (run, asked) => run.parts.onAgentExec(run, asked).then(() => []),
  worktrees: (run) => run.coverWorktrees().then(() => []),
};

function judge(run: Run, question: Question, { layer: id, topic: index, op, target }: Ask): Promise<Firing[]> {
  const layer = run.parts.tree.layer(id);
  const topic = layer?.topics[index];
  if (!layer || !topic) throw new Error("its rules changed while it was being judged");
  return (JUDGES[topic.kind] as Judge<Topic["kind"]>)(run, { ...question, op, target, layer, topic });
}

/** Decides an operation that an engine is holding, and reports what fires. Resolves to whether it may go on. */
export async function answerQuestion(run: Run, question: Question): Promise<boolean> {
  const { actor, snapshot } = question;
  const { reporter, tree } = run.parts;
  const firings: Firing[] = [];
  for (const ask of question.asks) {
    try {
      firings.push(...(await judge(run, question, ask)));
    } catch (error) {
      reporter.report({ kind: "fault", actor, op: ask.op, target: ask.target, cause: describeError(error).refused });
      return false;
    }
  }
  const denials = firings.filter(({ denies }) => denies);
  const spared = actor.harness && tree.root.agent !== undefined;
  const kills = !spared && denials.some(({ effect }) => effect === "kill");
  if (firings.length) reporter.report({ kind: "rules", actor, firings, snapshot, kills });
  if (kills) sendSignal(actor.pid, SIGNAL.SIGKILL);
  return denials.length === 0;
}
