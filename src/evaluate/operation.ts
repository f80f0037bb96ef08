import type { Address } from "../policy/endpoint.ts";
import type { Effect, Expr } from "../policy/policy.ts";

/** Bytes as the kernel has them, one per character (latin1), since names need not be UTF-8. */
export type Bytes = string;

export const toBytes = (text: string): Bytes => Buffer.from(text).toString("latin1");
export const fromBytes = (bytes: Bytes): string => Buffer.from(bytes, "latin1").toString();

/** Names a file, pipe or socket for as long as it lives. The engine chooses the spelling. */
export type ObjectId = string;

export interface FileRef {
  /** The resolved path as the launcher sees it, or undefined for a file that has none. */
  path: Bytes | undefined;
  /** Undefined for a device, which carries no labels, and for a file that does not exist yet. */
  id?: ObjectId;
  folder?: boolean;
  /** A FIFO, which carries only the labels that pass through pipes. */
  stream?: boolean;
  /** The folders above it. Needed only once `Monitor.hasLabelledFolders` is true. */
  ancestors?: ObjectId[];
}

/** Who made a program: nobody in the run, a package manager or git in the run, or the run itself. */
export type Origin = "outside" | "installed" | "forged";

export interface Program {
  /** The path as given to `execve` or named after `#!`. It may be relative to `cwd`. */
  invoked: Bytes;
  resolved: Bytes;
  id?: ObjectId;
}

export interface Exec {
  op: "exec";
  /** The binary that ends up running: for a script, its interpreter. */
  program: Program;
  /** As the binary sees it: for a script, `[interpreter, option?, script, ...arguments]`. */
  argv: Bytes[];
  /** The `#!` script, and the index of its path in `argv`. */
  script?: Program & { index: number };
  /** `NAME=value` entries. Called only if a rule needs them. */
  environment(): Bytes[];
  /** Where a script that is handed to an interpreter really is, if it exists. */
  locate?(script: Bytes): Bytes | undefined;
  cwd: Bytes;
  /** The worst among the files of the chain, the symlinks that led to them and the folders above them. */
  origin: Origin;
}

/** For an accepted socket: the peer's address and the socket's own port. `0.0.0.0` and `::` are given as loopback. */
export type Endpoint =
  | { kind: "ip"; address: Address; port: number }
  /** A resolved path, or `@name` for an abstract socket. `own`: a process of the run bound it. */
  | { kind: "unix"; path: Bytes; own?: boolean }
  /** A lookup, which is allowed if connecting to the name on some port is. */
  | { kind: "name"; name: string };

export type Operation =
  /** `write` covers O_TRUNC, and is false for terminals, pipes and `/dev/null` and its kin. Not for folders. */
  | { op: "open"; file: FileRef; read: boolean; write: boolean; create: boolean }
  /** A write through a descriptor or mapping that is already open: it moves gates, and meets only rules on labels. */
  | { op: "held"; file: FileRef }
  /** `change` is truncate, chmod, chown, times and attributes; `create` is mkdir, mknod, symlink and bind. */
  | { op: "change" | "create" | "unlink"; file: FileRef }
  | { op: "rename"; from: FileRef; to: FileRef; replaces: boolean; exchange: boolean }
  | { op: "link"; from: FileRef; to: FileRef }
  | Exec
  /** `held` is for a socket that was connected earlier. `id` is the socket, which keeps what a source gives it. */
  | {
      op: "network";
      endpoint: Endpoint;
      connect: boolean;
      recv: boolean;
      held?: boolean;
      id?: ObjectId;
      /** How the process reaches out to an IP endpoint, as the fact of that name says. */
      outgoing?: "dialling" | "datagram";
    }
  /** To a process outside the run, by the name that the kernel has for it. */
  | { op: "signal"; name: Bytes }
  | { op: "finish" };

/** What a report says was attempted. The last five are stopped by `actplane-self` itself, with no table. */
export const ATTEMPTS = [
  "exec",
  "read",
  "write",
  "create",
  "unlink",
  "connect",
  "recv",
  "finish",
  "commit",
  "push",
  "tool",
  "request",
  "signal",
  "trace",
  "mount",
  "type",
  "tamper",
] as const;
export type Attempt = (typeof ATTEMPTS)[number];

/** One clause that fired. */
export interface Firing {
  layer: number;
  /** An index into the layer's `clauses`. */
  clause: number;
  effect: Effect;
  /** False for `notify`, and in an audited layer. */
  denies: boolean;
  op: Attempt;
  /** A path, an endpoint, or for `exec` the arguments with a NUL between them. */
  target: Bytes;
  /** Set by the judge of a question: the clause would not fire if its rule were approved. */
  approvable?: boolean;
  /** Set by the judge of a question: the program tried this unasked and can do without, so nobody is told. */
  quiet?: boolean;
  /** What that judge found out about the clause's terms. */
  findings?: Map<Expr, Finding>;
}

export const isSameClause = (a: Firing, b: Firing): boolean => a.layer === b.layer && a.clause === b.clause;

/** The value of a term that no table can decide, the facts behind it, and what would turn it. */
export interface Finding {
  value: boolean;
  why?: string;
  next?: string;
}

/** One `ACTION.ask` trigger whose condition held. */
export interface Ask extends Pick<Firing, "layer" | "op" | "target"> {
  /** An index into the layer's `topics`. */
  topic: number;
  /** For an ask at a command's end: nothing waits for the answer. */
  unawaited?: boolean;
}
