/**
 * What a layer can ask its supervisor about, where tables cannot decide. An `ACTION.ask` trigger names one of its
 * layer's topics, and src/run/questions.ts has a judge for each kind.
 */
export type Topic =
  /** A program of this known agent is about to start, and no agent is above it. */
  | { kind: "agent"; name: string }
  /** A git command that can add a worktree or a clone has ended, so the rules may have more folders to cover. */
  | { kind: "worktrees" };
