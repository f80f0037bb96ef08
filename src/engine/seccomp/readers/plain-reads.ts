import { Monitor, type Verdict } from "../../../evaluate/monitor.ts";
import type { Bytes } from "../../../evaluate/operation.ts";
import { O, S } from "../../../system/constants.ts";
import { Epoll } from "../../../system/epoll.ts";
import { ERRNO } from "../../../system/libc.ts";
import { openAt, setOpenFlags } from "../../../system/open.ts";
import { isThreadOf } from "../../../system/other-process.ts";
import type { Listener, Notification } from "../../../system/seccomp-listener.ts";
import { LauncherPaths } from "../files/launcher-paths.ts";
import { PathResolver } from "../files/resolve.ts";
import { Call } from "../notify/call.ts";
import { isPlainRead } from "../notify/plain-read.ts";
import { CallerCredentials } from "../process/credentials.ts";
import { Tracee } from "../process/tracee.ts";
import type { Round } from "./round.ts";

/** Whether every process would get this verdict, whatever its labels, gates and approvals, and it changes nothing. */
const isUneventful = ({ firings, asks, rulings }: Verdict): boolean =>
  firings.length + asks.length === 0 && rulings.every(({ actions, readState }) => !actions.length && !readState);

/** Answers opens for reading in a reader thread, with the supervisor's own path resolution and evaluator. */
export class PlainReads {
  private readonly mountChanges = new Epoll();
  private readonly paths: LauncherPaths;
  private readonly resolver: PathResolver;
  /** This thread has the supervisor's capabilities already, which the launcher's include, so it gives up none. */
  private readonly credentials = CallerCredentials.ofSupervisor(process.pid);
  private monitor = new Monitor([]);
  private round: Round = { threads: new Map(), labelled: new Set() };
  /** Stands for every caller. No thread is its leader, so their descriptors are reached through /proc. */
  private tracee = this.standIn();

  constructor(
    private readonly listener: Listener,
    root: Bytes,
  ) {
    this.paths = new LauncherPaths(root, this.mountChanges);
    this.resolver = new PathResolver(this.paths);
  }

  begin(round: Round): void {
    this.round = round;
    if (round.layers) this.monitor = new Monitor(round.layers);
    this.tracee = this.standIn();
    this.mountChanges.dispatch();
  }

  /** Returns false, having changed nothing, for a call that the supervisor must serve. */
  answer(notification: Notification): boolean {
    const { tid } = notification;
    const thread = isPlainRead(notification) && this.round.threads.get(tid);
    // A thread's exit goes unseen, so its id may be another's by now.
    if (!thread || !isThreadOf(thread.pid, tid)) return false;
    this.tracee.state.flags = thread.flags;
    const call = new Call(this.listener, notification, this.tracee, this.credentials);
    let result: number | undefined;
    try {
      result = this.open(call);
    } catch {
      // The supervisor will meet the same failure, and knows how to report it.
    }
    if (result === undefined) call.release();
    else call.finish(result);
    return result !== undefined;
  }

  private open(call: Call): number | undefined {
    const flags = call.int(2);
    const target = this.resolver.search(call, call.int(0), call.path(1), !(flags & O.NOFOLLOW));
    if (call.crossedProc) return undefined;
    if (typeof target === "number") return target === -ERRNO.ENOENT ? target : undefined;
    const { stat, path } = target;
    if (stat.type !== S.IFREG || target.proc || !this.paths.isOwnMount(stat) || this.round.labelled.has(stat.id)) {
      return undefined;
    }
    const operation = { op: "open", file: { path, id: stat.id }, read: true, write: false, create: false } as const;
    if (!isUneventful(this.monitor.judge(call.tracee.state, operation))) return undefined;
    // With O_NONBLOCK a lease on the file makes this fail, instead of keeping the supervisor from ending the round.
    const how = O.CLOEXEC | O.NONBLOCK;
    const fd = call.keep(openAt(this.paths.descriptors, `${target.fd}`, how));
    if (!(flags & O.NONBLOCK)) setOpenFlags(fd, 0);
    return call.giveFile(fd, flags);
  }

  private standIn(): Tracee {
    return new Tracee(0, this.monitor.unknownProcess(), { of: () => -ERRNO.ESRCH });
  }
}
