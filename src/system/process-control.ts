import { attempt, call, ERRNO } from "./libc.ts";
import { PR } from "./process.ts";
import { SIGNAL } from "./signals.ts";

// Signals, groups, sessions and the settings of this process. A pid of 0 means this process.

/** A negative `pid` names a process group. Returns 0 or a negative errno. */
export const sendSignal = (pid: number, signal: number): number => attempt("kill", pid, signal);

export const belongsToAnotherUser = (pid: number): boolean => sendSignal(pid, 0) === -ERRNO.EPERM;

/** Negative if the process has gone. */
export const processGroupOf = (pid: number): number => attempt("getpgid", pid);

/** Negative if the process has gone. */
export const sessionOf = (pid: number): number => attempt("getsid", pid);

export const parentPid = (): number => attempt("getppid");

/** Group 0 is a new one, named after this process. */
export const joinProcessGroup = (group: number): void => void attempt("setpgid", 0, group);

export const setProcessName = (name: string): void => void call("prctl", PR.SET_NAME, name);

/** From now on, a descendant whose parent ends becomes a child of this process. */
export const adoptOrphans = (): void => void call("prctl", PR.SET_CHILD_SUBREAPER, 1);

export const dieWithParent = (): void => void call("prctl", PR.SET_PDEATHSIG, SIGNAL.SIGKILL);

/** From now on, setuid programs and file capabilities give this process and its descendants nothing. */
export const forbidNewPrivileges = (): void => void call("prctl", PR.SET_NO_NEW_PRIVS, 1);

/** Gives /proc/self back to this process's user. A change of uid makes it root's. */
export const becomeDumpable = (): void => void attempt("prctl", PR.SET_DUMPABLE, 1);

/** From now on, only a process with CAP_SYS_PTRACE can reach the memory or descriptors of this one. */
export const becomeUndumpable = (): void => void attempt("prctl", PR.SET_DUMPABLE, 0);

/** A `prctl` option that the kernel does not know, and that an engine may answer. Returns a negative errno on failure. */
export const reservedPrctl = (option: number, ...args: number[]): number => attempt("prctl", option, ...args);
