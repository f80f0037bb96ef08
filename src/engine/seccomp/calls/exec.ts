import type { Verdict } from "../../../evaluate/monitor.ts";
import { AT } from "../../../system/constants.ts";
import { ERRNO } from "../../../system/libc.ts";
import { readStrings } from "../../../system/proc.ts";
import { type Call, PROCEED } from "../call.ts";
import { Command } from "../command.ts";
import { fail } from "../failure.ts";
import type { Holding } from "../holdings.ts";
import { Image, type ImageMark, isMarked, readFilename } from "../image.ts";
import { readStringArray } from "../memory.ts";
import { describeCommand, describeRunning } from "../programs.ts";
import { takeForfeits } from "../review.ts";
import { Spread } from "../spread.ts";
import { isPatient, type Supervisor } from "../supervisor.ts";
import { TRAIT, type Tracee } from "../tree.ts";

// An exec cannot be made for another process. It is judged, let through, and checked at the process's next trapped
// call, which the C library makes before any of the program's own code runs. Only then is it committed.

export interface PendingExec {
  tid: number;
  /** The image that made the call. */
  before: ImageMark;
  /** Absent in a child that inherited the doubt. */
  judged?: Judged;
}

interface Judged {
  command: Command;
  verdict: Verdict;
  generation: number;
}

/** `first` is the index of the path among the call's arguments. */
export function exec(run: Supervisor, call: Call, dirfd: number, first: number, flags: number): number {
  const { tracee, tid } = call;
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
  run.heldWrites.compare();
  if (tracee.forfeits.length) takeForfeits(run, call);
  const verdict = run.monitor.judge(tracee.state, command);
  if (verdict.denied) return run.deny(tracee, verdict);
  const spread = run.mayMoveLabels(verdict) ? rehearse(run, call, verdict) : undefined;
  if (spread?.denied) return run.denyFor(tracee, spread);
  const judged = { command, verdict, generation: run.generation };
  tracee.execs = [...tracee.execs, { tid, before: tracee.image.mark(tid), judged }];
  run.tree.stamp(tracee);
  run.tell(tracee, verdict);
  return PROCEED;
}

/** Finds out what the labels that the exec would bring could reach. */
function rehearse(run: Supervisor, call: Call, verdict: Verdict): Spread {
  const { monitor } = run;
  const { tracee } = call;
  const spread = new Spread(run, tracee, { patient: isPatient(call), beforeExec: true });
  monitor.flow.tentatively(() => {
    const before = monitor.labelBits(tracee.state);
    monitor.bringLabels(verdict);
    if (monitor.labelBits(tracee.state) & ~before) spread.from(tracee);
    spread.complete();
    return false;
  });
  return spread;
}

/** Call first for a process with pending execs. Returns false if it had to be killed. */
export function settleExecs(run: Supervisor, call: Call): boolean {
  const { tracee, tid } = call;
  if (tracee.execs.every(({ before }) => isMarked(tid, before))) {
    const running = tracee.execs.filter((each) => each.tid !== tid);
    if (running.length === tracee.execs.length) return true;
    tracee.execs = running;
    run.tree.stamp(tracee);
    return true;
  }
  tracee.image = new Image();
  const judged = tracee.execs.find(({ judged }) => judged?.command.isRunBy(tid))?.judged;
  const verdict = judged && isCurrent(run, judged) ? judged.verdict : judgeAgain(run, call, judged);
  call.confirm();
  tracee.execs = [];
  tracee.exposed = false;
  tracee.held = false;
  tracee.traits &= ~TRAIT.sharesDescriptors;
  if (verdict.denied || !judged) run.tell(tracee, verdict, undefined, verdict.denied);
  const allowed = !verdict.denied && commit(run, tracee, verdict);
  if (!allowed) run.tree.killWithDescendants(tracee);
  return allowed;
}

/** The rules are as they were, and the verdict does not rest on an approval that another process may have used. */
function isCurrent(run: Supervisor, { verdict, generation }: Judged): boolean {
  return generation === run.generation && verdict.rulings.every(({ spends }) => spends.length === 0);
}

/** Without `judged`, what runs is not what was asked for, and so counts as a program that the run made. */
function judgeAgain(run: Supervisor, call: Call, judged: Judged | undefined): Verdict {
  const { tid } = call;
  const chain = judged?.command ?? { ...describeRunning(run, call, readFilename(tid)), origin: "forged" };
  const command = new Command(run, call, chain, {
    argv: () => readStrings(tid, "cmdline") ?? [],
    environment: () => readStrings(tid, "environ") ?? [],
  });
  return run.monitor.judge(call.tracee.state, command);
}

function commit(run: Supervisor, tracee: Tracee, verdict: Verdict): boolean {
  const { monitor } = run;
  if (!run.mayMoveLabels(verdict)) {
    monitor.commit(verdict);
    run.tree.stamp(tracee);
    return true;
  }
  const spread = new Spread(run, tracee);
  const before = monitor.labelBits(tracee.state);
  let after = before;
  monitor.flow.tentatively(() => {
    monitor.bringLabels(verdict);
    after = monitor.labelBits(tracee.state);
    return false;
  });
  const inputs = before & ~after ? markInputs(run, tracee, spread) : [];
  monitor.commit(verdict);
  for (const holding of inputs) spread.absorb(tracee, holding);
  if (after & ~before) spread.from(tracee);
  spread.complete();
  if (spread.denied) run.denyFor(tracee, spread);
  else run.keep(tracee, spread);
  run.tree.stamp(tracee);
  return !spread.denied;
}

/**
 * The process is about to lose labels, but not those of what it can still read. A pipe that was made after its
 * writer gained a label has not been marked, since until now everything that held it had the label anyway.
 */
function markInputs(run: Supervisor, tracee: Tracee, spread: Spread): Holding[] {
  const { monitor, holdings, inherited } = run;
  tracee.traits |= TRAIT.freshened;
  const inputs = spread.holdingsOf(tracee, false).filter(({ reads }) => reads.length);
  const streams = inputs.filter(({ kind, id = "" }) => kind !== "file" && !inherited.has(id));
  if (!streams.length) return inputs;
  for (const stream of streams) {
    if (holdings.hasUnreadData(tracee, stream)) spread.spill(tracee, stream.kind, { writes: stream.reads.slice(0, 1) });
  }
  const read = new Set(streams.flatMap(({ reads }) => reads));
  for (const writer of spread.census()) {
    if (writer === tracee || !monitor.isLabelled(writer.state)) continue;
    for (const { kind, outlet } of spread.holdingsOf(writer, false)) {
      const writes = kind === "file" ? [] : (outlet?.()?.writes ?? []);
      spread.spill(writer, kind, { writes: writes.filter((id) => read.has(id)) });
    }
  }
  return inputs;
}
