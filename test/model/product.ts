import { compile } from "../../src/compile/compile.ts";
import type { Layer, Site } from "../../src/compile/layer.ts";
import { Monitor, type Process, type Verdict } from "../../src/evaluate/monitor.ts";
import type { Operation } from "../../src/evaluate/operation.ts";
import { parsePolicy } from "../../src/policy/parse.ts";
import type { Outcome } from "./model.ts";
import { SITE } from "./operations.ts";

export function compileText(text: string, id = 1, inherited: Layer[] = [], site: Site = SITE): Layer {
  const inheritedLabels = inherited.flatMap(({ slots }) => slots.labels.flatMap((slot) => slot?.meaning ?? []));
  return compile(parsePolicy(text, "AGENTS.ap", { inheritedLabels }), { id, site, inherited });
}

/** The compiler and the evaluator, answering as the model does. */
export class Product {
  readonly layers: Layer[];
  readonly monitor: Monitor;
  readonly launched: Process;

  constructor(policy: string | Layer) {
    this.layers = [typeof policy === "string" ? compileText(policy) : policy];
    this.monitor = new Monitor(this.layers);
    this.launched = this.monitor.launch();
  }

  /** What would happen, with no effect on the run. */
  judge(process: Process, operation: Operation): Outcome {
    return this.outcomeOf(this.monitor.judge(process, operation));
  }

  perform(process: Process, operation: Operation): Outcome {
    const verdict = this.monitor.judge(process, operation);
    if (!verdict.denied) this.monitor.commit(verdict);
    return this.outcomeOf(verdict);
  }

  reload(text: string): void {
    const layer = compile(parsePolicy(text, "AGENTS.ap"), { id: 1, site: SITE, previous: this.layers[0] });
    this.layers[0] = layer;
    this.monitor.replaceLayer(layer, layer.dropped);
  }

  private outcomeOf({ firings, kills, denied }: Verdict): Outcome {
    const names = firings.map(({ layer, clause }) => this.layers[layer - 1].clauses[clause].rule.name);
    const effect = kills ? "kill" : denied ? "block" : names.length ? "notify" : "allow";
    return { rules: [...new Set(names)].sort(), effect };
  }

  /** Has a new child of the launched process do the operations and exit. Returns the last one's outcome. */
  inChild(operations: Operation[], status = 0): Outcome {
    const child = this.monitor.fork(this.launched);
    const outcomes = operations.map((operation) => this.perform(child, operation));
    this.monitor.exit(child, status);
    return outcomes.at(-1) as Outcome;
  }
}
