import { USES } from "../../../compile/layout.ts";
import type { Monitor, Verdict } from "../../../evaluate/monitor.ts";
import { fromBytes, type Operation } from "../../../evaluate/operation.ts";
import { close } from "../../../system/libc.ts";
import { pinFile } from "../../../system/open.ts";
import { pidfdGetfd } from "../../../system/pidfd.ts";
import { shutDownSocket } from "../../../system/socket.ts";
import type { ActiveLayers } from "../active-layers.ts";
import type { LauncherPaths } from "../files/launcher-paths.ts";
import type { ObjectRecords } from "../files/records.ts";
import type { OpenObject, OpenObjects } from "../labels/open-objects.ts";
import { LabelPropagation } from "../labels/propagation.ts";
import type { SocketNotes } from "../net/socket-notes.ts";
import { updateUdpFilters } from "../net/udp-filter.ts";
import type { Tracee } from "../process/tracee.ts";
import type { Tree } from "../process/tree.ts";
import type { Reports } from "./reports.ts";

interface Needs {
  monitor: Monitor;
  layers: ActiveLayers;
  tree: Tree;
  paths: LauncherPaths;
  records: ObjectRecords;
  socketNotes: SocketNotes;
  openObjects: OpenObjects;
  reports: Reports;
}

/** Something that a process holds, and that a rule forbids it to use. */
interface ForbiddenObject {
  holder: Tracee;
  object: OpenObject;
  verdict: Verdict;
}

const keyOf = ({ holder, object }: ForbiddenObject): string => `${holder.pid} ${object.id}`;
const onePerObject = (forbidden: ForbiddenObject[]): Iterable<ForbiddenObject> =>
  new Map(forbidden.map((each) => [each.object.id, each])).values();

/**
 * Applies new rules to what processes already have open, since using a descriptor is not trapped. Construct it before
 * the rules change. A process that is `starting` has yet to exec its command, and can have descriptors taken away then.
 */
export class Review {
  /** What the old rules already forbade, and so has been dealt with. */
  private readonly known: Set<string>;

  constructor(
    private readonly run: Needs,
    private readonly tracees: Tracee[],
    private readonly stage: "starting" | "running",
  ) {
    this.known = new Set(stage === "running" ? this.forbidden().map(keyOf) : []);
  }

  /** Call once `layers` are in force. If something that they forbid cannot be stopped, it calls `undo` and throws. */
  apply(layers: { id: number }[], undo?: () => void): void {
    const { run, tracees } = this;
    const [first] = tracees;
    if (!first || !layers.length) return;
    const isNew = (id: number): boolean => layers.some((layer) => layer.id === id);
    const propagation = new LabelPropagation(run, first, { beforeExec: this.stage === "starting" });
    let forbidden: ForbiddenObject[] = [];
    try {
      run.monitor.flow.tentatively(() => {
        for (const tracee of tracees) this.bringLabels(tracee, propagation, isNew);
        propagation.complete();
        forbidden = this.forbidden().filter(
          (each) => !this.known.has(keyOf(each)) && each.verdict.firings.some(({ layer }) => isNew(layer)),
        );
        const stuck =
          propagation.consequences.find(({ verdict }) => verdict.denied) ??
          forbidden.find((each) => !this.canRevoke(each, forbidden));
        if (stuck) throw refusal(stuck);
        return true;
      });
    } catch (error) {
      undo?.();
      throw error;
    }
    propagation.commit();
    run.layers.refresh();
    if (run.layers.uses & USES.recv)
      for (const tracee of tracees) updateUdpFilters(run, tracee, run.openObjects.descriptors(tracee), true);
    if (this.stage === "starting")
      first.forbiddenDescriptors = forbidden.map(({ object: { fd, id }, verdict }) => ({ fd, id, verdict }));
    else for (const each of onePerObject(forbidden)) this.shutDown(each);
  }

  private objectsOf(tracee: Tracee): OpenObject[] {
    const { openObjects } = this.run;
    const descriptors = openObjects.descriptors(tracee);
    if (this.stage === "running") return [...descriptors, ...openObjects.mappings(tracee)];
    return descriptors.filter((each) => openObjects.survivesExec(tracee, each));
  }

  private forbidden(): ForbiddenObject[] {
    return this.tracees.flatMap((holder) =>
      this.objectsOf(holder).flatMap((object) => {
        const operation = object.writeEffect?.()?.operation;
        const verdict = operation && this.run.monitor.judge(holder.state, operation);
        return verdict?.denied ? [{ holder, object, verdict }] : [];
      }),
    );
  }

  /** A file that was opened before the rules came, as by `< .env` on the command line, still gives its label. */
  private bringLabels(tracee: Tracee, propagation: LabelPropagation, isNew: (id: number) => boolean): void {
    const { monitor } = this.run;
    if (!tracee.state.domain.stack.some(({ id, uses }) => isNew(id) && uses & USES.labels)) return;
    const before = monitor.labelBits(tracee.state);
    const bring = (operation: Operation): void => {
      const verdict = monitor.judge(tracee.state, operation);
      monitor.bringLabels({ ...verdict, rulings: verdict.rulings.filter(({ layer }) => isNew(layer.id)) });
    };
    for (const { kind, fd, reads, writeEffect } of this.objectsOf(tracee)) {
      const connection = kind === "socket" && writeEffect?.()?.operation;
      if (connection) bring(connection);
      else if (kind !== "socket" && fd !== undefined && reads.length) this.asOpened(tracee, fd, bring);
    }
    if (monitor.labelBits(tracee.state) !== before) propagation.startFrom(tracee);
  }

  private asOpened({ pid }: Tracee, theirs: number, bring: (operation: Operation) => void): void {
    const { paths, records } = this.run;
    const fd = pinFile(`/proc/${pid}/fd/${theirs}`);
    if (fd < 0) return;
    try {
      const target = paths.describe(pid, fd);
      bring({ op: "open", file: records.refer(target), read: true, write: false, create: false });
      records.remember(target.stat);
    } finally {
      close(fd);
    }
  }

  /** Only a socket can be taken from a running process, and it is then taken from all who hold it. */
  private canRevoke({ object }: ForbiddenObject, all: ForbiddenObject[]): boolean {
    if (this.stage === "starting") return true;
    const { id = "", kind } = object;
    const mayUse = (tracee: Tracee): boolean =>
      !all.some((each) => each.holder === tracee && each.object.id === id) &&
      this.run.openObjects.descriptors(tracee).some((each) => each.id === id);
    return (
      kind === "socket" &&
      object.fd !== undefined &&
      !this.run.openObjects.inherited.has(id) &&
      !this.tracees.some(mayUse)
    );
  }

  private shutDown({ holder, object, verdict }: ForbiddenObject): void {
    const socket = pidfdGetfd(holder.pidfd, object.fd ?? -1);
    if (socket < 0) return;
    shutDownSocket(socket);
    close(socket);
    const snapshot = this.run.monitor.snapshot(holder.state, verdict);
    this.run.reports.tellAfterChange(holder, verdict, snapshot);
  }
}

function refusal({ holder, verdict }: Pick<ForbiddenObject, "holder" | "verdict">): Error {
  const who = holder.state.program ? `${fromBytes(holder.state.program)} (pid ${holder.pid})` : "the command";
  const target = fromBytes(verdict.firings.find(({ denies }) => denies)?.target ?? "");
  return new Error(`${who} has ${target} open, which the rules would forbid and cannot stop: close it first`);
}
