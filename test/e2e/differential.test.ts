/** Random policies and random real operations, through the engine under test and the model in step. */

import { beforeAll, expect, test } from "bun:test";
import { renameSync } from "node:fs";
import { constants } from "node:os";
import { KILLED } from "../../src/evaluate/monitor.ts";
import { parsePolicy } from "../../src/policy/parse.ts";
import { Model, type Outcome } from "../model/model.ts";
import { SITE } from "../model/operations.ts";
import { PROGRAMS, randomPolicy } from "../model/policies.ts";
import { Random, seeds } from "../model/random.ts";
import type { Process } from "../model/state.ts";
import { listenOnLoopback } from "../support/listener.ts";
import { ENGINE, ended } from "../support/process.ts";
import { createProject } from "../support/project.ts";
import { fileAt, type Move, Moves } from "./moves.ts";
import { buildPuppet, Puppets } from "./puppet.ts";

const STEPS = 200;
const ANSWERS = { allow: 0, notify: 0, block: constants.errno.EPERM, kill: undefined };

interface Actor {
  pid: number;
  model: Process;
  children: Actor[];
}

class Play {
  readonly fired = new Set<string>();
  readonly story: string[] = [];
  private readonly root: Actor;

  constructor(
    private readonly random: Random,
    private readonly model: Model,
    private readonly puppets: Puppets,
    private readonly moves: Moves,
    pid: number,
  ) {
    this.root = { pid, model: model.launch(), children: [] };
  }

  /** Returns false where the language leaves the engine a choice, after which the two may rightly differ. */
  async step(movesFolders: boolean): Promise<boolean> {
    const { random, root } = this;
    const live = family(root);
    const actor = random.pick(live);
    const roll = random.below(100);
    if (roll < 12 && live.length < 6) await this.fork(actor);
    else if (roll < 22 && actor !== root && !actor.children.length) await this.exit(actor, random.pick([0, 0, 0, 1]));
    else if (roll < 70 || roll >= 90) return this.perform(actor, this.moves.next());
    else {
      const move = this.moves.moveFolder();
      if (move && movesFolders && roll < 80) return this.perform(actor, move);
      if (move) this.moveFromOutside(move);
    }
    return true;
  }

  private moveFromOutside({ order: [, from, to] }: Move): void {
    this.story.push(`outside: rename ${from} ${to}`);
    renameSync(`${from}`, `${to}`);
  }

  private async fork(parent: Actor): Promise<void> {
    const { pid = 0 } = (await this.puppets.order(parent.pid, ["fork"])) ?? {};
    this.story.push(`${parent.pid}: fork ${pid}`);
    parent.children.push({ pid, model: this.model.fork(parent.model), children: [] });
  }

  private async exit(actor: Actor, status: number): Promise<void> {
    this.story.push(`${actor.pid}: exit ${status}`);
    await this.puppets.order(actor.pid, ["exit", status]);
    await this.bury(actor, status);
  }

  private async bury(actor: Actor, status: number): Promise<void> {
    for (const { pid, model } of family(actor)) {
      await ended(pid);
      this.model.exit(model, status);
    }
    for (const each of family(this.root)) each.children = each.children.filter((child) => child !== actor);
  }

  private async perform(actor: Actor, { order, operation, ends }: Move): Promise<boolean> {
    const creates = operation.op === "open" && operation.create;
    const created = creates ? `new ${this.story.length}` : undefined;
    const expected: Outcome = this.model.perform(actor.model, operation, created);
    if (expected.effect === "kill" && actor === this.root) return true;
    const allowed = ANSWERS[expected.effect] === 0;
    if (allowed && operation.op === "open" && operation.write) {
      const { rules } = this.model.perform(actor.model, { op: "held", file: operation.file }, created);
      if (rules.some((rule) => !expected.rules.includes(rule))) return false;
    }

    this.story.push(`${actor.pid}: ${order.join(" ")} => ${expected.effect} ${expected.rules.join(" ")}`);
    const answer = await this.puppets.order(actor.pid, order);
    expect(answer?.errno, answer?.errno === ANSWERS[expected.effect] ? "" : this.story.join("\n")).toBe(
      ANSWERS[expected.effect],
    );
    for (const rule of expected.rules) this.fired.add(rule);
    if (expected.effect === "kill") await this.bury(actor, KILLED);
    if (allowed && ends) this.model.forget(ends);
    if (allowed && created) this.model.identify(actor.model, created, `${fileAt(`${order[1]}`).id}`);
    return true;
  }
}

const family = (actor: Actor): Actor[] => [actor, ...actor.children.flatMap(family)];

let puppet: string;
let ports: number[];

beforeAll(async () => {
  puppet = await buildPuppet();
  ports = [(await listenOnLoopback()).port, (await listenOnLoopback()).port];
});

// The guests are slow, and try other seeds than the host does.
test.each(ENGINE === "bpf" ? seeds(5).map((seed) => (process.env.SEED ? seed : 1000 + seed)) : seeds(16))(
  "seed %d",
  async (seed) => {
    const random = new Random(seed);
    // Where patterns overlap, the compiler denies a folder's rename when in doubt, and the model does not.
    const movesFolders = seed % 2 === 0;
    const { text } = randomPolicy(random, { ports, real: true, exceptions: !movesFolders });
    const project = await createProject({
      policy: text,
      setup: `mkdir -p a/a a/b ../spare; touch x.go a/x.go a/x.md a/b/x.md a/a/x.go
      for name in ${PROGRAMS.join(" ")}; do cp ${puppet} ../bin/$name; cp ${puppet} ../spare/$name; done`,
    });
    const model = new Model();
    model.addLayer(model.root, 1, parsePolicy(text, "AGENTS.ap"), { ...SITE, root: project.root, worktrees: [] });

    const { running, finished } = project.start([puppet], { stdin: "pipe", flags: ["--quiet"] });
    const puppets = new Puppets(running);
    const { pid = 0 } = (await puppets.answer()) ?? {};
    expect(pid, running.output).toBeGreaterThan(0);
    expect(await puppets.order(pid, ["rename", `${project.top}/spare`, `${project.top}/forged`])).toEqual({
      pid,
      errno: 0,
    });
    const play = new Play(random, model, puppets, new Moves(random, project.top, ports), pid);
    play.story.push(text);
    try {
      for (let step = 0; step < STEPS && (await play.step(movesFolders)); step++);
    } finally {
      process.kill(pid, "SIGKILL");
    }
    expect((await finished).fired, play.story.join("\n")).toEqual([...play.fired].sort());
  },
);
