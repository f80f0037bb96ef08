/** A policy file as written: the tree that grammar/policy.peggy builds, before any name is looked up. */

import type { BareEvent, Effect, FileOp, LabelChange, Pattern, PeerOp, Regex, Span, Trust } from "./policy.ts";

interface Lexeme<Value> {
  value: Value;
  span: Span;
}

export type Name = Lexeme<string>;

/** A string, or `$list`. */
export type Text = Pattern | { list: string; span: Span };

export interface Patterns {
  include: Text[];
  except: Text[];
}

export interface Command {
  words: Text[];
  qualifiers: { kind: "without" | "with" | "in"; patterns: Text[]; span: Span }[];
}

export type Event =
  { op: "exec"; command: Command; span: Span } | { op: FileOp | PeerOp; patterns: Patterns; span: Span };

export interface RequestEvent {
  op: "request";
  methods: Text;
  targets: Patterns;
  span: Span;
}

export interface ToolEvent {
  op: "tool";
  names: Patterns;
  with: Text[];
  span: Span;
}

export interface Happened {
  event: Event;
  exits: Lexeme<number> | null;
  by: Extract<Expr, { kind: "lineage" | "label" }> | null;
}

export type ChangeTerm = { span: Span } & (
  | { kind: "changes"; files: Patterns }
  | { kind: "adds"; regex: Regex | Text | null; files: Patterns | null }
  | { kind: "message"; regex: Regex | Text }
  | { kind: "branch" | "rewrites"; patterns: Text[] }
  | { kind: "passed"; command: Command; files: Patterns | null }
);

interface ChangeStep {
  change: "commit" | "push";
  message: Text | null;
  branch: Text | null;
  rewrites: boolean;
}

export type Expr = { span: Span } & (
  | ChangeTerm
  | { kind: "chain"; operators: ("and" | "or")[]; terms: Expr[] }
  | { kind: "not"; term: Expr }
  | { kind: "true" | "approved" }
  | { kind: "label"; name: string }
  | { kind: "target"; negated: boolean; patterns: Text[] }
  | { kind: "args" | "with" | "in"; patterns: Text[] }
  | { kind: "lineage"; command: Command }
  | { kind: "after"; events: Happened[]; since: Happened[] }
);

export interface Clause {
  effect: Effect;
  event: Event | BareEvent | RequestEvent | ToolEvent;
  if: Expr | null;
  unless: Expr | null;
  span: Span;
}

export interface Step {
  action:
    | (Happened & { lines?: Text[] })
    | ChangeStep
    | { finish: true }
    | { request: RequestEvent }
    | { tool: ToolEvent }
    | { approve: Name };
  expect: Effect | "allow" | null;
  span: Span;
}

export interface Binding {
  name: Name;
  values: Text[];
}

type Origin = { kind: "exec"; command: Command } | { kind: "file" | "endpoint"; patterns: Patterns };

export type Declaration = { span: Span } & (
  | { type: "rule"; name: Name | null; clauses: Clause[]; because: { reason: Text; span: Span } | null }
  | { type: "source"; label: Name; from: Origin }
  | { type: "change"; kind: LabelChange["kind"]; label: Name; command: Command }
  | { type: "trust"; kind: Trust["kind"]; pattern: Text }
  | { type: "hide"; names: Patterns }
  | { type: "secret"; variable: Text; hosts: Text[] }
  | ({ type: "let" } & Binding)
  | { type: "use"; target: Text; parameters: Binding[] }
  | { type: "test"; name: Text; steps: Step[] }
);

export type Declared<Type extends Declaration["type"]> = Extract<Declaration, { type: Type }>;

export interface Tree {
  file: string;
  /** What the spans index: the text without a byte order mark, and with `\n` line ends. */
  text: string;
  declarations: Declaration[];
}

export const KEYWORDS: ReadonlySet<string> = new Set(
  (
    "after allow and approve approved args because block by connect create declassify endorse endpoint except exec " +
    "exits file finish fresh if in kill let lineage-includes not notify open or read recv rule since source target " +
    "test true trust under unless unlink use with without write"
  ).split(" "),
);
