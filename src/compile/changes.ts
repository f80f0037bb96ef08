import { changeTermsOf } from "../policy/change-terms.ts";
import { escapeGlob } from "../policy/glob.ts";
import { type After, type Expr, type Passed, type Patterns, WHOLE_PROJECT } from "../policy/policy.ts";
import { builtInCommand, type Use } from "./commands.ts";
import type { Conditions, Scope } from "./conditions.ts";
import type { Events } from "./events.ts";
import { all, any, builtIn, type Formula, not } from "./formula.ts";
import { repositoryOf } from "./layer.ts";
import { DETAIL } from "./layout.ts";
import { keyOf } from "./slots.ts";
import { builtInPattern } from "./table-globs.ts";

/** The files of a git folder that say where refs point. */
const REF_FILES = "{HEAD,packed-refs,commondir,refs/,reftable/}";
/** What git writes a ref's next value into, and then renames. */
const DRAFTS = ["**/*.lock", "**/packed-refs.new", "**/reftable/*.*.*"];
const ANY_REPOSITORY = ["**/refs/{heads,tags}/*", "**/refs/heads/*/**", "**/HEAD", "**/reftable/tables.list"];

const WRITE = builtIn("write");
const CREATE = builtIn("create");
const UNLINK = builtIn("unlink");
const CONTENT = builtIn("content");
const BENEATH = builtIn("beneath");
/**
 * A rename onto the name. A link, a symlink and a change of mode look the same here, and the judge tells them apart.
 */
const ARRIVES = all(WRITE, not(CONTENT), not(UNLINK), not(BENEATH), not(builtIn("folder")));

/** Compiles the questions by which the supervisor follows commits, pushes and the commands that `passed` names. */
export class ChangeQuestions {
  private readonly added = new Set<string>();

  constructor(
    private readonly events: Events,
    private readonly conditions: Conditions,
  ) {}

  add(scope: Scope): void {
    const { op } = scope.clause.event;
    for (const term of changeTermsOf(scope.clause)) {
      if (term.kind === "passed") this.once(keyOf(term), () => this.watchCommand(term, scope));
      else if (op === "finish" && (term.kind === "changes" || term.kind === "adds")) {
        scope.slots.set(term, this.gateOnWrites(term.files, scope));
      }
    }
    this.once("refs", () => this.watchRefs());
    if (op === "push") this.once("pushes", () => this.watchPushes());
  }

  private once(key: string, add: () => void): void {
    if (!this.added.has(key)) add();
    this.added.add(key);
  }

  /** The slot of a gate that notes the run's latest write to the files. */
  private gateOnWrites({ include, except }: Patterns = WHOLE_PROJECT, scope: Scope, by?: Expr): number {
    const { span } = scope.clause;
    const patterns = { include, except: [...except, builtInPattern("**/.git/**")] };
    const after: After = { kind: "after", events: [{ event: { op: "write", patterns, span }, by }], since: [], span };
    // The gate is not the author's, so neither a reason nor `status` cites it.
    const slots: Scope["slots"] = new Map();
    this.conditions.compile(after, "restricts", { ...scope, slots });
    return slots.get(after) as number;
  }

  private watchCommand(term: Passed, scope: Scope): void {
    const { tables, commands } = this.events;
    const { command, span } = term;
    const under: Expr = { kind: "lineage", command, span };
    const ownWrites = this.gateOnWrites(term.files, scope, under);
    const otherWrites = this.gateOnWrites(term.files, scope, { kind: "not", term: under, span });
    const use: Use = { polarity: "relaxes", maker: "installer", working: true };
    use.shadowed = this.conditions.shadowed(command);
    // The judge tests `in`, since the folder may be that of any worktree.
    const anywhere = { ...command, in: [] };
    const topic = { kind: "pass", term, ownWrites, otherWrites } as const;
    commands.on(anywhere, use, tables.ask(true, topic));
    commands.on(anywhere, use, tables.ask(true, topic, DETAIL.atExit | DETAIL.relaxes));
    commands.on(anywhere, { ...use, refused: true }, tables.ask(true, { ...topic, forged: true }));
  }

  private watchRefs(): void {
    const { events } = this;
    const { tables, commands, site } = events;
    this.watchRepository(repositoryOf(site).common, false);
    const arrives = all(ARRIVES, not(this.isDraft()));
    events.add("write", ANY_REPOSITORY.map(builtInPattern), "relaxes", tables.ask(arrives, { kind: "foreignRef" }));
    const genuine: Use = { polarity: "relaxes", maker: "installer", internal: true };
    for (const detail of [0, DETAIL.atExit]) {
      commands.on(builtInCommand("git", "{fetch,clone}"), genuine, tables.ask(true, { kind: "fetch" }, detail));
    }
  }

  private isDraft(): Formula {
    return this.events.matches("write", DRAFTS.map(builtInPattern), "relaxes");
  }

  /** Git changes a ref by renaming a new file onto it. Any other way hides the new value until it is too late. */
  private watchRepository(common: string, remote: boolean): void {
    const { events } = this;
    const folder = escapeGlob(common);
    const files = [`${folder}/${REF_FILES}`, `${folder}/worktrees/*/{HEAD,reftable/}`];
    const draft = this.isDraft();
    const opened = all(CONTENT, not(builtIn("held")), not(all(draft, CREATE)));
    const hidden = any(opened, all(BENEATH, WRITE), all(builtIn("moved"), not(BENEATH)));
    const seen = all(not(draft), any(ARRIVES, remote && all(UNLINK, not(BENEATH))));
    const ask = (condition: Formula, values: string[], unseen: boolean): void => {
      const trigger = events.tables.ask(condition, { kind: "ref", common, remote, unseen });
      events.add("write", values.map(builtInPattern), "restricts", trigger);
    };
    ask(seen, files, false);
    ask(hidden, [...files, `${folder}/{,worktrees/*/}{HEAD.lock,packed-refs.new,packed-refs.lock}`], true);
    // In a folder's place, a symlink or a `gitdir:` file would lead to refs that nothing watches.
    ask(all(CREATE, not(BENEATH), not(builtIn("folder"))), [`${folder}{,/worktrees,/worktrees/*}`], true);
  }

  private watchPushes(): void {
    const { tables, commands, site } = this.events;
    const use: Use = { polarity: "restricts", internal: true };
    commands.on(builtInCommand("git", "{push,send-pack}"), use, tables.ask(true, { kind: "push" }));
    const transport = tables.ask(true, { kind: "transport" });
    commands.on(builtInCommand("git-{remote-*,receive-pack}"), { ...use, roughly: true }, transport);
    commands.on(builtInCommand("git", "receive-pack"), use, transport);
    commands.on(builtInCommand("ssh", "*receive-pack*"), use, transport);
    for (const common of repositoryOf(site).localRemotes) this.watchRepository(common, true);
  }
}
