import type { Layer } from "../compile/layer.ts";
import type { Actor, Engine } from "../engine/engine.ts";
import type { Operation } from "../evaluate/operation.ts";
import type { Reason } from "../feedback/reason.ts";
import { type Domain, type LayerBook, type Placed, type Recipe, ruleNames } from "./layers.ts";
import type { Log } from "./log.ts";
import type { Reporter } from "./reporter.ts";
import type { RunRecord } from "./state.ts";

export interface RunParts {
  record: RunRecord;
  engine: Engine;
  book: LayerBook;
  log: Log;
  reporter: Reporter;
  /** The launched command's process. */
  commandPid: number;
  /** Reads the launch's policies again. */
  reread(): Recipe[];
}

/** A live run, as its supervisor knows it. */
export class Run {
  /** Why the rules could no longer be enforced. */
  failure?: unknown;
  private queue: Promise<unknown> = Promise.resolve();

  constructor(readonly parts: RunParts) {}

  /** Changes to the layers take turns, since each spans several calls to the engine. */
  inTurn<Result>(change: () => Promise<Result>): Promise<Result> {
    const result = this.queue.then(change);
    this.queue = result.catch(() => {});
    return result;
  }

  layersOf(domain: Domain): Layer[] {
    return this.parts.book.stack(domain).map(({ layer }) => layer);
  }

  /** The launched command, standing for whoever asks from outside the run. */
  get commandActor(): Actor {
    const { commandPid: pid, book } = this.parts;
    return { pid, session: 0, domain: book.root.id, harness: true, program: "" };
  }

  /** What the rules say to an operation of this process now. Nothing happens, and nothing is logged. */
  async judge(actor: Actor, operation: Operation, asChild = false): Promise<Reason[]> {
    const { engine, book, reporter } = this.parts;
    const snapshot = await engine.snapshot(actor.pid);
    const { Monitor } = await import("../evaluate/monitor.ts");
    const layers = snapshot.layers.flatMap(({ id }) => book.layer(id) ?? []);
    const { monitor, process } = Monitor.restore(layers, snapshot);
    const { reportOn } = await import("./predict.ts");
    return reporter.word(reportOn(monitor, asChild ? monitor.fork(process) : process, operation, actor));
  }

  /** Judges and logs the end of an agent's turn, by the given layers or else all of the actor's. */
  async finish(actor: Actor, layers = this.layersOf(this.parts.book.domain(actor.domain))): Promise<Reason[]> {
    const names = layers
      .flatMap(({ clauses }) => clauses.filter(({ clause }) => clause.event.op === "finish"))
      .map(({ rule }) => rule.name);
    if (names.length === 0) return [];
    const reasons = (await this.judge(actor, { op: "finish" })).filter(({ rule }) => names.includes(rule));
    for (const reason of reasons) this.parts.reporter.record(reason, actor);
    return reasons;
  }

  /** Compiles every layer for the machine as it is now, and swaps those that differ. A failure to compile swaps none. */
  async recompile(recipes = new Map<Placed, Recipe>()): Promise<Placed[]> {
    const { book, engine } = this.parts;
    book.prune((await engine.actors()).map(({ domain }) => domain));
    const changed: Placed[] = [];
    for (const [placed, next] of book.recompile(recipes)) {
      const { words, dropped } = next.layer;
      if (!Bun.deepEquals(words, placed.layer.words) || Object.values(dropped).some((slots) => slots.length)) {
        await engine.replaceLayer(next.layer, dropped);
        changed.push(placed);
      }
      Object.assign(placed, next);
    }
    return changed;
  }

  /** Rules that could not be stretched over a new worktree would leave it open, so that failure ends the run. */
  coverWorktrees(): Promise<void> {
    return this.inTurn(async () => {
      const { log, book } = this.parts;
      if (!book.findWorktrees()) return;
      const changed = await this.recompile();
      if (changed.length)
        log.write({ type: "layer", action: "worktree", domain: book.root.id, rules: changed.flatMap(ruleNames) });
    });
  }
}
