import type { Layer } from "../compile/layer.ts";
import type { Topic } from "../compile/topics.ts";
import type { Question } from "../engine/engine.ts";
import type { Ask } from "../evaluate/operation.ts";

/** One ask of a question, with the layer and the topic that its numbers stand for. */
export interface Asked<Kind extends Topic["kind"]> extends Omit<Question, "asks">, Pick<Ask, "op" | "target"> {
  layer: Layer;
  layerOf(id: number): Layer | undefined;
  topic: Extract<Topic, { kind: Kind }>;
  /** Calls `listener` once the question is decided, before the operation goes on or fails. */
  onAnswer(listener: (allowed: boolean) => void): void;
}
