import { escapeGlob } from "../policy/glob.ts";
import type { Event, FileOp, NetworkOp, Pattern, Patterns } from "../policy/policy.ts";
import { Commands, type Use } from "./commands.ts";
import { addEndpoints } from "./endpoints.ts";
import { all, any, builtIn, type Fact, type Formula, not } from "./formula.ts";
import type { Site } from "./layer.ts";
import { USES } from "./layout.ts";
import { addPaths, flip, type Polarity } from "./paths.ts";
import { builtInPattern } from "./table-globs.ts";
import type { Tables } from "./tables.ts";

/** Makes the trigger for an event, given what must hold beside its pattern's match. */
export type MakeTrigger = (condition: Formula) => Fact;

const NAMESPACE_FILES = "/proc/*/{,task/*/}{uid_map,gid_map,projid_map,setgroups}";

export const isNetwork = (op: string): op is NetworkOp => op === "connect" || op === "recv";

/** Ties events to triggers, through the machine that reads their kind of operation. */
export class Events {
  readonly commands: Commands;
  private readonly facts = new Map<string, Fact>();

  constructor(
    readonly tables: Tables,
    readonly site: Site,
    trusts: Pattern[],
  ) {
    this.commands = new Commands(tables, site, trusts);
  }

  on(event: Event, use: Use, make: MakeTrigger): void {
    if (event.op === "exec") this.commands.on(event.command, use, make(true));
    else this.onPatterns(event.op, event.patterns, use.polarity, make);
  }

  onPatterns(op: FileOp | NetworkOp, { include, except }: Patterns, polarity: Polarity, make: MakeTrigger): void {
    const excepted = except.length ? this.matches(op, except, flip(polarity)) : false;
    if (op === "read" || op === "open") this.tables.uses |= USES.reads;
    if (op === "recv") this.tables.uses |= USES.recv;
    this.add(op, include, polarity, make(all(this.access(op, polarity), not(excepted))));
  }

  /** The fact that the operation's file or endpoint matches one of the patterns. */
  matches(op: FileOp | NetworkOp, patterns: Pattern[], polarity: Polarity): Fact {
    const key = JSON.stringify([isNetwork(op), polarity, patterns.map(({ value }) => value)]);
    let fact = this.facts.get(key);
    if (!fact) {
      fact = this.tables.fact();
      this.facts.set(key, fact);
      this.add(op, patterns, polarity, fact);
    }
    return fact;
  }

  add(op: FileOp | NetworkOp, patterns: Pattern[], polarity: Polarity, fact: Fact): void {
    if (isNetwork(op)) addEndpoints(this.tables, patterns, this.site, polarity, fact);
    else addPaths(this.tables.files, patterns, this.site, polarity, fact);
  }

  private access(op: FileOp | NetworkOp, polarity: Polarity): Formula {
    if (op === "open") return any(this.access("read", polarity), this.access("write", polarity));
    if (op === "read") return all(builtIn("read"), polarity === "restricts" || not(builtIn("moved")));
    if (op !== "write") return builtIn(op);
    const exempt = [NAMESPACE_FILES, ...this.site.inheritedFiles.map(escapeGlob)].map(builtInPattern);
    return all(builtIn("write"), not(all(builtIn("content"), this.matches(op, exempt, "relaxes"))));
  }
}
