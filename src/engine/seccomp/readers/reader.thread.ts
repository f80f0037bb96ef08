import { setProcessName } from "../../../system/process-control.ts";
import { Listener, Notification } from "../../../system/seccomp-listener.ts";
import { blockSignals } from "../../../system/thread.ts";
import { PlainReads } from "./plain-reads.ts";
import { CELL, type Round, type Setup } from "./round.ts";

// The entry point of a reader thread (see round.ts). Between rounds it sleeps in its event loop.

/** Answers calls until one that it may not answer, which it returns. */
function serveRound(listener: Listener, reads: PlainReads, cells: Int32Array): Notification | undefined {
  for (;;) {
    const notification = listener.receive();
    if (!notification) return undefined;
    // Counted before `open` is looked at, so that the supervisor either sees this reader busy or is seen by it.
    Atomics.add(cells, CELL.busy, 1);
    const answered = Atomics.load(cells, CELL.open) === 1 && reads.answer(notification);
    Atomics.sub(cells, CELL.busy, 1);
    if (Atomics.load(cells, CELL.open) === 0) Atomics.notify(cells, CELL.busy);
    if (!answered) return notification;
    Atomics.add(cells, CELL.answered, 1);
  }
}

function start({ listener: fd, returned, root, cells }: Setup): (round: Round) => void {
  blockSignals();
  setProcessName("reader");
  const listener = new Listener(fd);
  const reads = new PlainReads(listener, root);
  Atomics.add(cells, CELL.started, 1);
  return (round) => {
    let left: Notification | undefined;
    try {
      reads.begin(round);
      left = serveRound(listener, reads, cells);
    } catch {
      // Its copy of the state may be incomplete. With one reader fewer started, no further round begins.
      Atomics.sub(cells, CELL.started, 1);
    }
    (left ?? Notification.empty()).writeTo(returned);
  };
}

let onRound: ((round: Round) => void) | undefined;
addEventListener("message", (event) => {
  const { data } = event as MessageEvent;
  if (onRound) onRound(data);
  else onRound = start(data);
});
