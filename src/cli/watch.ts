/** A live view of a run for a second terminal. */

import { insideRun } from "../control/inside.ts";
import { askSupervisor, findRun, noRun } from "../control/outside.ts";
import type { Answer } from "../control/protocol.ts";
import { readLog } from "../feedback/log-reader.ts";
import { describeRecord } from "../feedback/record.ts";
import { isLive, type RunRecord } from "../run/state-folder.ts";
import { isTerminal } from "../system/terminal.ts";
import { clock, escapeLine, showCommand } from "../text/display.ts";
import { describeError } from "../text/error.ts";
import { Refusal } from "../text/refusal.ts";
import { oneOf, type RunFlag } from "./arguments.ts";

const REFRESH_MS = 500;
/** A key counts for a request only once that has been on the screen this long, so a double press answers one. */
const READING_MS = 300;
const KEPT_LINES = 200;
const SCREEN = { enter: "\x1b[?1049h\x1b[?25l", leave: "\x1b[?25h\x1b[?1049l", home: "\x1b[H", bell: "\x07" };
const ERASE = { line: "\x1b[K", rest: "\x1b[J" };
const QUIT_KEYS = ["q", "\x03", "\x04"];

const bold = (text: string): string => (process.env.NO_COLOR ? text : `\x1b[1m${text}\x1b[0m`);

class View {
  private overview: Answer<"overview"> = { requests: [], programs: [], state: [] };
  private readonly activity: string[] = [];
  /** The request that a key would answer, if all of it fits on the screen. */
  private offered?: { number: number; sinceMs: number };
  private latestNumber = 0;
  private message = "";

  constructor(private readonly record: RunRecord) {}

  /** Resolves when the run has ended. */
  async follow(): Promise<void> {
    for await (const entry of readLog(this.record, () => isLive(this.record))) {
      if (this.activity.push(describeRecord(entry)) > 2 * KEPT_LINES) this.activity.splice(0, KEPT_LINES);
    }
  }

  refresh(): void {
    this.attempt(() => {
      this.overview = askSupervisor(this.record, { command: "overview" });
    });
    const latest = this.overview.requests.at(-1)?.number ?? 0;
    if (latest > this.latestNumber) process.stdout.write(SCREEN.bell);
    this.latestNumber = Math.max(latest, this.latestNumber);
    this.draw();
  }

  press(key: string): void {
    const { offered } = this;
    if (!offered || performance.now() < offered.sinceMs + READING_MS || !["a", "r"].includes(key)) return;
    this.attempt(() => {
      this.message = askSupervisor(this.record, { command: "answer", number: offered.number, approves: key === "a" });
    });
    this.refresh();
  }

  private attempt(work: () => void): void {
    try {
      work();
    } catch (error) {
      this.message = escapeLine(describeError(error).refused);
    }
  }

  /** A request is shown whole or not at all, since its end may be what matters. */
  private requestLines(columns: number, rows: number): string[] {
    const [first, ...others] = this.overview.requests;
    const text = first
      ? Bun.wrapAnsi(escapeLine(first.text), columns - 2, { hard: true, trim: false }).split("\n")
      : [];
    const fits = first !== undefined && text.length <= rows - 6;
    if (!fits) this.offered = undefined;
    else if (this.offered?.number !== first.number) this.offered = { number: first.number, sinceMs: performance.now() };
    if (!first) return [];
    const facts = [
      `rule ${first.rule}`,
      clock(first.timeMs),
      first.waits && "waiting",
      others.length && `${others.length} more`,
    ];
    return [
      bold(escapeLine(`Request ${first.number} (${facts.filter(Boolean).join(", ")})`)),
      ...(fits ? text : [`Too long to show here: run \`actplane approve\`.`]).map((line) => `  ${line}`),
      ...(first.because ? [`  ${escapeLine(first.because)}`] : []),
    ];
  }

  draw(): void {
    const [columns, rows] = [process.stdout.columns || 80, process.stdout.rows || 24];
    const { programs, state } = this.overview;
    const top = [
      bold(`Run ${this.record.id}: ${showCommand(this.record.command)}`),
      ...this.requestLines(columns, rows),
      escapeLine(`Running: ${programs.join(", ")}`),
    ];
    const room = rows - top.length - 2;
    const gates = state.slice(0, Math.max(room >> 1, 0)).map(escapeLine);
    const activity =
      room > gates.length
        ? [bold("Activity"), ...this.activity.slice(gates.length - room).map((line) => `  ${line}`)]
        : [];
    const keys = `${this.offered ? "a approve   r refuse   " : ""}q quit   ${this.message}`;
    const lines = [...top, ...gates, ...activity].slice(0, rows - 1).concat(keys);
    const fitted = lines.map((line) => ERASE.line + Bun.sliceAnsi(line, 0, columns));
    process.stdout.write(SCREEN.home + fitted.join("\r\n") + ERASE.rest);
  }
}

export async function watch(flags: RunFlag): Promise<never> {
  if (insideRun()) throw new Refusal("only a person outside the run can use `watch`", "`actplane status` works here.");
  if (!isTerminal(0) || !isTerminal(1)) throw new Refusal("`watch` needs a terminal", "`actplane log -f` needs none.");
  const record = findRun(oneOf("run", flags.run)) ?? noRun();
  const view = new View(record);
  const { promise: done, resolve: finish } = Promise.withResolvers<string>();
  process.stdin.setRawMode(true);
  process.on("exit", () => process.stdin.setRawMode(false));
  process.stdout.write(SCREEN.enter);
  // Several characters at once are a paste or an arrow key, and no answer.
  process.stdin.on("data", (bytes) => (QUIT_KEYS.includes(String(bytes)) ? finish("") : view.press(String(bytes))));
  process.stdout.on("resize", () => view.draw());
  for (const signal of ["SIGTERM", "SIGHUP", "SIGINT"]) process.on(signal, () => finish(""));
  view.follow().catch(() => {});
  const tick = (): void =>
    isLive(record) ? view.refresh() : finish(`Run ${record.id} has ended. \`actplane report\` tells what it did.\n`);
  setInterval(tick, REFRESH_MS);
  tick();
  const farewell = await done;
  process.stdout.write(SCREEN.leave + farewell);
  process.exit(0);
}
