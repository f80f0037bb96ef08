/**
 * The layout of a layer's tables: one array of 32-bit words, in which an offset is a word index and
 * 0 means none. The C view is generated from this file. A record's fields are listed with their index.
 *
 * An operation is decided in three steps. Automata walk its bytes and set *facts*. Some facts stand
 * for *triggers*; each of those is tried, in order, against its condition. A trigger whose condition
 * holds contributes its action.
 */

export const TABLE_MAGIC = 0x61707431;

export const HEADER = {
  magic: 0,
  words: 1,
  /** `USES` bits. */
  uses: 2,
  /** Trigger `n` is fact `32 + n`. Those of operations come first, then from `viewWord` on those of views. */
  triggers: 3,
  /** Ends of the regions of fact words: operation triggers, operation facts, view triggers, view facts. */
  triggerEnd: 4,
  viewWord: 5,
  viewTriggerEnd: 6,
  factWords: 7,
  /** Machines. */
  files: 8,
  programs: 9,
  folders: 10,
  environment: 11,
  addresses: 12,
  names: 13,
  sockets: 14,
  /** An emit list for `finish`. */
  finish: 15,
  /** The mode in which a program that is not in the table reads its arguments. */
  plainMode: 16,
  /** Two words each: the labels that pass through files, and through pipes and sockets. */
  fileLabels: 17,
  streamLabels: 19,
  /** A list of the layers whose labels this one tests. */
  imports: 21,
  /** A list of the ports that name patterns mention, and one that none does. */
  ports: 22,
  size: 23,
} as const;

/** What a layer needs an engine to watch. */
export const USES = {
  labels: 1 << 0,
  /** A rule, gate or source on reading files. */
  reads: 1 << 1,
  /** A gate that a write moves. */
  writeGates: 1 << 2,
  /** A pattern for IP endpoints. */
  network: 1 << 3,
  names: 1 << 4,
  recv: 1 << 5,
} as const;

/** The bits of fact word 0, which the engine sets or reads. */
export const FACT = {
  /** Fact 0 is never set, so that an emit can use it to mean "requires nothing". */
  read: 1 << 1,
  write: 1 << 2,
  create: 1 << 3,
  unlink: 1 << 4,
  /** The write is of the file's content, through a descriptor. */
  content: 1 << 5,
  /** Through a descriptor that was opened earlier. */
  held: 1 << 6,
  /** The read is a rename or link to another name. */
  moved: 1 << 7,
  /** About whatever could lie beneath a folder that is renamed. */
  beneath: 1 << 8,
  connect: 1 << 9,
  recv: 1 << 10,
  harness: 1 << 11,
  /** Forked from the harness, and yet to exec. */
  harnessChild: 1 << 12,
  forged: 1 << 13,
  installed: 1 << 14,
  /** The view is of a script's interpreter. */
  interpreter: 1 << 15,
  /** The view is of a script named in an interpreter's arguments, which only a restriction may rely on. */
  weak: 1 << 16,
  /** Set by the program machine, to ask for the arguments, the working folder or the environment. */
  wantsArguments: 1 << 17,
  wantsFolder: 1 << 18,
  wantsEnvironment: 1 << 19,
  /** Set by a view's trigger: the interpreter is `env`, so the command goes on in the next exec. */
  chains: 1 << 20,
  /** Set by a view's trigger: this exec completes such a chain, with an interpreter that the run did not write. */
  resumes: 1 << 21,
  installer: 1 << 22,
  /** The unix socket was bound by the run itself. */
  own: 1 << 23,
  /** The process is starting a TCP connection to the endpoint, or names it for UDP. */
  dialling: 1 << 24,
  datagram: 1 << 25,
  /** The entry that is created is a folder, by `mkdir`. */
  folder: 1 << 26,
  /** The process signals one outside the run. */
  signal: 1 << 27,
} as const;

/** The facts of word 0 that last for one view of a command. */
export const VIEW_FACTS = FACT.interpreter | FACT.weak | FACT.wantsArguments | FACT.wantsFolder | FACT.wantsEnvironment;

/**
 * A list is its length and then its items. A machine is a list of automata. An automaton is the
 * offset of its first state, then for each byte the column that a state's row has for it.
 * Input ends with a NUL. State 0 matches nothing more.
 */
export const AUTOMATON = { start: 0, columns: 1 } as const;

export const STATE = {
  /** An emit list, applied on entering the state. */
  emits: 0,
  /** After a folder's `/`: a list of emit lists, one for each group of patterns that can still match below. */
  beneath: 1,
  size: 2,
} as const;

/**
 * An emit sets the fact in its low half, if the fact in its high half was set before this argument.
 * With this high half, it instead chooses the step whose number is in the low half.
 */
export const EMIT_STEP = 0xffff;

/**
 * A mode is a machine that reads one argument and chooses a step. `HEADER.size` words in, the table
 * has the offset of each step by number.
 */
export const STEP = {
  /** The machine that takes facts from this argument. */
  machine: 0,
  /** The mode for the next argument, or 0 when the rest does not matter. */
  next: 1,
  /** `VIEW`: this argument names another program, whose arguments follow. */
  view: 2,
  size: 3,
} as const;

export const VIEW = {
  none: 0,
  script: 1,
  module: 2,
  /** `-mNAME`: the name follows the first `m`. */
  attachedModule: 3,
} as const;

/** How many programs deep a command is followed, as in `python -m coverage`. */
export const VIEW_DEPTH = 3;

/** A condition is 0 (false), 1 (true) or a node. A node's branches lie before it, so a walk ends. */
export const NODE = { test: 0, index: 1, mask: 2, want: 3, yes: 4, no: 5, size: 6 } as const;

export const TEST = {
  /** `(word & mask) == want`, on fact word `index`. */
  facts: 0,
  /** The same, on word `index` of the process's marks. */
  marks: 1,
  /** The same, on label word `index & 1` of the layer whose id is `index >> 1`. */
  inherited: 2,
  /** Gate `index` is open. */
  gate: 3,
  /** The rule with approval slot `index` is approved. */
  approved: 4,
} as const;

export const TRIGGER = { condition: 0, action: 1, argument: 2, detail: 3, size: 4 } as const;

/** Triggers are sorted by action, so that labels are settled before clauses test them. */
export const ACTION = {
  /** A view's: applies the emit list `argument`. */
  emit: 0,
  /** The process gains label `argument`, as does the file or socket. */
  label: 1,
  /** The process and its descendants neither have nor gain label `argument`. */
  shield: 2,
  /** Clause `argument` fires. `detail` holds `CLAUSE` bits. */
  clause: 3,
  /** Sets bit `argument` of the process's marks. */
  mark: 4,
  /** Sets the `PROCESS` bits in `argument`. */
  flag: 5,
  /** Gate `argument` goes stale, opens, or notes a forged command. */
  stale: 6,
  open: 7,
  refuse: 8,
  /** The supervisor must look for new worktrees before the run goes on. */
  sync: 9,
  /**
   * Unless a layer denies the operation, it waits for the supervisor's answer on the layer's topic `argument`.
   * With `DETAIL.atExit`, that is asked when the command ends, whatever its status, and the run waits.
   */
  ask: 10,
} as const;

export const CLAUSE = { notify: 0, block: 1, kill: 2, effectMask: 3, denies: 4 } as const;

/** The `detail` of the other actions. */
export const DETAIL = {
  /** With `atExit`: the exit status that the action waits for. */
  statusMask: 0xff,
  atExit: 1 << 8,
  /** The action lets more through, so in a chain it waits for the real interpreter. */
  relaxes: 1 << 9,
  /** Of an ask: the supervisor is only told that the operation happened, and nothing waits. */
  unawaited: 1 << 10,
} as const;

/** A process's state in one layer, as word indexes. A child inherits all of it. */
export const MARK = {
  labels: 0,
  shield: 2,
  lineage: 4,
  approved: 14,
  /** The words from here on last until the next exec. `fresh` holds the labels which that exec drops. */
  fresh: 22,
  /** Bit 0: the program is the `env` of a chain. The others: which command of the table this is. */
  caller: 24,
  size: 26,
} as const;

/** Gate and lineage slots past a policy's own, which the compiler keeps for itself. */
export const RESERVED = {
  /** The run wrote an `AGENTS.ap` outside the project, which a folder could carry in. */
  plantedGate: 256,
  gateSlots: 257,
  /** The process or an ancestor is a git that checks out a worktree, a clone or a submodule. */
  worktreeLineage: 256,
  /** The process or an ancestor would be exempt or have changed a label, if the run had not written its program. */
  refusedLineage: 257,
  /** The process or an ancestor is a known agent's real program. */
  harnessLineage: 258,
  /** The process or an ancestor is a package manager that is installing. */
  installLineage: 259,
  /** The process or an ancestor ran one of the agents that the run awaits. */
  agentLineage: 261,
  /** In the layer of a subfolder's policy: the process or an ancestor was started in that folder. */
  folderLineage: 260,
} as const;

/** A process's state across layers. */
export const PROCESS = {
  harness: 1 << 0,
  harnessChild: 1 << 1,
  /** A package manager or git checkout: what it writes counts as installed, and not as the run's own work. */
  installer: 1 << 2,
  /** Forked from one, and yet to exec. */
  installerChild: 1 << 3,
} as const;

/** How many gate commands deep a process can be and still have its writes count as theirs. */
export const JOB_DEPTH = 8;
/** The names kept in a label's trail, and the bytes kept of each. */
export const TRAIL_HOPS = 8;
export const TRAIL_NAME_BYTES = 48;
