import type { After, Clause, Effect, Expr, Lineage, Policy, Rule } from "../policy/policy.ts";
import type { ObservedTopic, Topic } from "./topics.ts";

/** Everything about the machine that a policy's meaning depends on. All paths are absolute and resolved. */
export interface Site {
  root: string;
  home: string;
  /** Absent where the root is in no repository: see `repositoryOf`. */
  repository?: SiteRepository;
  /** The repository's other worktrees. */
  worktrees: string[];
  /** Those of them whose folders were made during the run. */
  newWorktrees?: string[];
  /** Repositories that were cloned into the project during the run, with an `AGENTS.ap` of their own. */
  clones?: string[];
  /** The policy is a subfolder's: it binds only the files under `root`, and the commands that are run there. */
  confined?: boolean;
  /** Where a path leads once its symlinks are followed, as far as it exists. */
  resolve(path: string): string;
  /** The environment at launch: a `LD_PRELOAD` that is already there was not set by the run. */
  environment: Record<string, string | undefined>;
  /** Regular files that the command inherits open for writing. */
  inheritedFiles: string[];
}

export interface SiteRepository {
  top: string;
  /** The git folders of this worktree, and of what all worktrees share. */
  own: string;
  common: string;
  /** The git folders of its remotes that are on this machine. */
  localRemotes: string[];
}

/** A run may make the root a repository, so without one the rules watch the place where it would be. */
export const repositoryOf = ({ repository, root }: Site): SiteRepository =>
  repository ?? { top: root, own: `${root}/.git`, common: `${root}/.git`, localRemotes: [] };

/** What the built-in rules protect. Only the project's layer of a launch carries them. */
export interface Guard {
  /** Files that the run may not change. */
  files: string[];
  /** Folders in which it may change nothing, and connect to no socket. */
  folders: string[];
  /** Patterns for the unix sockets of further services that start processes, such as an agent's daemon. */
  daemons: string[];
  /** A build server may listen on loopback outside the run, so each TCP connection there is asked about. */
  buildServers?: boolean;
  /** Patterns for the programs that do a known agent's work, as children of its script. */
  workers?: string[];
  /** By name, the program patterns of the agents that the command may start. Absent if it is an agent itself. */
  awaited?: Record<string, string[]>;
  /** A layer above is enforced, so no daemon may lead out of the run even in an audit. */
  enforcedAbove?: boolean;
}

export interface CompileOptions {
  /** Unique within the run, from 1 to 2^22. A reload keeps it. */
  id: number;
  site: Site;
  guard?: Guard;
  /** The command line names a known agent. */
  namesAgent?: boolean;
  /** An operation that needs an approval waits for one. */
  waitsForApproval?: boolean;
  /** Report, and deny nothing but what `actplane-self` covers. */
  audit?: boolean;
  /** The layers above, whose labels this one may test. */
  inherited?: Layer[];
  /** The layer that this one replaces: what is unchanged keeps its slot, and so its state. */
  previous?: Layer;
}

/** A piece of state that an engine keeps for a layer, found by its index in a `Slots` list. */
export interface Slot<Meaning> {
  /** Equal for two declarations that mean the same. */
  key: string;
  meaning: Meaning;
}

/** A slot that is not in use is a hole. */
interface Slots {
  /** By label name. */
  labels: (Slot<string> | undefined)[];
  gates: (Slot<After> | undefined)[];
  lineages: (Slot<Lineage> | undefined)[];
  /** By rule name. */
  approvals: (Slot<string> | undefined)[];
}

export type SlotIndexes = Record<keyof Slots, number[]>;

export interface CompiledClause {
  rule: Rule;
  clause: Clause;
  effect: Effect;
  /**
   * The slot of each `after` and `lineage-includes` term of the clause. For `changes` and `adds` at a turn's end, that
   * of a gate which opens when the run writes to their files.
   */
  slots: Map<Expr, number>;
}

/** All that an engine knows of a layer. */
export interface LayerTables {
  id: number;
  words: Uint32Array;
}

export interface Layer extends LayerTables {
  /** The policy as given, without the built-in rules. */
  policy: Policy;
  /** The folder that the policy's relative patterns start from. */
  root: string;
  audit: boolean;
  /** Indexed by a firing's `clause`; the built-in rules' clauses are here too. */
  clauses: CompiledClause[];
  slots: Slots;
  /** Indexed by an ask's `topic`. */
  topics: (Topic | ObservedTopic)[];
  /** Slots of `previous` that this layer no longer uses, whose state the engine drops. */
  dropped: SlotIndexes;
}

/** The slot that holds the approvals of the rule with this name, or -1 if it takes none. */
export const approvalSlotOf = ({ slots }: Layer, rule: string): number =>
  slots.approvals.findIndex((each) => each?.meaning === rule);
