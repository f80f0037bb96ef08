import { setProcessName } from "../../system/process-control.ts";
import { stopPreempting } from "../../system/scheduler.ts";
import { blockSignals, separateUmask } from "../../system/thread.ts";
import { LauncherLink } from "../launcher-link.ts";
import { Service } from "./service.ts";

// The entry point of the supervisor's thread, whose argument is its end of a socket to the launcher. It never returns
// to an event loop, so no timer or promise runs here.

// A signal must not cut short the passing of a descriptor, nor run a handler inside a `SyscallProcess`.
blockSignals();
separateUmask();
// A caller gives up its processor as it traps. Any other thread that this one or a reader woke beside is doing the
// run's work, and interrupting it would only add two switches.
stopPreempting();
setProcessName("supervisor");

const socket = Number(process.argv[2]);
const launcher = new LauncherLink(socket, socket, (name, args) => service.serve(name, args));
const service: Service = new Service(launcher);
while (launcher.open) {
  try {
    service.turn();
  } catch (error) {
    service.halt();
    launcher.fail(error);
  }
}
