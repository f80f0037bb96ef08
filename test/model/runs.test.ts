import { expect, test } from "bun:test";
import type { Layer } from "../../src/compile/layer.ts";
import { KILLED, type Process } from "../../src/evaluate/monitor.ts";
import { describe, PORTS, randomOperation } from "./histories.ts";
import { Model } from "./model.ts";
import { SITE } from "./operations.ts";
import { randomPolicy } from "./policies.ts";
import { compileText, Product } from "./product.ts";
import { Random, seeds } from "./random.ts";
import { type Process as ModelProcess, stackOf } from "./state.ts";

interface Twin {
  name: number;
  real: Process;
  model: ModelProcess;
}

/** One run, played on the product and on the model in step. */
class Run {
  readonly effects = new Set<string>();
  private readonly model = new Model();
  private readonly product: Product;
  private readonly live: Twin[];
  private readonly story: string[];

  constructor(
    private readonly random: Random,
    seed: number,
  ) {
    const { text } = randomPolicy(random, { ports: PORTS, approvals: true, doers: true });
    this.product = new Product(text);
    this.model.addLayer(this.model.root, 1, this.product.layers[0].policy, SITE);
    this.live = [{ name: 0, real: this.product.launched, model: this.model.launch() }];
    this.story = [`seed ${seed}`, text];
  }

  step(withLayers: boolean): void {
    const { random, live } = this;
    const twin = random.pick(live);
    const roll = random.below(100);
    if (roll < 14) this.fork(twin);
    else if (roll < 26) this.exit(twin, random.pick([0, 0, 0, 1, KILLED]));
    else if (roll < 29) this.approve(twin);
    else if (roll < 35) this.usePipe(twin);
    else if (roll < 39 && withLayers) this.changeLayers(twin);
    else this.operate(twin);
  }

  private fork(parent: Twin): void {
    const name = this.story.push(`${parent.name}: fork ${this.story.length + 1}`);
    this.live.push({ name, real: this.product.monitor.fork(parent.real), model: this.model.fork(parent.model) });
  }

  private exit(twin: Twin, status: number): void {
    if (twin.name === 0) return;
    this.story.push(`${twin.name}: exit ${status}`);
    this.live.splice(this.live.indexOf(twin), 1);
    this.product.monitor.exit(twin.real, status);
    this.model.exit(twin.model, status);
  }

  private approve(twin: Twin): void {
    const layer = this.random.pick(stackOf(twin.model.domain));
    const { approvals } = this.compiled(layer.id).slots;
    if (!approvals.length) return;
    const slot = this.random.below(approvals.length);
    this.story.push(`approve ${approvals[slot]?.meaning}`);
    layer.approvals.push(approvals[slot]?.meaning ?? "");
    this.product.monitor.approve(layer.id, slot, { once: true });
  }

  private usePipe({ name, real, model }: Twin): void {
    const { flow } = this.product.monitor;
    const sends = this.random.chance(0.5);
    this.story.push(`${name}: ${sends ? "write" : "read"} the pipe`);
    if (sends) {
      flow.moveOnWrite(real, "pipe", "stream", "");
      this.model.send(model, "pipe", true);
    } else {
      flow.moveOnRead(real, "pipe");
      this.model.receive(model, "pipe");
    }
  }

  private changeLayers({ name, real, model }: Twin): void {
    const { monitor, layers } = this.product;
    const [added] = real.domain.added;
    if (added && this.random.chance(0.5)) {
      this.story.push(`${name}: retire ${added.id}`);
      monitor.retireLayer(real.domain, added.id);
      model.domain.layers = model.domain.layers.filter(({ id }) => id !== added.id);
      return;
    }
    const id = layers.length + 1;
    const above = stackOf(model.domain).map((layer) => this.compiled(layer.id));
    const inherited = above.flatMap(({ slots }) => slots.labels.flatMap((slot) => slot?.meaning ?? []));
    const { text } = randomPolicy(this.random, {
      prefix: `L${id}`,
      inherited,
      ports: PORTS,
      approvals: true,
      doers: true,
    });
    const layer = compileText(text, id, above);
    layers.push(layer);
    if (this.random.chance(0.5)) {
      this.story.push(`${name}: add a layer\n${text}`);
      monitor.addLayer(real.domain, layer);
    } else {
      this.story.push(`${name}: enter a child domain\n${text}`);
      monitor.createDomain(real, [layer]);
      model.domain = { parent: model.domain, layers: [] };
    }
    this.model.addLayer(model.domain, id, layer.policy, SITE);
  }

  private compiled(id: number): Layer {
    return this.product.layers[id - 1];
  }

  private operate({ name, real, model }: Twin): void {
    const operation = randomOperation(this.random);
    const expected = this.model.perform(model, operation);
    this.story.push(`${name}: ${describe(operation)} => ${expected.effect}`);
    const actual = this.product.perform(real, operation);
    expect(actual, Bun.deepEquals(actual, expected) ? "" : this.story.join("\n")).toEqual(expected);
    this.effects.add(expected.effect);
  }
}

test.each([
  ["gates, lineage, labels and approvals among concurrent processes", 80, false],
  ["the same under layers and child domains", 25, true],
])("%s", (_, count, withLayers) => {
  const effects = seeds(count).flatMap((seed) => {
    const run = new Run(new Random(seed), seed);
    for (let step = 0; step < 100; step++) run.step(withLayers);
    return [...run.effects];
  });
  expect(new Set(effects)).toEqual(new Set(["allow", "notify", "block", "kill"]));
});
