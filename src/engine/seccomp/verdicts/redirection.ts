import type { ObjectId } from "../../../evaluate/operation.ts";
import { procField, readProcFile, readStat, readThreadChildren } from "../../../system/proc.ts";
import { statPath } from "../../../system/stat.ts";
import type { Tracee } from "../process/tracee.ts";

/** How many calls that write the process's first thread has made. */
const writesBy = ({ pid }: Tracee): string | undefined =>
  procField(readProcFile(`/proc/${pid}/task/${pid}/io`) ?? "", "syscw");

/**
 * A file that one process opened to be the output of its child, as dash does for `go test >log`. While the opener
 * writes nothing and has no other child, what is written there is the command's, and does not make its own gate stale.
 */
export class Redirection {
  private constructor(
    readonly opener: Tracee,
    readonly command: Tracee,
    private readonly writes: string,
  ) {}

  static of(file: ObjectId, opener: Tracee, command: Tracee): Redirection | undefined {
    const isOutput = [1, 2].some((fd) => statPath(`/proc/${command.pid}/fd/${fd}`)?.id === file);
    const writes = isOutput ? writesBy(opener) : undefined;
    const redirection = writes === undefined ? undefined : new Redirection(opener, command, writes);
    return redirection?.holds() ? redirection : undefined;
  }

  holds(): boolean {
    const { opener, command } = this;
    const alone = readThreadChildren(opener.pid, opener.pid).every((pid) => pid === command.pid);
    return alone && readStat(opener.pid)?.threads === 1 && writesBy(opener) === this.writes;
  }
}
