import { existsSync } from "node:fs";
import { pointAtDevNull } from "../../../system/descriptors.ts";
import { waitUntilReadable } from "../../../system/pidfd.ts";
import { exitNow } from "../../../system/process.ts";
import { adoptOrphans } from "../../../system/process-control.ts";
import { readImage } from "../identity.ts";
import { PIN_ROOT, Pins } from "./pins.ts";
import { Session } from "./session.ts";
import { detachWhenIdle, Slot } from "./slots.ts";

const [INPUT, OUTPUT, ERRORS] = [0, 1, 2];
/** How long the run must be idle before the state of retired layers is swept. */
const IDLE_SECONDS = 1n;
const MOST_UNSWEPT_LAYERS = 64;

function converse(session: Session): void {
  const { launcher } = session;
  while (!session.over) {
    const { run, awaitingLauncher } = session;
    const unswept = run?.domains.retired.size ?? 0;
    const [input, launcherGone, reports] = waitUntilReadable(
      [INPUT, run?.caller.launcher.pidfd ?? -1, run && !awaitingLauncher ? run.ring.map.fd : -1],
      unswept > 0 ? IDLE_SECONDS : undefined,
    );
    if (launcherGone) return;
    if (unswept > (input || reports ? MOST_UNSWEPT_LAYERS : 0)) run?.domains.sweepRetired();
    if (input) launcher.read();
    if (!launcher.open) return;
    launcher.dispatch();
    if (!session.over) session.forwardEvents();
  }
}

/**
 * `actplane engine-helper`, the only part of actplane that runs as root. It serves one run over its
 * standard input and output, ends that run when the launcher goes, and then tidies up alone.
 */
export function serve(): never {
  if (process.geteuid?.() !== 0 || process.argv.length !== 3)
    throw new Error("only actplane itself starts the root helper");
  process.chdir("/");
  process.umask(0o022);
  // `bpf/guard.h` tells supervisors from other processes by this.
  adoptOrphans();
  const pins = new Pins(readImage().id);
  const session = new Session(pins, INPUT, OUTPUT);
  try {
    converse(session);
  } catch (error) {
    console.error((error as Error).message);
  }
  // Whoever reads our output must not wait for what follows.
  pointAtDevNull([INPUT, OUTPUT, ERRORS]);
  session.finish();
  if (existsSync(PIN_ROOT)) {
    Slot.clearAbandoned(pins);
    detachWhenIdle(pins);
    pins.releaseLinks();
  }
  return exitNow(0);
}
