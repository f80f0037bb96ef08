import type { Passed } from "../policy/policy.ts";

/**
 * What a layer can ask its supervisor about, where tables cannot decide. An `ACTION.ask` trigger names one of its
 * layer's topics, and src/run/questions.ts has a judge for each kind.
 */
export type Topic =
  /** A command is about to start without the label in this slot, as `fresh` says. */
  | { kind: "fresh"; slot: number }
  /** A TCP connection is starting whose client the relay must ask for its host. `proxy`: it goes to a proxy. */
  | { kind: "relay"; proxy: boolean }
  /** An approval is all that keeps this clause from firing. */
  | { kind: "approval"; clause: number }
  /** A git command that can discard work is about to start. */
  | { kind: "checkpoint" }
  /** A file that holds refs of the project, or of a `remote`, changes. `unseen`: the new content cannot be read first. */
  | { kind: "ref"; common: string; remote: boolean; unseen: boolean }
  /** A file changes that is named as one of some repository's refs would be. */
  | { kind: "foreignRef" }
  /** A `git fetch` or `git clone` starts or has ended. */
  | { kind: "fetch" }
  /** `git push` starts, or a program that carries what git sends. */
  | { kind: "push" }
  | { kind: "transport" }
  /** The command of a `passed` starts or has ended. The gates note its own writes to the files, and everyone else's. */
  | { kind: "pass"; term: Passed; ownWrites: number; otherWrites: number; forged?: boolean }
  /** A program of this known agent is about to start, and no agent is above it. */
  | { kind: "agent"; name: string }
  /** Who listens at the other end? `isListed`: by its path, the socket is that of a service which starts processes. */
  | { kind: "listener"; clause: number; denies: boolean; isListed: boolean }
  /** Git is about to change a policy file. `clause` is the built-in one that would stop another program. */
  | { kind: "policy"; clause: number }
  /** A git command is starting that can store a file's content without that file being written. */
  | { kind: "objects" }
  /** All of a clause holds but its `loses-work` or `sets-program`. `approvable`: an approval would lift it. */
  | { kind: "examined"; clause: number; approvable: boolean; onlyIfRenamed: boolean };

/** `commit` is any git command that can make one, and `retry` a command that a rule may have denied before. */
export type CommandKind = "check" | "install" | "push" | "commit" | "retry";

/** What an ask with `DETAIL.unawaited` tells of: a connection, or the end of a command. */
export type ObservedTopic = { kind: "host" } | { kind: "command"; command: CommandKind };
