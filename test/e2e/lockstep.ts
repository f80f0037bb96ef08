import { expect } from "bun:test";
import { renameSync } from "node:fs";
import { constants } from "node:os";
import { KILLED } from "../../src/evaluate/monitor.ts";
import { parsePolicy } from "../../src/policy/parse.ts";
import { Model, type Outcome } from "../model/model.ts";
import { exec, SITE } from "../model/operations.ts";
import { type Domain, type Layer, type Process, stackOf } from "../model/state.ts";
import { BINARY, ended } from "../support/process.ts";
import type { Project } from "../support/project.ts";
import { fileAt, type Move } from "./moves.ts";
import type { Order, Puppets } from "./puppet.ts";

const ANSWERS = { allow: 0, notify: 0, block: constants.errno.EPERM, kill: undefined };

/** A real process, and the model's idea of it. */
export interface Actor {
  pid: number;
  model: Process;
  children: Actor[];
}

export const family = (actor: Actor): Actor[] => [actor, ...actor.children.flatMap(family)];

/** A deep copy of the model's state. What the model never changes is shared. */
function copyState<Value>(value: Value, copies = new Map()): Value {
  if (typeof value !== "object" || value === null) return value;
  if (copies.has(value)) return copies.get(value);
  if (value instanceof Set) return new Set(value) as Value;
  if (value instanceof Map) return new Map([...value].map(([key, each]) => [key, copyState(each, copies)])) as Value;
  const copy = Array.isArray(value) ? [] : Object.create(Object.getPrototypeOf(value));
  copies.set(value, copy);
  for (const [key, each] of Object.entries(value))
    copy[key] = ["policy", "site", "operation", "acts"].includes(key) ? each : copyState(each, copies);
  return copy;
}

/**
 * Plays a move on the model. There is no outcome where the language leaves the engine a choice: it may deny an open
 * at once, or only the write that follows.
 */
function playOn(model: Model, process: Process, { operation }: Move, created?: string): Outcome | undefined {
  const outcome = model.perform(process, operation, created);
  if (ANSWERS[outcome.effect] !== 0 || operation.op !== "open" || !operation.write) return outcome;
  const { rules } = model.perform(process, { op: "held", file: operation.file }, created);
  return rules.every((rule) => outcome.rules.includes(rule)) ? outcome : undefined;
}

/** Does each thing both to the real processes of a run and to the model, and expects the same answer from both. */
export class Lockstep {
  readonly model = new Model();
  readonly root: Actor;
  /** The rules that the model has seen fire. */
  readonly fired = new Set<string>();
  /** What has been done so far, to show with a failure. */
  readonly story: string[] = [];
  /** The number of verdicts that have been compared. */
  compared = 0;
  #layers = 0;

  constructor(
    private readonly project: Project,
    private readonly puppets: Puppets,
    pid: number,
    policy: string,
  ) {
    this.#addToModel(this.model.root, policy);
    this.root = { pid, model: this.model.launch(), children: [] };
  }

  /** Makes the move, unless its outcome is open or it would kill a process that must live. Says whether it did. */
  async perform(actor: Actor, move: Move, mustLive = actor === this.root): Promise<boolean> {
    const { order, operation, ends } = move;
    const created = operation.op === "open" && operation.create ? `new ${this.story.length}` : undefined;
    const expected = playOn(...copyState<[Model, Process]>([this.model, actor.model]), move, created);
    if (!expected || (expected.effect === "kill" && mustLive)) return false;
    playOn(this.model, actor.model, move, created);

    await this.order(actor, order, expected);
    this.compared++;
    for (const rule of expected.rules) this.fired.add(rule);
    if (expected.effect === "kill") await this.#bury(actor, KILLED);
    if (ANSWERS[expected.effect] !== 0) return true;
    if (ends) this.model.forget(ends);
    if (created) this.model.identify(actor.model, created, `${fileAt(`${order[1]}`).id}`);
    return true;
  }

  /** Gives an order to the real process alone, and returns the pid that answered. */
  async order(actor: Actor, order: Order, { effect, rules }: Outcome = { effect: "allow", rules: [] }) {
    this.story.push(`${actor.pid}: ${order.join(" ")} => ${effect} ${rules.join(" ")}`);
    const answer = await this.puppets.order(actor.pid, order);
    if (answer?.errno !== ANSWERS[effect]) expect(answer?.errno, this.story.join("\n")).toBe(ANSWERS[effect]);
    return answer?.pid ?? 0;
  }

  async fork(parent: Actor): Promise<Actor> {
    const child = { pid: await this.order(parent, ["fork"]), model: this.model.fork(parent.model), children: [] };
    this.story.push(`${parent.pid}: has the child ${child.pid}`);
    parent.children.push(child);
    return child;
  }

  async exit(actor: Actor, status: number): Promise<void> {
    this.story.push(`${actor.pid}: exit ${status}`);
    await this.puppets.order(actor.pid, ["exit", status]);
    await this.#bury(actor, status);
  }

  moveFromOutside({ order: [, from, to] }: Move): void {
    this.story.push(`outside: rename ${from} ${to}`);
    renameSync(`${from}`, `${to}`);
  }

  async approve(layer: Layer, rule: string): Promise<void> {
    this.story.push(`outside: approve ${rule}`);
    expect(await this.project.actplane(["approve", rule, "--any"])).toMatchObject({ status: 0 });
    layer.approvals.push(rule);
  }

  async addLayer(actor: Actor, text: string): Promise<Layer> {
    await this.#runActplane(actor, ["rule", "add", text]);
    return this.#addToModel(actor.model.domain, text);
  }

  async removeLayer(actor: Actor, layer: Layer): Promise<void> {
    await this.#runActplane(actor, ["rule", "remove", layer.policy.rules[0].name]);
    const { domain } = actor.model;
    domain.layers = domain.layers.filter((each) => each !== layer);
  }

  /** Gives the actor a child that runs `program` in a child domain, under the rules in `text`. */
  async enterDomain(parent: Actor, text: string, program: string): Promise<Actor> {
    const child = await this.fork(parent);
    const argv = [BINARY, "exec", "--quiet", "--rule", text, "--", program];
    child.pid = await this.order(child, ["exec", ...argv]);
    this.model.perform(child.model, exec(argv));
    child.model.domain = { parent: child.model.domain, layers: [] };
    this.#addToModel(child.model.domain, text);
    this.model.perform(child.model, exec([program]));
    return child;
  }

  async #runActplane(parent: Actor, args: string[]): Promise<void> {
    const child = await this.fork(parent);
    this.story.push(`${child.pid}: actplane ${args.join(" ")}`);
    await this.puppets.order(child.pid, ["exec", BINARY, ...args]);
    await this.#bury(child, 0);
  }

  #addToModel(domain: Domain, text: string): Layer {
    this.story.push(text);
    const site = { ...SITE, root: this.project.root, worktrees: [] };
    const inheritedLabels = stackOf(domain).flatMap(({ policy }) =>
      [...policy.sources, ...policy.changes].map(({ label }) => label),
    );
    return this.model.addLayer(domain, ++this.#layers, parsePolicy(text, "AGENTS.ap", { inheritedLabels }), site);
  }

  async #bury(actor: Actor, status: number): Promise<void> {
    for (const { pid, model } of family(actor)) {
      await ended(pid);
      this.model.exit(model, status);
    }
    for (const each of family(this.root)) each.children = each.children.filter((child) => child !== actor);
  }
}
