import { MessageSocket } from "../control/message-socket.ts";
import type { Reply } from "../control/protocol.ts";
import { pointAtDevNull, setInheritable } from "../system/descriptors.ts";
import { check, close } from "../system/libc.ts";
import { hasExited, pidfdOpen, pidfdSignal } from "../system/pidfd.ts";
import { listNumbers, readLink, readThreadChildren } from "../system/proc.ts";
import { WAIT, waitChild } from "../system/process.ts";
import { adoptOrphans, processGroupOf } from "../system/process-control.ts";
import { awaitedChildren } from "../system/process-tree.ts";
import { spawnSelf } from "../system/self.ts";
import { SIGNAL, setBlocked } from "../system/signals.ts";
import { socketPair } from "../system/unix.ts";
import { Refusal } from "../text/refusal.ts";
import type { HeldCommand, Ready } from "./held-process.ts";
import type { InheritedState } from "./inherited-state.ts";
import { JOB_SIGNALS, JobControl, PROCESS_SIGNALS } from "./job-control.ts";

const SIGNALLED = 128;
const RETRY_MS = 50;
const LISTENER = "anon_inode:seccomp notify";

/** The held process ended before the command started, as on Ctrl-C. */
export class Interrupted extends Refusal {
  constructor(readonly status: number) {
    super(`the command's process ended with status ${status} before the command started`);
  }
}

/** The command's process, from the hold to its exit status. The launcher also adopts and reaps the run's orphans. */
export class CommandProcess {
  pid = 0;
  pidfd = -1;
  /**
   * Called when the launcher wakes from a stop. If it was woken only to answer a control message, the promise settles once
   * that is done, and the launcher stops again.
   */
  onWoken: () => Promise<void> | undefined = () => undefined;

  private readonly control = new JobControl();
  private line!: Promise<MessageSocket>;
  private prepared?: Promise<Ready>;
  private exit = Promise.withResolvers<number>();
  private ended = false;
  /** Children that Bun started and waits for itself, such as an engine's helper. Unknown until the release. */
  private foreign?: Set<number>;

  constructor(readonly inheritedState: InheritedState) {
    this.spawn();
    adoptOrphans();
    setBlocked(0n);
    process.on("SIGCHLD", () => this.reap());
    for (const name of JOB_SIGNALS) process.on(name, () => this.forward(SIGNAL[name]));
    for (const name of PROCESS_SIGNALS) process.on(name, () => pidfdSignal(this.pidfd, SIGNAL[name]));
  }

  /** The exit status as a shell gives it. */
  async wait(): Promise<number> {
    // A signal handler alone does not keep Bun running.
    const keepAlive = setInterval(() => this.reap(), 60_000);
    this.reap();
    return this.exit.promise.finally(() => clearInterval(keepAlive));
  }

  /** Replaces a held process that an engine failed to govern. */
  restart(): void {
    this.control.rejoin(this.pid);
    this.kill();
    waitChild(this.pid, WAIT.EXITED);
    close(this.pidfd);
    this.exit = Promise.withResolvers();
    this.ended = false;
    this.spawn();
  }

  /**
   * Should the runtime make a trapped call between installing the filter and saying so, the answer would wait for an
   * engine that waits for the answer. So a listener is also looked for directly.
   */
  async prepare(instructions: Omit<HeldCommand, "inheritedState">): Promise<Ready> {
    const ready = Promise.withResolvers<Ready>();
    const look = (): void => {
      const fds = `/proc/${this.pid}/fd`;
      const inherited = this.inheritedState.descriptors;
      const listener = listNumbers(fds).find((fd) => !inherited.includes(fd) && readLink(`${fds}/${fd}`) === LISTENER);
      if (listener !== undefined) ready.resolve({ listener });
    };
    const looking = instructions.filter ? setInterval(look, RETRY_MS) : undefined;
    this.prepared = this.tell<Ready>({ ...instructions, inheritedState: this.inheritedState });
    this.prepared.then(ready.resolve, ready.reject);
    return ready.promise.finally(() => clearInterval(looking));
  }

  /** True if the held process's probe was denied. */
  async prove(): Promise<boolean> {
    await this.prepared;
    return this.tell("probe");
  }

  /** Lets the command start. */
  async release(): Promise<void> {
    this.foreign = new Set(readThreadChildren(process.pid, process.pid));
    (await this.line).send("start");
    // Whoever is at the other end of a pipe must see it close when the command closes it.
    pointAtDevNull(this.inheritedState.descriptors.filter((fd) => fd !== 2));
  }

  kill(): void {
    pidfdSignal(this.pidfd, SIGNAL.SIGKILL);
  }

  /** Gives the terminal back, for whatever shares the launcher's group. */
  close(): void {
    this.control.rejoin(this.pid);
  }

  private spawn(): void {
    const [ours, theirs] = socketPair();
    const passed = [...this.inheritedState.descriptors.filter((fd) => fd > 2), theirs];
    setInheritable(passed, true);
    this.pid = spawnSelf(["__held", String(theirs)], this.control.commandLeads);
    setInheritable(passed, false);
    close(theirs);
    this.pidfd = check(pidfdOpen(this.pid), "pidfd_open");
    this.line = MessageSocket.adopt(ours);
    this.control.separate(this.pid);
  }

  private async tell<Value>(message: unknown): Promise<Value> {
    const line = await this.line;
    line.send(message);
    const reply = await line.receive<Reply<Value>>();
    if (!reply) throw new Interrupted(await this.wait());
    if ("refused" in reply) throw new Refusal(reply.refused, reply.remedy);
    return reply.value;
  }

  private forward(signal: number): void {
    // Where stops are mirrored, `mirror` has continued the command already, and it may have stopped anew.
    if (signal === SIGNAL.SIGCONT && this.control.hasTerminal) return;
    if (!this.ended) this.control.signalJob(this.pid, signal);
  }

  /** Every event is looked at before it is taken: those of an engine's tracees and helpers are not the launcher's. */
  private reap(): void {
    if (!this.ended) this.follow();
    for (const pid of this.foreign ?? []) if (processGroupOf(pid) < 0) this.foreign?.delete(pid);
    while (this.foreign) {
      const child = waitChild("any", WAIT.EXITED | WAIT.NOHANG | WAIT.NOWAIT | WAIT.NOTHREAD);
      if (!child) return;
      if (child.kind === "traced" || this.foreign.has(child.pid) || awaitedChildren.has(child.pid)) {
        return void setTimeout(() => this.reap(), RETRY_MS).unref();
      }
      if (child.pid === this.pid) this.follow();
      else waitChild(child.pid, WAIT.EXITED | WAIT.NOHANG);
    }
  }

  private follow(): void {
    const event = waitChild(this.pid, WAIT.EXITED | WAIT.STOPPED | WAIT.NOHANG | WAIT.NOWAIT);
    if (event?.kind === "exited" || event?.kind === "killed") {
      waitChild(this.pid, WAIT.EXITED | WAIT.NOHANG);
      this.end(event.kind === "exited" ? event.value : SIGNALLED + event.value);
    } else if (event?.kind === "stopped") {
      waitChild(this.pid, WAIT.STOPPED | WAIT.NOHANG);
      this.mirror(event.value);
    } else if (!event && hasExited(this.pidfd) && pidfdSignal(this.pidfd, 0) < 0) {
      // An engine killed it while tracing it, and so took its status.
      this.end(SIGNALLED + SIGNAL.SIGKILL);
    }
  }

  private async mirror(signal: number): Promise<void> {
    const stillStopped = () =>
      !this.ended && !waitChild(this.pid, WAIT.CONTINUED | WAIT.EXITED | WAIT.NOHANG | WAIT.NOWAIT);
    while (stillStopped() && this.control.mirrorStop(this.pid, signal)) {
      const answered = this.onWoken();
      if (answered) await answered;
      else if (stillStopped()) this.control.signalJob(this.pid, SIGNAL.SIGCONT);
    }
  }

  private end(status: number): void {
    this.ended = true;
    this.foreign?.delete(this.pid);
    this.exit.resolve(status);
  }
}
