import type { Monitor } from "../../../evaluate/monitor.ts";
import { procField, readProcFile } from "../../../system/proc.ts";
import { statPath } from "../../../system/stat.ts";
import type { Target } from "../files/target.ts";
import type { Tree } from "../process/tree.ts";

const OWN_PROC = statPath("/proc")?.device;
const SHOWS_MEMORY = /\/(\d+)\/(?:task\/\d+\/)?(?:cmdline|environ|mem)$/;

/** Before a file of /proc is read: if it shows a process's memory, it gets that process's labels and no others. */
export function labelProcessFile({ monitor, tree }: { monitor: Monitor; tree: Tree }, { seen, stat }: Target): void {
  const pid = SHOWS_MEMORY.exec(seen)?.[1];
  if (!pid) return;
  monitor.forget(stat.id);
  // The /proc of a sandbox numbers its processes in its own way.
  const isKnownAs = (own: number): boolean =>
    procField(readProcFile(`/proc/${own}/status`) ?? "", "NStgid")
      ?.split("\t")
      .slice(1)
      .includes(pid) ?? false;
  const isOurs = stat.device === OWN_PROC;
  const owners = isOurs ? [tree.find(Number(pid))] : tree.list().filter((each) => isKnownAs(each.pid));
  for (const owner of owners) if (owner) monitor.flow.moveOnWrite(owner.state, stat.id, "stream", seen);
}
