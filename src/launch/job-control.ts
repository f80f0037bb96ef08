import { readLink } from "../system/proc.ts";
import { WAIT, waitChild } from "../system/process.ts";
import { joinProcessGroup, processGroupOf, sendSignal, sessionOf } from "../system/process-control.ts";
import { spawnSelf } from "../system/self.ts";
import { raiseDefault, SIGNAL, setIgnored } from "../system/signals.ts";
import { foregroundGroup, openTerminal, setForegroundGroup } from "../system/terminal.ts";

/** Signals that a terminal or a shell sends to a whole job, and those meant for one process. */
export const JOB_SIGNALS = ["SIGHUP", "SIGINT", "SIGQUIT", "SIGTSTP", "SIGCONT", "SIGWINCH"] as const;
export const PROCESS_SIGNALS = ["SIGTERM", "SIGUSR1", "SIGUSR2", "SIGALRM"] as const;

const isPipe = (fd: number): boolean => readLink(`/proc/self/fd/${fd}`)?.startsWith("pipe:") ?? false;

function dismiss(child: number): void {
  sendSignal(child, SIGNAL.SIGKILL);
  waitChild(child, WAIT.EXITED);
}

/**
 * Keeps the launcher and the command in different process groups, so that Ctrl-C and `kill 0` reach the command once
 * and the supervisor never.
 *
 * A launcher that is a job by itself gives the command a new group, and lends it the terminal. One that shares its
 * group, with a script or a pipeline, leaves the command in it and steps out.
 */
export class JobControl {
  private readonly terminal = openTerminal();
  readonly hasTerminal = this.terminal !== undefined;
  private readonly group = processGroupOf(0);
  private readonly leadsGroup = this.group === process.pid;
  private readonly leadsSession = sessionOf(0) === process.pid;
  readonly commandLeads = this.leadsSession || (this.leadsGroup && !(this.hasTerminal && (isPipe(1) || isPipe(2))));

  /** After the command's process has been started. */
  separate(command: number): void {
    // Out of the foreground, the launcher still prints to the terminal and hands it on.
    setIgnored(SIGNAL.SIGTTOU, true);
    this.lendTerminal(command);
    if (this.commandLeads) return;
    // A group is named after its first process. If this one's name is taken, a short-lived child lends its own.
    const founder = this.leadsGroup ? spawnSelf(["__held"], true) : 0;
    joinProcessGroup(founder);
    if (founder) dismiss(founder);
  }

  /** Undoes `separate`. */
  rejoin(command: number): void {
    this.rejoinGroup();
    if (this.terminal !== undefined && foregroundGroup(this.terminal) === command) {
      setForegroundGroup(this.terminal, this.group);
    }
  }

  signalJob(command: number, signal: number): void {
    if (signal === SIGNAL.SIGCONT) this.lendTerminal(command);
    sendSignal(processGroupOf(command) === command ? -command : command, signal);
  }

  /**
   * Stops this process as the command has stopped, for the shell to see, and returns true once it is continued.
   * Without a terminal there is no job control, so it returns false and the run goes on being served.
   */
  mirrorStop(command: number, signal: number): boolean {
    // `fg` sends no signal to a running job, so the first sign of it is that the command wants the terminal.
    if ((signal === SIGNAL.SIGTTIN || signal === SIGNAL.SIGTTOU) && this.lendTerminal(command)) return true;
    // For a session leader's own group, the kernel would have discarded any stop but SIGSTOP.
    if (this.leadsSession && signal !== SIGNAL.SIGSTOP) return true;
    if (!this.hasTerminal) return false;
    const waker = spawnSelf(["__waker", String(process.pid), String(command)], true);
    this.rejoinGroup();
    raiseDefault(signal);
    dismiss(waker);
    this.separate(command);
    return true;
  }

  private rejoinGroup(): void {
    if (!this.commandLeads) joinProcessGroup(this.group);
  }

  private lendTerminal(command: number): boolean {
    if (this.terminal === undefined || foregroundGroup(this.terminal) !== this.group) return false;
    if (processGroupOf(command) !== command) return false;
    setForegroundGroup(this.terminal, command);
    return true;
  }
}
