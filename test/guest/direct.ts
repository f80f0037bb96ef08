import { mkdirSync, openSync } from "node:fs";
import { ACTION, CLAUSE, DETAIL, HEADER, TRIGGER } from "../../src/compile/layout.ts";
import { Caller } from "../../src/engine/bpf/helper/caller.ts";
import { Pins } from "../../src/engine/bpf/helper/pins.ts";
import { Run } from "../../src/engine/bpf/helper/run.ts";
import { Slot } from "../../src/engine/bpf/helper/slots.ts";
import { readImage } from "../../src/engine/bpf/identity.ts";
import { REQUEST, REQUEST_PRCTL } from "../../src/engine/engine.ts";
import { layerOf } from "../bpf/tables.ts";
import { temporaryFolder } from "../support/cleanup.ts";

export let PINS = new Pins(readImage().id);

/** For after `setup --undo`, which unloads the engine whose maps and hooks this process still holds. */
export function forgetUnloadedEngine() {
  PINS.releaseLinks();
  PINS = new Pins(PINS.id);
}

/** Each runs one line of its language at a time, and answers with the errno or the exit status. */
const PUPPETS = {
  shell: ["dash", "-c", 'echo 0; while read -r line; do (eval "$line") >/dev/null 2>&1; echo $?; done'],
  python: [
    "/usr/bin/python3",
    "-ISc",
    `
import ctypes, os, sys
libc = ctypes.CDLL(None, use_errno=True)
answer = lambda number: os.write(1, b"%d" % number)
answer(0)
for line in sys.stdin:
    try:
        exec(line)
        answer(0)
    except OSError as error:
        answer(error.errno)`,
  ],
};

/** Turns each `notify` clause, and what a command's exit would open, into an ask. */
export function askInstead(words) {
  const first = words[HEADER.triggers];
  for (let at = first; at < first + (words[HEADER.triggerEnd] - 1) * 32 * TRIGGER.size; at += TRIGGER.size) {
    const [action, detail] = [words[at + TRIGGER.action], words[at + TRIGGER.detail]];
    if ((action === ACTION.clause && detail === CLAUSE.notify) || (action === ACTION.open && detail & DETAIL.atExit))
      words[at + TRIGGER.action] = ACTION.ask;
  }
}

/** A run in which the test itself is launcher and helper, and so can skip the checks of either. */
export class DirectRun {
  root = temporaryFolder();
  events = [];
  draining = true;
  /** Stands for the launcher where a hook waits for it. */
  handlers = { onScript: () => undefined };

  static async start(policy, { puppet = "shell", pins = PINS, amend = () => {} } = {}) {
    const direct = new DirectRun();
    const { root } = direct;
    mkdirSync(`${root}/files`);
    direct.child = Bun.spawn(PUPPETS[puppet], { cwd: root, stdin: "pipe", stderr: "inherit" });
    direct.answers = direct.child.stdout.getReader();
    await direct.answers.read();
    direct.slot = Slot.take(pins, 0);
    direct.run = new Run(direct.slot, new Caller(process.pid));
    direct.layer = layerOf(1, policy, { root });
    amend(direct.layer.words);
    direct.run.govern(direct.child.pid, openSync(root, "r"), false, [direct.layer]);
    return direct;
  }

  drain() {
    for (let batch = this.run.takeEvents(); batch.length > 0; batch = this.run.takeEvents()) this.events.push(...batch);
    this.run.ring.release();
    this.run.questions.sendTo({
      ask: async (name, args, then) => then(await this.handlers[name](...args)),
      tell: (...event) => this.events.push(event),
    });
  }

  async does(line) {
    const timer = setInterval(() => this.draining && this.drain(), 20);
    this.child.stdin.write(`${line}\n`);
    this.child.stdin.flush();
    const { value } = await this.answers.read();
    clearInterval(timer);
    if (!value) throw new Error(`the governed process died of: ${line}`);
    return Number(Buffer.from(value).toString());
  }

  /** Has the governed Python make a real request, and returns its id. */
  async request() {
    await this.does(`libc.prctl(${REQUEST_PRCTL}, ${REQUEST.open}, 0, 0, 0)`);
    this.drain();
    return this.events.findLast(([name]) => name === "onRequest")[1].id;
  }

  [Symbol.dispose]() {
    this.run.end(() => {});
    this.slot.clear();
  }
}
