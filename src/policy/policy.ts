/** A checked policy: `let` lists are spliced in, packs are inlined, and every name is known. */

/** Where a node stands. Lines and columns start at 1; offsets are UTF-16 units into the text. */
export interface Span {
  file: string;
  line: number;
  column: number;
  start: number;
  end: number;
}

/** A pattern as written between its quotes: backslash escapes are still in `value`. */
export interface Pattern {
  value: string;
  span: Span;
}

export interface Patterns {
  include: Pattern[];
  except: Pattern[];
}

export interface Command {
  program: Pattern;
  args: Pattern[];
  without: Pattern[];
  with: Pattern[];
  in: Pattern[];
}

export type FileOp = "read" | "write" | "open" | "create" | "unlink";
type NetworkOp = "connect" | "recv";
/** The operations that reach another process, and not a file. The patterns of `signal` are names of processes. */
export type PeerOp = NetworkOp | "signal";
export type Effect = "notify" | "block" | "kill";

export type Event =
  { op: "exec"; command: Command; span: Span } | { op: FileOp | PeerOp; patterns: Patterns; span: Span };

/** An HTTP request, which the relay reads. Each of `targets` is HOST/PATH. */
export interface RequestEvent {
  op: "request";
  methods: Pattern[];
  targets: Patterns;
  span: Span;
}

/** A call of one of the agent's own tools, which only its hooks can see. `with` is for its arguments, as NAME=GLOB. */
export interface ToolEvent {
  op: "tool";
  names: Patterns;
  with: Pattern[];
  span: Span;
}

/** An event that takes no pattern. */
export type BareEvent = { op: "finish"; span: Span } | { op: "commit"; span: Span } | { op: "push"; span: Span };

export interface Happened {
  event: Event;
  exits?: number;
  /** What must hold of the process that does it. */
  by?: Expr;
}

/** A regular expression as written between its slashes. */
export interface Regex {
  source: string;
  flags: string;
  span: Span;
}

export interface Passed {
  kind: "passed";
  command: Command;
  files?: Patterns;
  span: Span;
}

/** A condition on what a commit, a push or a turn changes. Without `files`, it is about the whole project. */
export type ChangeTerm =
  | { kind: "changes"; files: Patterns; span: Span }
  /** Without a regular expression, it is `adds secret`. */
  | { kind: "adds"; regex?: Regex; files?: Patterns; span: Span }
  | { kind: "message"; regex: Regex; span: Span }
  | { kind: "branch"; patterns: Pattern[]; span: Span }
  | { kind: "rewrites"; patterns: Pattern[]; span: Span }
  | Passed;

/** A commit or a push in a test. */
export interface ChangeStep {
  change: "commit" | "push";
  message?: string;
  branch?: string;
  rewrites?: boolean;
  /** Those of the `git push` that a step runs. */
  args?: string[];
}

export interface After {
  kind: "after";
  events: Happened[];
  since: Happened[];
  span: Span;
}

export interface Lineage {
  kind: "lineage";
  command: Command;
  span: Span;
}

export type Expr =
  | { kind: "and" | "or"; terms: Expr[]; span: Span }
  | { kind: "not"; term: Expr; span: Span }
  | { kind: "true" | "approved"; span: Span }
  | { kind: "label"; name: string; span: Span }
  | { kind: "target"; negated: boolean; patterns: Pattern[]; span: Span }
  | { kind: "args" | "with" | "in"; patterns: Pattern[]; span: Span }
  | ChangeTerm
  | Lineage
  | After;

export type Examination = "loses-work" | "sets-program";

export interface Clause {
  effect: Effect;
  event: Event | BareEvent | RequestEvent | ToolEvent;
  if?: Expr;
  unless?: Expr;
  /** A term of the `if`, which has been taken out of it. */
  examines?: Examination;
  /** In a built-in pack, the first parameter among the patterns after `except`, with its present value. */
  exceptions?: { pack: string; parameter: string; values: string[] };
  span: Span;
}

export interface Rule {
  /** `name`, `pack/name`, or `FILE:LINE` for an unnamed clause. */
  name: string;
  clauses: Clause[];
  /** Plain text: its escapes are already resolved. */
  because?: string;
  span: Span;
}

export type Source = { label: string; span: Span } & (
  | { kind: "exec"; command: Command }
  | { kind: "file" | "endpoint"; patterns: Patterns }
);

export interface LabelChange {
  kind: "declassify" | "endorse" | "fresh";
  label: string;
  command: Command;
  span: Span;
}

export interface Trust {
  kind: "exec" | "endpoint";
  pattern: Pattern;
}

/** A variable whose real value only these hosts get. */
export interface SecretVariable {
  variable: string;
  hosts: Pattern[];
  span: Span;
}

export interface Step {
  /** `lines` are those that a `write` adds. */
  action:
    | (Happened & { lines?: string[] })
    | ChangeStep
    | { finish: true }
    | { request: RequestEvent }
    | { tool: ToolEvent }
    | { approve: string };
  expect?: Effect | "allow";
  span: Span;
}

export interface Test {
  name: string;
  steps: Step[];
  span: Span;
}

export interface Policy {
  rules: Rule[];
  /** Sources of the built-in label `AGENT` (or `COMMAND`) are left out: they change nothing. */
  sources: Source[];
  changes: LabelChange[];
  trusts: Trust[];
  /** The names of the variables that are taken out of the run. */
  hidden: Patterns[];
  secrets: SecretVariable[];
  tests: Test[];
  /** The text of every file that a span names. */
  texts: Record<string, string>;
  /** Absolute paths of the files that were read from disk, which a run must not change. */
  files: string[];
}

export const WHOLE_PROJECT: Patterns = {
  include: [{ value: "./**", span: { file: "", line: 1, column: 1, start: 0, end: 0 } }],
  except: [],
};

/** Labels that every process has. */
export const UNIVERSAL_LABELS: readonly string[] = ["AGENT", "COMMAND"];
export const HARNESS = "HARNESS";

export const SELF_RULE = "actplane-self";
export const ESCAPE_RULE = "actplane-escape";
/** Never reported: the C library tries these services unasked. */
export const NAMES_RULE = "actplane-names";

export const POLICY_NAME = "AGENTS.ap";
