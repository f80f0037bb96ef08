/** What the BPF programs and the helper both see. The C gets it as `abi.h`, with names in snake case. */
import { JOB_DEPTH, MARK, RESERVED, TRAIL_HOPS, TRAIL_NAME_BYTES } from "../../compile/layout.ts";
import { LIMITS } from "../../policy/limits.ts";
import { array, bytes, s32, struct, text, u32, u64 } from "../../system/struct.ts";

export const MAX = {
  arenaWords: 1 << 24,
  runs: 128,
  /** A domain's index is its cgroup id modulo this. */
  domains: 4096,
  /** Room for a domain's own layers, and for a process's whole stack. */
  stack: 64,
  /** Firings in one report. */
  firings: 64,
  filter: 1 << 14,
  /** Labelled and marked objects that one run may hold. */
  runEntries: 1 << 19,
  /** Reports of one run that the helper has yet to read. */
  ringBytes: 1 << 21,
  /** The arguments and environment of a command that the supervisor is asked about. */
  commandBytes: 1 << 20,
} as const;

/** Whether a run may mount overlay filesystems, which takes the programs of `bpf/overlay.h`. */
export const OVERLAYS = { none: 0, requested: 1, judged: 2, refused: 3 } as const;

export const RUN = struct("run", {
  /** Never used twice by one engine, and 0 in a free slot. Every key of the run's state starts with it. */
  id: u32,
  /** The `USES` bits of all its layers. */
  uses: u32,
  /** Changed after every change of layers, domains, names or labels from outside. Cached verdicts are tied to it. */
  epoch: u64,
  /** Counts the changes of state that hooks make. */
  changes: u64,
  /** Kernel addresses: the launcher's namespaces, its root, and the `struct mount` of the project. */
  mountNamespace: u64,
  pidNamespace: u64,
  rootMount: u64,
  rootDentry: u64,
  projectMount: u64,
  /** The helper's `struct task_struct` and its start time, by which a waiting hook knows that it lives. */
  helperTask: u64,
  helperStartNs: u64,
  pidLevel: u32,
  knownAgent: u32,
  /** A `sync` report sets it, and the run waits until the helper clears it. */
  paused: u32,
  /** A process's state could not be recorded, so everything is denied. */
  broken: u32,
  /** Reports and firings that did not fit. */
  lost: u32,
  /** Its entries in `labels`. */
  entries: s32,
  /** The id of its latest job. */
  jobs: u32,
  /** Writers that may be pushing labels along channels. */
  propagating: u32,
  /** How many folders the run has renamed, and whether any holds labels. If not, no file need look at its folders. */
  movedFolders: u32,
  labelledFolders: u32,
  /** It has made a writable shared mapping of a file, which a rename must then look for. */
  mapsForWriting: u32,
  /** One of `OVERLAYS`. */
  overlays: u32,
  /** Counts the labels that files and pipes gain or lose. Listing them means a walk of all of `labels`. */
  fileLabelChanges: u32,
  supervisorPid: u32,
  helperPid: u32,
  ownerUid: u32,
  /** The stub resolver's port, or 0, and the low half of the cookie of its network namespace. */
  stubPort: u32,
  stubNetwork: u32,
  /** The relay's port, once a connection has been led there. */
  relayPort: u64,
  /** How many of each the run has made so far. */
  requests: u32,
  domains: u32,
  /** Filters by holder, which spare most lookups: it may have a label, marks, an origin, or a channel. Zero at first. */
  labelled: bytes(MAX.filter),
  marked: bytes(MAX.filter),
  made: bytes(MAX.filter),
  hasChannel: bytes(MAX.filter),
  /** The same by task: it may have an entry under its thread key. */
  recorded: bytes(MAX.filter),
});

export const DOMAIN = struct("domain", {
  /** 0 in a free slot. Written last. */
  cgroup: u64,
  /** An index into `runs`. */
  run: u32,
  /** Its number within the run. */
  id: u32,
  /** The parent's index plus one, or 0. */
  parent: u32,
  /** How much of `layers` is in use. Hooks read without a lock, so a retired layer leaves a 0 and nothing shifts. */
  count: u32,
  /** The first so many came with the launch. */
  launched: u32,
  layers: array(u32, MAX.stack),
});

/** Holders that are not inodes. An inode's space is its device and generation, and so is at least 2^32. */
export const SPACE = {
  none: 0,
  process: 1,
  thread: 2,
  unix: 3,
  connection: 4,
  port: 5,
  memory: 6,
  job: 7,
  note: 8,
  /** A TCP port, for the data in a connection's first packet. */
  opening: 9,
  /** In `channels`, an open file that is mapped. */
  mapping: 10,
  /** In `answers`, the subject of a question. */
  question: 11,
  /** In `relayed`, a socket that is connected to the relay. */
  socket: 12,
} as const;

/** The key of every hash of run state. A process is `{id: tgid in the initial namespace, space: SPACE.process}`. */
export const KEY = struct("key", {
  run: u32,
  /** 0 for what belongs to no layer. In `trails`, the label's slot is in the top byte. */
  layer: u32,
  id: u64,
  space: u64,
});

export const GATE = struct("gate", {
  writes: u32,
  /** One more than `writes` was when it opened, or 0. It is open while that still holds and nothing is mapped. */
  passed: u32,
  /** The running job that opened it. */
  by: u32,
  /** Shared mappings through which it may go stale unseen. */
  mapped: u32,
});

export const APPROVAL = struct("approval", {
  /** On CLOCK_BOOTTIME. */
  untilNs: u64,
  /** A hash of the one file that a known agent's own process is approved for. */
  target: u64,
  tokens: s32,
});

/** In `layers`, by `{run, layer}`. */
export const LAYER = struct("layer", {
  /** Its first word in the arena, and in the high half how many it has: one store swaps the tables. */
  range: u64,
  /** The index of the domain that owns it. */
  domain: u32,
  /** A reload put it there, so that domain cannot retire it. */
  imposed: u32,
  gates: array(GATE, RESERVED.gateSlots),
  approvals: array(APPROVAL, LIMITS.approvals),
});

export const NOTE_KIND = { settled: 0, staled: 1, refused: 2 } as const;

/** In `notes`, by `{run, layer, id: gate * 4 + NOTE_KIND, space: SPACE.note}`. */
export const NOTE = struct("note", {
  /** On CLOCK_BOOTTIME. */
  timeNs: u64,
  /** For a gate that a command failed to open: its exit status, or -1. */
  status: s32,
  /** An index into `ATTEMPTS`. `target` is spelled as in a report. */
  op: u32,
  length: u32,
  actor: text(16),
  target: bytes(256),
});

/** In `marks`, by `{run, layer, process}`. Labels are in `labels`, as a u64, and their words here are 0. */
export const MARKS = struct("marks", {
  words: array(u32, MARK.size),
  /** The jobs that the process is part of, latest first, and a bit for each that ends with it. */
  jobs: array(u32, JOB_DEPTH),
  owned: u32,
  /** The job that holds what an `env` chain grants. */
  deferred: u32,
  /** Labels with which a clause would forbid writing a file that the process has mapped. */
  forbidden: u64,
  forbiddingClause: u32,
});

/** In `trails`, with the key of `labels` and the slot. An IP endpoint is named by its 36 hex digits. */
export const TRAIL = struct("trail", { count: u64, hops: array(text(TRAIL_NAME_BYTES), TRAIL_HOPS) });

/** In `names`, by `{run, layer: 0, 1, 2… for each name, id and space: the 16 bytes of the address}`. */
export const NAME = struct("name", { text: text(256) });

export const REPORT_KIND = {
  rules: 0,
  guard: 1,
  /** An allowed operation met asks that nothing waits for. */
  observation: 2,
  /** This kind and those before it are lost when the ring is crowded. */
  fault: 3,
  request: 4,
  sync: 5,
  lookup: 6,
  question: 7,
  /** A command with asks has ended. The run is paused if any of them is awaited. */
  ended: 8,
  /** Asks where the script that is named in a command's arguments leads. */
  script: 9,
  piece: 10,
  /** The run is about to mount its first overlay. */
  overlay: 11,
} as const;

export const FAULT = {
  none: 0,
  busy: 1,
  full: 2,
  pathTooLong: 3,
  unreadable: 4,
  tables: 5,
  layers: 6,
  stalled: 7,
  /** Another process used the approval first. */
  spent: 8,
  commandTooLong: 9,
  /** At the second verdict on an exec, there is no answer to its question. */
  unasked: 10,
  snap: 11,
  foreignSocket: 12,
} as const;

export const FIRING = struct("firing", {
  layer: u32,
  clause: u32,
  /** `CLAUSE` bits, an index into `ATTEMPTS` in the second byte, and which of the two targets in the third. */
  detail: u32,
});

/** Starts every record of a run's ring. The reporter waits until the ring's consumer has moved past the record. */
export const REPORT = struct("report", {
  kind: u32,
  /** An index into `ATTEMPTS`. */
  op: u32,
  /** For a fault its `FAULT`, and for a request the descriptor. */
  code: u32,
  /** A request's id. */
  request: u32,
  /** The process in the initial namespace, as keys have it, and then as the launcher sees it. */
  tgid: u32,
  pid: u32,
  session: u32,
  /** The domain's id. */
  domain: u32,
  /** `PROCESS` bits. */
  flags: u32,
  kills: u32,
  program: text(16),
});

/** A process is about to send to the stub resolver, or with a `code` to connect to it. */
export const LOOKUP = struct("lookup", {
  head: REPORT,
  /** The socket's inode. */
  socket: u64,
  /** Zeros if the socket is connected already. */
  server: bytes(16),
});

/** An `ACTION.ask` trigger whose condition held. `op` is an index into `ATTEMPTS`, and `name` one of the two targets. */
const ASK = struct("ask", { layer: u32, topic: u32, op: u32, name: u32, awaited: u32 });

export const QUESTION_FLAG = { renames: 1, hasPeer: 2, blocking: 4, relayed: 8 } as const;

const QUESTION = struct("question", {
  /** The id of its key in `answers`. */
  subject: u64,
  flags: u32,
  /** For a command that has ended: its exit status, or -1. */
  status: s32,
  /** Of the file that is renamed. */
  inode: u64,
  /** For a TCP `connect`, the socket's cookie. */
  cookie: u64,
  /** From the answer, with the flag `relayed`: the port of loopback that the connection goes to instead. */
  relayPort: u64,
  /** For any socket, the low half of its network namespace's cookie. */
  network: u32,
  /** For an exec: the thread whose pieces came before, their total length, and how many strings are arguments. */
  thread: u32,
  commandBytes: u32,
  argc: u32,
});

/** Part of a command's arguments and environment. The record ends where its text does. */
export const PIECE = struct("piece", { kind: u32, thread: u32, offset: u32, text: bytes(LIMITS.pathBytes) });

export const ANSWER_STATE = { pending: 0, allowed: 1, denied: 2, relayed: 3 } as const;

/** In `answers`. `path` is where a script leads, if that is not where its name says. */
export const ANSWER = struct("answer", { state: u32, relayPort: u32, length: u32, path: bytes(LIMITS.pathBytes) });

/** In `relayed`: the endpoint that the rules take a socket to be connected to, or the port that it is to be led to. */
export const RELAYED = struct("relayed", { address: array(u64, 2), port: u64 });

/** A report of rules that fired, a fault, or asks. The record ends where its targets do. */
export const RULING = struct("ruling", {
  head: REPORT,
  count: u32,
  /** The process's stack, outermost first, with the labels that the operation would bring. */
  depth: u32,
  layers: array(u32, MAX.stack),
  labels: array(u64, MAX.stack),
  firings: array(FIRING, MAX.firings),
  askCount: u32,
  asks: array(ASK, MAX.firings),
  question: QUESTION,
  /**
   * `targets` holds two texts of these lengths: a path, or arguments with a NUL between them. For `connect`
   * and `recv` it is a socket's path or `@name`, or else 32 hex digits of address and four of port.
   * A question about an exec has the program or script, and then the working folder.
   */
  lengths: array(u32, 2),
  targets: bytes(2 * LIMITS.pathBytes),
});

export const STRUCTS = [
  RUN,
  DOMAIN,
  KEY,
  GATE,
  APPROVAL,
  LAYER,
  NOTE,
  MARKS,
  TRAIL,
  NAME,
  REPORT,
  FIRING,
  ASK,
  QUESTION,
  PIECE,
  ANSWER,
  RELAYED,
  RULING,
  LOOKUP,
];
export const CONSTANTS = { MAX, OVERLAYS, SPACE, NOTE_KIND, REPORT_KIND, FAULT, QUESTION_FLAG, ANSWER_STATE };

/** How many files the launcher has open for one call of `labelFiles`. */
export const FILES_AT_ONCE = 256;
