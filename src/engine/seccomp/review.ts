import { USES } from "../../compile/layout.ts";
import type { Verdict } from "../../evaluate/monitor.ts";
import { fromBytes, type Operation } from "../../evaluate/operation.ts";
import { AT, O } from "../../system/constants.ts";
import { attempt, close } from "../../system/libc.ts";
import { pidfdGetfd } from "../../system/pidfd.ts";
import { SHUT_RDWR } from "../../system/socket.ts";
import type { Call } from "./call.ts";
import { screenSockets } from "./hearing.ts";
import type { Holding } from "./holdings.ts";
import { Spread } from "./spread.ts";
import type { Supervisor } from "./supervisor.ts";
import type { Tracee } from "./tree.ts";

/** Something that a process holds, and that a rule forbids it to use. */
export interface Breach {
  holder: Tracee;
  holding: Holding;
  verdict: Verdict;
}

const keyOf = ({ holder, holding }: Breach): string => `${holder.pid} ${holding.id}`;
const onePerObject = (breaches: Breach[]): Iterable<Breach> =>
  new Map(breaches.map((each) => [each.holding.id, each])).values();

/**
 * Brings new rules to bear on what processes already hold, since using a descriptor is not trapped. Make it before the
 * rules change. A process that is `starting` is about to run its command, and can be relieved of a descriptor then.
 */
export class Review {
  /** The old rules have had their say about these. */
  private readonly known: Set<string>;

  constructor(
    private readonly run: Supervisor,
    private readonly tracees: Tracee[],
    private readonly stage: "starting" | "running",
  ) {
    this.known = new Set(stage === "running" ? this.breaches().map(keyOf) : []);
  }

  /** Call once `layers` are in force. If something that they forbid cannot be stopped, it calls `undo` and throws. */
  apply(layers: { id: number }[], undo?: () => void): void {
    const { run, tracees } = this;
    const [first] = tracees;
    if (!first || !layers.length) return;
    const isNew = (id: number): boolean => layers.some((layer) => layer.id === id);
    const spread = new Spread(run, first, { beforeExec: this.stage === "starting" });
    let breaches: Breach[] = [];
    try {
      run.monitor.flow.tentatively(() => {
        for (const tracee of tracees) this.bringLabels(tracee, spread, isNew);
        spread.complete();
        breaches = this.breaches().filter(
          (each) => !this.known.has(keyOf(each)) && each.verdict.firings.some(({ layer }) => isNew(layer)),
        );
        const stuck =
          spread.consequences.find(({ verdict }) => verdict.denied) ??
          breaches.find((each) => !this.canRevoke(each, breaches));
        if (stuck) throw refusal(stuck);
        return true;
      });
    } catch (error) {
      undo?.();
      throw error;
    }
    spread.settle();
    run.uses = run.monitor.uses;
    if (run.uses & USES.recv) for (const tracee of tracees) screenSockets(run, tracee, true);
    if (this.stage === "starting") first.forfeits = breaches;
    else for (const breach of onePerObject(breaches)) this.shutDown(breach);
  }

  private holdingsOf(tracee: Tracee): Holding[] {
    const { holdings } = this.run;
    const descriptors = holdings.descriptors(tracee);
    if (this.stage === "running") return [...descriptors, ...holdings.mappings(tracee)];
    return descriptors.filter((each) => holdings.survivesExec(tracee, each));
  }

  private breaches(): Breach[] {
    return this.tracees.flatMap((holder) =>
      this.holdingsOf(holder).flatMap((holding) => {
        const operation = holding.outlet?.()?.operation;
        const verdict = operation && this.run.monitor.judge(holder.state, operation);
        return verdict?.denied ? [{ holder, holding, verdict }] : [];
      }),
    );
  }

  /** No rule stops `< .env` on the command line, but the label comes with it. */
  private bringLabels(tracee: Tracee, spread: Spread, isNew: (id: number) => boolean): void {
    const { monitor } = this.run;
    if (!tracee.state.domain.stack.some(({ id, uses }) => isNew(id) && uses & USES.labels)) return;
    const before = monitor.labelBits(tracee.state);
    const bring = (operation: Operation): void => {
      const verdict = monitor.judge(tracee.state, operation);
      monitor.bringLabels({ ...verdict, rulings: verdict.rulings.filter(({ layer }) => isNew(layer.id)) });
    };
    for (const { kind, fd, reads, outlet } of this.holdingsOf(tracee)) {
      const connection = kind === "socket" && outlet?.()?.operation;
      if (connection) bring(connection);
      else if (kind !== "socket" && fd !== undefined && reads.length) this.asOpened(tracee, fd, bring);
    }
    if (monitor.labelBits(tracee.state) !== before) spread.from(tracee);
  }

  private asOpened({ pid }: Tracee, theirs: number, bring: (operation: Operation) => void): void {
    const { resolver, ledger } = this.run;
    const fd = attempt("openat", AT.FDCWD, `/proc/${pid}/fd/${theirs}`, O.PATH | O.CLOEXEC);
    if (fd < 0) return;
    try {
      const target = resolver.describe(pid, fd);
      bring({ op: "open", file: ledger.refer(target), read: true, write: false, create: false });
      ledger.remember(target.stat);
    } finally {
      close(fd);
    }
  }

  /** Only a socket can be taken from a running process, and it is then taken from all who hold it. */
  private canRevoke({ holding }: Breach, all: Breach[]): boolean {
    if (this.stage === "starting") return true;
    const { id = "", kind } = holding;
    const mayUse = (tracee: Tracee): boolean =>
      !all.some((each) => each.holder === tracee && each.holding.id === id) &&
      this.run.holdings.descriptors(tracee).some((each) => each.id === id);
    return kind === "socket" && holding.fd !== undefined && !this.run.inherited.has(id) && !this.tracees.some(mayUse);
  }

  private shutDown({ holder, holding, verdict }: Breach): void {
    const socket = pidfdGetfd(holder.pidfd, holding.fd ?? -1);
    if (socket < 0) return;
    attempt("shutdown", socket, SHUT_RDWR);
    close(socket);
    const snapshot = this.run.monitor.snapshot(holder.state, verdict);
    // The launcher can word the reason only once the change has returned.
    setImmediate(() => this.run.tell(holder, verdict, snapshot, false));
  }
}

function refusal({ holder, verdict }: Pick<Breach, "holder" | "verdict">): Error {
  const who = holder.state.program ? `${fromBytes(holder.state.program)} (pid ${holder.pid})` : "the command";
  const target = fromBytes(verdict.firings.find(({ denies }) => denies)?.target ?? "");
  return new Error(`${who} has ${target} open, which the rules would forbid and cannot stop: close it first`);
}

/** Call as the process asks to run its command. */
export function takeForfeits(run: Supervisor, call: Call): void {
  const { tracee } = call;
  for (const { holding } of tracee.forfeits) if (holding.fd !== undefined) call.revoke(holding.fd);
  for (const { verdict } of onePerObject(tracee.forfeits)) run.tell(tracee, verdict, undefined, false);
  tracee.forfeits = [];
}
