import type { Verdict } from "../../../evaluate/monitor.ts";
import { AT } from "../../../system/constants.ts";
import { ERRNO } from "../../../system/libc.ts";
import { readStrings } from "../../../system/proc.ts";
import { Fault, fail } from "../failure.ts";
import { Command } from "../files/command.ts";
import { describeCommand, describeRunning } from "../files/programs.ts";
import type { OpenObject } from "../labels/open-objects.ts";
import { LabelPropagation } from "../labels/propagation.ts";
import { type Call, PROCEED } from "../notify/call.ts";
import { Image, isMarked, readFilename } from "../process/image.ts";
import { readStringArray } from "../process/memory.ts";
import { actorOf, type PendingExec, TRAIT, type Tracee } from "../process/tracee.ts";
import { requireAnswer } from "../verdicts/questions.ts";
import type { Parts } from "./parts.ts";

type Needs = Pick<
  Parts,
  | "monitor"
  | "layers"
  | "tree"
  | "paths"
  | "resolver"
  | "records"
  | "openObjects"
  | "writeWatcher"
  | "reports"
  | "judge"
>;

// An exec cannot be made for another process. It is judged, let through, and checked at the process's next trapped
// call, which the C library makes before any of the program's own code runs. Only then is it committed.

/** `first` is the index of the path among the call's arguments. */
export function exec(run: Needs, call: Call, dirfd: number, first: number, flags: number): number {
  const { tracee, tid } = call;
  // This runs nothing, and a register cannot be rewritten.
  if (flags & AT.EXECVE_CHECK) return PROCEED;
  const path = call.path(first);
  if (flags & ~(AT.EMPTY_PATH | AT.SYMLINK_NOFOLLOW)) fail(ERRNO.EINVAL);
  const filename = path[0] === "/" || dirfd === AT.FDCWD ? path : `/dev/fd/${dirfd}${path && `/${path}`}`;
  const [argv, envp] = [call.long(first + 1), call.long(first + 2)];
  const command = describeCommand(
    run,
    call,
    { dirfd, path, flags, filename },
    {
      argv: () => readStringArray(tid, argv),
      environment: () => readStringArray(tid, envp),
    },
  );
  run.writeWatcher.beforeCommand();
  if (tracee.forbiddenDescriptors.length) revokeForbidden(run, call);
  const verdict = run.judge.verdictOn(tracee, command);
  if (verdict.denied) return run.judge.deny(tracee, verdict);
  requireAnswer(run.monitor, call, verdict);
  const propagation = run.judge.mayMoveLabels(verdict) ? tryLabels(run, call, verdict) : undefined;
  if (propagation?.denied) return run.judge.denyFor(tracee, propagation);
  tracee.execs.push({ tid, before: tracee.image.mark(tid), command, verdict, generation: run.layers.generation });
  // A thread that execs takes the place of the first, so only the first can keep what it is exempt from.
  if (tid !== tracee.pid) tracee.unrestrictedThreads.clear();
  run.writeWatcher.noteCommand(tracee);
  run.reports.tell(tracee, verdict);
  return PROCEED;
}

/** Takes away the descriptors that the command would start with and that a rule forbids it to use. */
function revokeForbidden(run: Needs, call: Call): void {
  const { tracee } = call;
  for (const { fd } of tracee.forbiddenDescriptors) if (fd !== undefined) call.revoke(fd);
  const onePerObject = new Map(tracee.forbiddenDescriptors.map(({ id, verdict }) => [id, verdict]));
  for (const verdict of onePerObject.values()) run.reports.tell(tracee, verdict, undefined, false);
  tracee.forbiddenDescriptors = [];
}

/** Finds out what the labels that the exec would bring could reach. */
function tryLabels(run: Needs, call: Call, verdict: Verdict): LabelPropagation {
  const { monitor } = run;
  const { tracee } = call;
  const propagation = new LabelPropagation(run, tracee, { mayRetry: call.canRetry, beforeExec: true });
  monitor.flow.tentatively(() => {
    const before = monitor.labelBits(tracee.state);
    monitor.bringLabels(verdict);
    if (monitor.labelBits(tracee.state) & ~before) propagation.startFrom(tracee);
    propagation.complete();
    return false;
  });
  return propagation;
}

/**
 * Finds out whether a pending exec has happened, and if so checks and commits it. Call it before handling any call of a
 * process with pending execs. Returns false if the process had to be killed.
 */
export function settleExecs(run: Needs, call: Call): boolean {
  const { tracee, tid } = call;
  if (tracee.execs.every(({ before }) => isMarked(tid, before))) {
    tracee.execs = tracee.execs.filter((each) => each.tid !== tid);
    return true;
  }
  const judged = tracee.execs.find(({ command }) => command.isRunBy(tid));
  const verdict = judged && isCurrent(run, judged) ? judged.verdict : judgeAgain(run, call, judged);
  if (!judged && !verdict.denied) requireAnswer(run.monitor, call, verdict);
  call.confirm();
  tracee.memoryExposed = false;
  tracee.beforeCommand = false;
  tracee.execs = [];
  if (verdict.denied || !judged) run.reports.tell(tracee, verdict, undefined, verdict.denied);
  const allowed = run.tree.update(tracee, (inherited) => {
    inherited.image = new Image();
    inherited.traits &= ~TRAIT.sharesDescriptors;
    return !verdict.denied && commit(run, tracee, verdict);
  });
  if (!allowed) run.tree.killWithDescendants(tracee);
  return allowed;
}

/** The rules are as they were, and the verdict does not rest on an approval that another process may have used. */
function isCurrent(run: Needs, { verdict, generation }: PendingExec): boolean {
  return generation === run.layers.generation && verdict.rulings.every(({ spends }) => spends.length === 0);
}

/** Without `judged`, what runs is not what was asked for, and so counts as a program that the run made. */
function judgeAgain(run: Needs, call: Call, judged: PendingExec | undefined): Verdict {
  const { tid } = call;
  const chain = judged?.command ?? { ...describeRunning(run, call, readFilename(tid)), origin: "forged" };
  const command = new Command(run.resolver, call, chain, {
    argv: () => readStrings(tid, "cmdline") ?? [],
    environment: () => readStrings(tid, "environ") ?? [],
  });
  return run.monitor.judge(call.tracee.state, command);
}

function commit(run: Needs, tracee: Tracee, verdict: Verdict): boolean {
  const { monitor } = run;
  if (!run.judge.mayMoveLabels(verdict)) {
    monitor.commit(verdict);
    return true;
  }
  const propagation = new LabelPropagation(run, tracee);
  const before = monitor.labelBits(tracee.state);
  let after = before;
  monitor.flow.tentatively(() => {
    monitor.bringLabels(verdict);
    after = monitor.labelBits(tracee.state);
    return false;
  });
  const inputs = before & ~after ? markInputs(run, tracee, propagation) : [];
  monitor.commit(verdict);
  for (const object of inputs) propagation.moveOnRead(tracee, object);
  if (after & ~before) propagation.startFrom(tracee);
  try {
    propagation.complete();
  } catch (error) {
    if (!(error instanceof Fault)) throw error;
    // The program is running already, so failing its call would not keep the labels in.
    run.reports.fault(actorOf(tracee), "exec", tracee.state.program, error.message);
    return false;
  }
  if (propagation.denied) run.judge.denyFor(tracee, propagation);
  else run.judge.keep(tracee, propagation);
  return !propagation.denied;
}

/**
 * Returns what a process that is about to lose labels can still read, since it keeps the labels of that. Its pipes and
 * sockets are labelled first: one that was made after its writer gained a label has none yet, because until now
 * everything that held it had the label anyway.
 */
function markInputs(run: Needs, tracee: Tracee, propagation: LabelPropagation): OpenObject[] {
  const { monitor, openObjects } = run;
  run.tree.addTraits(tracee, TRAIT.lostLabel);
  const inputs = propagation.objectsOf(tracee, false).filter(({ reads }) => reads.length);
  const streams = inputs.filter(({ kind, id = "" }) => kind !== "file" && !openObjects.inherited.has(id));
  if (!streams.length) return inputs;
  for (const stream of streams) {
    if (openObjects.hasUnreadData(tracee, stream))
      propagation.moveOnWrite(tracee, stream.kind, { writes: stream.reads.slice(0, 1) });
  }
  const read = new Set(streams.flatMap(({ reads }) => reads));
  for (const writer of propagation.listProcesses()) {
    if (writer === tracee || !monitor.isLabelled(writer.state)) continue;
    for (const { kind, writeEffect } of propagation.objectsOf(writer, false)) {
      const writes = kind === "file" ? [] : (writeEffect?.()?.writes ?? []);
      propagation.moveOnWrite(writer, kind, { writes: writes.filter((id) => read.has(id)) });
    }
  }
  return inputs;
}
