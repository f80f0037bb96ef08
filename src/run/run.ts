import type { Layer } from "../compile/layer.ts";
import type { Actor, Engine, Request } from "../engine/engine.ts";
import type { Operation } from "../evaluate/operation.ts";
import type { Snapshot } from "../evaluate/snapshot.ts";
import type { Reason } from "../feedback/reason.ts";
import { type Domain, type LayerBook, type Placed, type Recipe, ruleNames } from "./layers.ts";
import type { Log } from "./log.ts";
import { Names } from "./names.ts";
import type { PolicySource } from "./policies.ts";
import type { RecipeOptions } from "./recipes.ts";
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
  /** What a reload starts from. */
  project: PolicySource;
  recipeOptions: RecipeOptions;
}

/** A live run, as its supervisor knows it. */
export class Run {
  /** Why the rules could no longer be enforced. */
  failure?: unknown;
  readonly names: Names;
  private queue: Promise<unknown> = Promise.resolve();

  constructor(readonly parts: RunParts) {
    this.names = new Names(parts);
  }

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
    return this.judgeIn(await this.parts.engine.snapshot(actor.pid), actor, operation, asChild);
  }

  /**
   * Judges and logs the end of an agent's turn. A domain that has ended is judged in its `last` state, and only by its
   * own layers: for those above it, the work goes on.
   */
  async finish(actor: Actor, last?: Snapshot): Promise<Reason[]> {
    const { book, engine, reporter } = this.parts;
    const domain = book.domain(actor.domain);
    const names = (last ? domain.layers : book.stack(domain))
      .flatMap(({ layer }) => layer.policy.rules)
      .filter(({ clauses }) => clauses.some(({ event }) => event.op === "finish"))
      .map(({ name }) => name);
    if (names.length === 0) return [];
    const snapshot = last ?? (await engine.snapshot(actor.pid));
    const fired = await this.judgeIn({ ...snapshot, harness: actor.harness }, actor, { op: "finish" }, false);
    const reasons = fired.filter(({ rule }) => names.includes(rule));
    for (const reason of reasons) reporter.record(reason, actor);
    return reasons;
  }

  private async judgeIn(snapshot: Snapshot, actor: Actor, operation: Operation, asChild: boolean): Promise<Reason[]> {
    const { book, reporter } = this.parts;
    const [{ Monitor }, { reportOn }] = await Promise.all([import("../evaluate/monitor.ts"), import("./predict.ts")]);
    const layers = snapshot.layers.flatMap(({ id }) => book.layer(id) ?? []);
    const { monitor, process } = Monitor.restore(layers, snapshot);
    return reporter.word(reportOn(monitor, asChild ? monitor.fork(process) : process, operation, actor));
  }

  /** Drops the child domains that have emptied without a goodbye, as when a nested launcher is killed. */
  async prune(): Promise<void> {
    const { book, engine } = this.parts;
    for (const domain of book.deserted((await engine.actors()).map((actor) => actor.domain))) {
      await engine.closeDomain(domain.id);
      this.drop(domain);
    }
  }

  /** Binds a domain by one more layer. Without a request, that is the root domain. */
  async addLayer(domain: Domain, placed: Placed, request?: Request): Promise<void> {
    const { book, engine } = this.parts;
    await this.names.prepare([placed.layer]);
    book.expect(placed);
    await engine.addLayer(request, placed.layer).catch((error) => {
      book.forget(placed);
      throw error;
    });
    domain.layers.push(placed);
  }

  drop(domain: Domain): void {
    this.parts.book.drop(domain);
    this.parts.reporter.tallies.delete(domain.id);
  }

  /**
   * Compiles every layer for the machine as it is now, adds `arrivals` to the root domain, and swaps the layers that
   * differ. A failure to compile changes nothing.
   */
  async recompile(recipes = new Map<Placed, Recipe>(), arrivals: Placed[] = []): Promise<Placed[]> {
    const { book, engine } = this.parts;
    await this.prune();
    const changed: Placed[] = [];
    const compiled = book.recompile(recipes);
    for (const placed of arrivals) await this.addLayer(book.root, placed);
    await this.names.prepare([...compiled.values()].map(({ layer }) => layer));
    for (const [placed, next] of compiled) {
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
      if (!book.findCopies()) return;
      const changed = await this.recompile();
      if (changed.length)
        log.write({ type: "layer", action: "worktree", domain: book.root.id, rules: changed.flatMap(ruleNames) });
    });
  }
}
