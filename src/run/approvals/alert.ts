import { writeShared } from "../../feedback/output.ts";
import { findInstalled } from "../../git/program.ts";
import { close } from "../../system/libc.ts";
import { awaitedChildren } from "../../system/process-tree.ts";
import { openTerminal } from "../../system/terminal.ts";
import { escapeLine, shorten } from "../../text/display.ts";
import type { PendingApproval } from "./pending.ts";

const QUIET_MS = 10_000;
const LONGEST_TEXT = 200;
const NOTIFIER_PATIENCE_MS = 5000;

let lastMs = Number.NEGATIVE_INFINITY;

/** The bell, and the sequence by which many terminals raise a notification. Neither draws anything over an agent. */
function ringTerminal(text: string): void {
  const terminal = process.env.TERM === "dumb" ? undefined : openTerminal();
  if (terminal === undefined) return;
  writeShared(terminal, () => `\x07\x1b]9;actplane: ${text}\x07`);
  close(terminal);
}

function notifyDesktop(text: string): void {
  const program = (process.env.DISPLAY || process.env.WAYLAND_DISPLAY) && findInstalled("notify-send");
  if (!program) return;
  // The body may be read as markup, and the program reads a backslash as an escape.
  const body = Bun.escapeHTML(text).replaceAll("\\", "\\\\");
  const child = Bun.spawn([program, "--app-name=actplane", "--", "An agent needs your approval", body], {
    stdio: ["ignore", "ignore", "ignore"],
    timeout: NOTIFIER_PATIENCE_MS,
  });
  awaitedChildren.add(child.pid);
  child.exited.then(() => awaitedChildren.delete(child.pid));
}

/** Tells the person of a new pending approval, unless they were told of another a moment ago. */
export function alertPerson({ rule, text }: PendingApproval): void {
  if (performance.now() < lastMs + QUIET_MS) return;
  lastMs = performance.now();
  const shown = shorten(escapeLine(`${rule} stopped ${text}`), LONGEST_TEXT);
  ringTerminal(shown);
  notifyDesktop(shown);
}
