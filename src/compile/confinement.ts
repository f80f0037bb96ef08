import type { Clause, Command, Event, Expr } from "../policy/policy.ts";
import { builtInCommand } from "./commands.ts";
import type { Conditions, Scope } from "./conditions.ts";
import { type Events, isPeerOp } from "./events.ts";
import { any, bit, type Formula } from "./formula.ts";
import { ACTION, MARK, RESERVED, TEST } from "./layout.ts";
import { BUILT_IN_SPAN, builtInPattern } from "./table-globs.ts";

const FOLDER = [builtInPattern("./**")];
const span = BUILT_IN_SPAN;

/** Keeps the policy of a subfolder to that folder's files, and to the commands that are run there. */
export class Confinement {
  private startedThere?: Formula;

  constructor(
    private readonly events: Events,
    private readonly conditions: Conditions,
  ) {}

  /** What must hold, besides the clause's own conditions, for it to fire. */
  of({ event }: Clause, scope: Scope): Formula {
    // These terms are not the author's, so a reason does not cite them.
    const compile = (expr: Expr): Formula => this.conditions.compile(expr, "restricts", { ...scope, slots: new Map() });
    if (event.op === "exec") return compile({ kind: "in", patterns: FOLDER, span });
    // The judge of a change looks at its files.
    if (event.op === "commit" || event.op === "push") return true;
    if (event.op === "finish") {
      const edit: Event = { op: "write", patterns: { include: FOLDER, except: [] }, span };
      return compile({ kind: "after", events: [{ event: edit }], since: [], span });
    }
    if (!("patterns" in event) || isPeerOp(event.op)) return this.lineage();
    // Such patterns cannot match outside the folder, except through a symlink, which they are meant to follow.
    if (event.patterns.include.every(({ value }) => !/^[/~{]|^\*\*|\.\./.test(value))) return true;
    return any(this.lineage(), compile({ kind: "target", negated: false, patterns: FOLDER, span }));
  }

  /** The process or an ancestor was started in the folder. */
  private lineage(): Formula {
    const { commands, tables } = this.events;
    if (this.startedThere) return this.startedThere;
    const command: Command = { ...builtInCommand("*"), in: FOLDER };
    const mark = tables.trigger(true, ACTION.mark, MARK.lineage * 32 + RESERVED.folderLineage);
    commands.on(command, { polarity: "restricts", internal: true, roughly: true }, mark);
    this.startedThere = bit(TEST.marks, MARK.lineage, RESERVED.folderLineage);
    return this.startedThere;
  }
}
