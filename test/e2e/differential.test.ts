/** Random policies and random real operations, through the engine under test and the model in step. */

import { beforeAll, expect, test } from "bun:test";
import { PROGRAMS, randomPolicy } from "../model/policies.ts";
import { Random, seeds } from "../model/random.ts";
import { type Layer, stackOf } from "../model/state.ts";
import { listenOnLoopback } from "../support/listener.ts";
import { ENGINE } from "../support/process.ts";
import { createProject } from "../support/project.ts";
import { type Actor, family, Lockstep } from "./lockstep.ts";
import { Moves } from "./moves.ts";
import { buildPuppet, Puppets, READ_END, WRITE_END } from "./puppet.ts";

/** Every seed has each of these once, in a random order, with this many compared verdicts before and after each. */
const EVENTS = ["pipe", "pipe", "memory", "file", "approval", "approval", "layer", "domain"] as const;
const VERDICTS_BETWEEN = 15;

/**
 * Random rules seldom show where a label or a layer has got to. So event N has a label that `secret.N` gives, a file
 * `label.N` that only processes without it can read, and a file `layer.N` that a layer added by that event forbids.
 */
const PROBE_FILES = ["ask", ...EVENTS.flatMap((_, n) => [`secret.${n}`, `label.${n}`, `layer.${n}`, `mapped.${n}`])];
const PROBE_RULES = [
  'rule ask: block read "./ask" unless approved',
  ...EVENTS.map((_, n) => `source S${n} = file "./secret.${n}"\nrule label${n}: block read "./label.${n}" if S${n}`),
].join("\n");

let puppet: string;
let ports: number[];

class Play {
  /** The layer that `rule add` made, for as long as it stands. */
  private added?: Layer;

  constructor(
    private readonly random: Random,
    private readonly run: Lockstep,
    private readonly moves: Moves,
    private readonly shape: { labels: string[]; movesFolders: boolean },
  ) {}

  async all(): Promise<void> {
    for (const [n, event] of this.random.shuffled(EVENTS).entries()) {
      await this.ordinarySteps();
      const actor = this.random.pick(family(this.run.root));
      if (event === "approval") await this.approve(actor);
      else if (event === "layer" || event === "domain") await this.restrict(actor, event, n);
      else if (event === "memory") await this.shareMemory(actor, n);
      else await this.passLabels(actor, event, n);
    }
    await this.removeLayer();
    await this.ordinarySteps();
  }

  private async ordinarySteps(): Promise<void> {
    const { random, run, moves } = this;
    for (const goal = run.compared + VERDICTS_BETWEEN; run.compared < goal; ) {
      const live = family(run.root);
      const actor = random.pick(live);
      const roll = random.below(100);
      if (roll < 10 && live.length < 6) await run.fork(actor);
      else if (roll < 22 && actor !== run.root && !actor.children.length) await run.exit(actor, random.pick([0, 0, 1]));
      else if (roll < 75) await run.perform(actor, moves.next());
      else if (roll < 82) await this.read(actor, random.pick(PROBE_FILES.filter((name) => !name.startsWith("secret"))));
      else {
        const move = moves.moveFolder();
        if (move && this.shape.movesFolders && roll < 91) await run.perform(actor, move);
        else if (move) run.moveFromOutside(move);
      }
    }
  }

  private read(actor: Actor, name: string): Promise<boolean> {
    return this.run.perform(actor, this.moves.readInProject(name));
  }

  private async allRead(name: string): Promise<void> {
    for (const actor of family(this.run.root)) await this.read(actor, name);
  }

  /**
   * Joins a process to a new child by a pipe or a shared mapping, and has one of the two act. An engine may pass a
   * label on sooner than the data moves, so data moves after every step, and the other process does nothing between.
   */
  private async passLabels(parent: Actor, way: "pipe" | "memory" | "file", n: number): Promise<void> {
    const { random, run, moves } = this;
    const mapped = moves.mapInProject(`mapped.${n}`);
    if (way === "file") await run.perform(parent, mapped);
    else await run.order(parent, [way === "pipe" ? "pipe" : "map"]);
    const object = way === "file" ? `${mapped.operation.file.id}` : `${way} ${n}`;
    const [writer, reader] = random.shuffled([parent, await run.fork(parent)]);
    if (way === "pipe") {
      await run.order(writer, ["close", READ_END]);
      await run.order(reader, ["close", WRITE_END]);
    }
    for (let step = 0; step < 4; step++) {
      const move = step === 1 ? moves.readInProject(`secret.${n}`) : moves.next();
      // An exec would end the mapping.
      if (way === "pipe" || move.operation.op !== "exec") await run.perform(writer, move, true);
      await run.order(writer, [way === "pipe" ? "send" : "store"]);
      if (way === "pipe") await run.order(reader, ["receive"]);
      run.model.send(writer.model, object, way === "pipe");
      run.model.receive(reader.model, object);
    }
    await run.order(writer, way === "pipe" ? ["close", WRITE_END] : ["unmap"]);
    await run.order(reader, way === "pipe" ? ["close", READ_END] : ["unmap"]);
    await this.allRead(`label.${n}`);
  }

  /** No hook shows the bpf engine that anonymous memory was unmapped, so both processes end afterwards. */
  private async shareMemory(actor: Actor, n: number): Promise<void> {
    const parent = await this.run.fork(actor);
    await this.passLabels(parent, "memory", n);
    for (const each of family(parent).reverse()) await this.run.exit(each, 0);
  }

  /** Approves one of the random rules that binds the actor, or else `ask`, for which all then compete. */
  private async approve(actor: Actor): Promise<void> {
    const asking = stackOf(actor.model.domain).flatMap((layer) =>
      layer.policy.rules
        .filter(({ clauses }) => JSON.stringify(clauses).includes('"approved"'))
        .map(({ name }) => ({ layer, name })),
    );
    const { layer, name } = this.random.pick(asking);
    await this.run.approve(layer, name);
    if (name === "ask") await this.allRead("ask");
  }

  private async restrict(actor: Actor, how: "layer" | "domain", n: number): Promise<void> {
    const { text } = policyOf(this.random, this.shape.movesFolders, { prefix: `L${n}X`, inherited: this.shape.labels });
    const rules = `${text}\nrule layer${n}: block read "./layer.${n}"`;
    if (how === "layer") this.added = await this.run.addLayer(actor, rules);
    else await this.run.fork(await this.run.enterDomain(actor, rules, puppet));
    await this.allRead(`layer.${n}`);
  }

  /** Only a process of the domain that added the layer can remove it, and all of those may have ended. */
  private async removeLayer(): Promise<void> {
    const { added, run } = this;
    const owner = family(run.root).find(({ model }) => added && model.domain.layers.includes(added));
    if (!added || !owner) return;
    await run.removeLayer(owner, added);
    await this.allRead(`${added.policy.rules.at(-1)?.name.replace("layer", "layer.")}`);
  }
}

// Where patterns overlap, the compiler denies a folder's rename when in doubt, and the model does not.
const policyOf = (random: Random, movesFolders: boolean, shape = {}) =>
  randomPolicy(random, { ports, real: true, approvals: true, exceptions: !movesFolders, ...shape });

beforeAll(async () => {
  puppet = await buildPuppet();
  ports = [(await listenOnLoopback()).port, (await listenOnLoopback()).port];
});

// The guests are slow, and try other seeds than the host does.
test.each(ENGINE === "bpf" ? seeds(4).map((seed) => (process.env.SEED ? seed : 1000 + seed)) : seeds(16))(
  "seed %d",
  async (seed) => {
    const random = new Random(seed);
    const movesFolders = seed % 2 === 0;
    const { text, labels } = policyOf(random, movesFolders);
    const policy = `${text}\n${PROBE_RULES}`;
    const project = await createProject({
      policy,
      files: Object.fromEntries(PROBE_FILES.map((name) => [name, "text"])),
      setup: `mkdir -p a/a a/b ../spare; touch x.go a/x.go a/x.md a/b/x.md a/a/x.go
      for name in ${PROGRAMS.join(" ")}; do cp ${puppet} ../bin/$name; cp ${puppet} ../spare/$name; done`,
    });

    const { running, finished } = project.start([puppet], {
      stdin: "pipe",
      flags: ["--quiet", "--reserve", "network"],
    });
    const puppets = new Puppets(running);
    const { pid = 0 } = (await puppets.answer()) ?? {};
    expect(pid, running.output).toBeGreaterThan(0);
    const run = new Lockstep(project, puppets, pid, policy);
    try {
      await run.order(run.root, ["rename", `${project.top}/spare`, `${project.top}/forged`]);
      await new Play(random, run, new Moves(random, project.top, ports), { labels, movesFolders }).all();
    } finally {
      process.kill(pid, "SIGKILL");
    }
    expect(run.compared).toBeGreaterThan((EVENTS.length + 1) * VERDICTS_BETWEEN);
    expect((await finished).fired, run.story.join("\n")).toEqual([...run.fired].sort());
  },
);
