import type { LayerTables, SlotIndexes } from "../compile/layer.ts";
import type { Ask, Attempt, Bytes, Firing } from "../evaluate/operation.ts";
import type { Snapshot } from "../evaluate/snapshot.ts";
import type { Address } from "../policy/endpoint.ts";
import type { Reservation } from "./reservations.ts";

export type EngineName = "bpf" | "seccomp";

/** The domain of the launched command. Child domains count up from it. */
export const ROOT_DOMAIN = 0;

/**
 * The reserved `prctl(REQUEST_PRCTL, kind, fd)` by which a process in a run reaches its supervisor.
 * Outside a run it fails with EINVAL. Inside, `probe` is denied with EPERM, and `open` raises
 * `onRequest` and succeeds, or fails with EINPROGRESS where a BPF program answers it. `separate` succeeds
 * if the caller must enter a Landlock domain before it runs a command, and otherwise fails with EINVAL.
 */
export const REQUEST_PRCTL = 0x41435450;
export const REQUEST = { probe: 1, open: 2, separate: 4 } as const;

/** A process of the run. Pids are as the launcher sees them. */
export interface Actor {
  pid: number;
  /** The leader of its session: the tool call that it belongs to. */
  session: number;
  domain: number;
  harness: boolean;
  program: Bytes;
}

export type Report = {
  actor: Actor;
} /** One operation's firings, with the labels that it would have brought. `kills`: the actor dies next. */ & (
  | { kind: "rules"; firings: Firing[]; snapshot: Snapshot; kills: boolean }
  /** Stopped by `actplane-self`, with no table. */
  | { kind: "guard"; op: Attempt; target: Bytes }
  /** Denied because the engine could not judge it: a full map, a path too long. */
  | { kind: "fault"; op: Attempt; target: Bytes; cause: string }
);

/** A process in the run that has a control message to send, over its descriptor `fd`. `id` is its authority for one change. */
export interface ControlCaller {
  id: number;
  actor: Actor;
  fd: number;
}

/** An operation that no layer's tables deny, and that some leave to the supervisor. */
export interface Question {
  actor: Actor;
  asks: Ask[];
  /** The actor's state, with the labels that the operation would bring. */
  snapshot: Snapshot;
  /** For a rename, the file that moves, with its inode number in decimal. The answer holds for that inode alone. */
  renamed?: { path: Bytes; inode: string };
  /** For an exec. `program` is the resolved path of the binary, or of the `#!` script. */
  command?: { program: Bytes; environment: Bytes[]; cwd: Bytes };
  /** For connecting or sending to an IP endpoint. */
  peer?: {
    address: Address;
    port: number;
    /** The socket belongs to another network namespace than the launcher's. */
    isolated: boolean;
    /** Only for a TCP `connect`: the socket's `SO_COOKIE` in decimal, and whether the call waits for its outcome. */
    dialling?: { cookie: string; blocking: boolean };
  };
  /** Set when the asks are those of a command that has ended: its exit status, or -1 after a signal. */
  status?: number;
}

/** Asks with `DETAIL.unawaited`, of an operation that was allowed or a command that has ended. */
export type Observation = Pick<Question, "actor" | "asks" | "status">;

/** A label on a file or folder. `device` is as `deviceNumber` gives it. */
export interface LabelledFile {
  layer: number;
  slot: number;
  device: number;
  inode: number;
}

/**
 * Whether the operation may go on. A TCP `connect` can instead be led to a port of loopback, where the relay listens.
 * The rules and `getpeername` still take the socket to be connected to the endpoint that it asked for.
 */
export type QuestionAnswer = boolean | { relayPort: number };

export interface EngineEvents {
  /** Nothing waits for this, and an engine that is short of room may leave it out. */
  onObserved(observation: Observation): void;
  /**
   * The operation waits for as long as this takes, and fails with EPERM on `false`. The engine reports nothing of it.
   * After a command's end it is the run's next judged operations that wait, and the answer changes nothing.
   */
  onQuestion(question: Question): Promise<QuestionAnswer>;
  /** The actor waits, for a bounded time, until this returns: the reason gets out before the tool call ends. */
  onReport(report: Report): void;
  onRequest(caller: ControlCaller): void;
  /** A `git worktree add` ended. The run waits until the promise settles. */
  onWorktree(): Promise<void>;
  /**
   * Comes before `close` resolves, if the run only read files and started programs: it changed no file that it did not
   * inherit, and reached no other process. An engine that cannot be sure of that says nothing.
   */
  onOnlyRead(): void;
  /** Reports that did not fit. Their operations were still judged. */
  onLost(count: number): void;
  /** The engine can no longer serve the run, which must end. */
  onFailure(error: Error): void;
}

/** The command's process, held just before its `execve`. */
export interface HeldProcess {
  pid: number;
  pidfd: number;
  /** The launcher's copy of the listener, if the engine asked for a filter. */
  listener?: number;
}

export interface RunSpec {
  process: HeldProcess;
  /** The root domain's stack, outermost first. */
  layers: LayerTables[];
  /** The project root, whose mount names a file that the launcher can see in several places. */
  root: string;
  /** The command is a known agent: its own process is never killed, and is approved one file at a time. */
  knownAgent: boolean;
  events: EngineEvents;
}

export const DNS_PORT = 53;
/** The C libraries rank a name's addresses by connecting a UDP socket to each, on one of these ports. */
export const RANKING_PORT = { glibc: 0, musl: 65535 } as const;

/** A process that can have sent a DNS query, in the state that the query is judged in. */
export interface Asker {
  actor: Actor;
  snapshot: Snapshot;
}

export interface Asking {
  /** Empty if the engine cannot vouch for the query. */
  askers: Asker[];
  /** The servers that it was meant for. */
  servers: Address[];
}

export type Grant = { once: true } | { forMs: number };

export interface Engine {
  readonly name: EngineName;
  /** A classic BPF program that the held process must install, with a listener, before `govern`. */
  filter(layers: LayerTables[], reserved: Reservation[]): Promise<Uint8Array> | undefined;
  govern(run: RunSpec): Promise<void>;

  /** Moves the caller into a new child of its domain, launched with `layers`, and returns that domain. */
  createDomain(caller: ControlCaller, layers: LayerTables[]): Promise<number>;
  /** Frees a child domain that has no process left, and returns its last state, if the engine still has it. */
  closeDomain(domain: number): Promise<Snapshot | undefined>;
  /** To the caller's domain, or for a person's reload, which has no caller, to the root domain. */
  addLayer(caller: ControlCaller | undefined, layer: LayerTables): Promise<void>;
  /** Only a layer that the caller's own domain added. */
  retireLayer(caller: ControlCaller, layer: number): Promise<void>;

  /** Swaps the tables of the layer with this id at once, keeping its state except `dropped`. */
  replaceLayer(layer: LayerTables, dropped: SlotIndexes): Promise<void>;
  approve(layer: number, slot: number, grant: Grant): Promise<void>;
  clearLabel(layer: number, slot: number): Promise<void>;
  /** For a process whose exec is waiting for an answer: `fresh` is not to take this label from it. */
  keepLabel(pid: number, layer: number, slot: number): Promise<void>;
  /** Every label on a file or folder. Pipes, and files that are gone, may be among them. */
  labelledFiles(): Promise<LabelledFile[]>;
  /** Before the command starts. A label's trail begins with the file's name. */
  labelFiles(files: (LabelledFile & { path: Bytes; folder: boolean })[]): Promise<void>;
  /** Makes a stopped process of the run a known agent's own: it gains HARNESS, and `knownAgent` holds from now on. */
  markAgent(pid: number): Promise<void>;
  /** From now on, UDP and TCP for port 53 go unjudged to this port of loopback, and nothing else does. */
  redirectLookups(port: number): Promise<void>;
  /** Who is behind a query that came there from a socket with one of these inodes. */
  askersOf(sockets: number[]): Promise<Asking>;
  /**
   * From now on the rules take a relayed socket, given by its cookie, to be connected here: a proxy has been asked for
   * this host. With no endpoint, the relay is done with the socket, which then leads nowhere.
   */
  showRelayedAs(cookie: string, endpoint?: { address: Address; port: number }): Promise<void>;
  /** From now on the name matches these addresses too. */
  learnName(name: string, addresses: Address[]): Promise<void>;

  /** The run's live processes. */
  actors(): Promise<Actor[]>;
  /** For a pid that has gone, the root domain's state for a process without marks. */
  snapshot(pid: number): Promise<Snapshot>;
  /** Ends what is left of the run, after delivering every report. */
  close(): Promise<void>;
}

/** The engine cannot enforce here. `remedy` is the step that would let it. */
export class EngineUnavailable extends Error {
  constructor(
    message: string,
    readonly remedy?: string,
  ) {
    super(message);
  }
}
