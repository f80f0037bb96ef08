/** The `cause` of a fault report for a program that cannot work in a run, and is refused so that it gets a reason. */
export const UNRUNNABLE = {
  snap: "it starts a snap, which needs privileges that no process in a run can gain",
  bits32: "it is a 32-bit program, whose system calls this engine does not judge",
} as const;

/** The program through which every snap is started. */
export const SNAP_LAUNCHER = "snap-confine";
