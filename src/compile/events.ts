import { namesIn } from "../policy/endpoint.ts";
import { escapeGlob } from "../policy/glob.ts";
import type { Event, FileOp, Pattern, Patterns, PeerOp } from "../policy/policy.ts";
import { Commands, type Use } from "./commands.ts";
import { addEndpoints, addProcessNames } from "./endpoints.ts";
import { all, any, builtIn, type Fact, type Formula, not } from "./formula.ts";
import type { Site } from "./layer.ts";
import { USES } from "./layout.ts";
import { addFolderMoves, inRegion, type Qualified, type Qualifier } from "./moves.ts";
import { addPaths, flip, type Polarity } from "./paths.ts";
import { builtInPattern } from "./table-globs.ts";
import type { Tables } from "./tables.ts";

/** Makes the trigger for an event, given what must hold beside its pattern's match. */
type MakeTrigger = (condition: Formula) => Fact;

/** A clause's conditions, with the `target` patterns and the approval that they test. */
export type Narrowing = Pick<Qualified, "holds" | "qualifiers" | "approved">;

const UNNARROWED: Narrowing = { holds: true, qualifiers: [], approved: false };

const NAMESPACE_FILES = "/proc/*/{,task/*/}{uid_map,gid_map,projid_map,setgroups}";

export const isPeerOp = (op: string): op is PeerOp => op === "connect" || op === "recv" || op === "signal";

/** Ties events to triggers, through the machine that reads their kind of operation. */
export class Events {
  readonly commands: Commands;
  /** The patterns so far that name a host. */
  readonly hostNames: { pattern: Pattern; polarity: Polarity }[] = [];
  private readonly facts = new Map<string, Fact>();
  private writes: Formula | undefined;

  constructor(
    readonly tables: Tables,
    readonly site: Site,
    trusts: Pattern[],
  ) {
    this.commands = new Commands(tables, site, trusts);
  }

  on(event: Event, use: Use, make: MakeTrigger, narrowing: Narrowing = UNNARROWED): void {
    if (event.op === "exec") this.commands.on(event.command, use, make(narrowing.holds));
    else this.onPatterns(event.op, event.patterns, use.polarity, make, narrowing);
  }

  onPatterns(
    op: FileOp | PeerOp,
    patterns: Patterns,
    polarity: Polarity,
    make: MakeTrigger,
    narrowing: Narrowing = UNNARROWED,
  ): void {
    const { include } = patterns;
    const except = polarity === "restricts" ? this.withNewWorktrees(patterns.except) : patterns.except;
    const holds = all(!except.length || not(this.matches(op, except, flip(polarity))), narrowing.holds);
    if (op === "read" || op === "open") this.tables.uses |= USES.reads;
    if (op === "recv") this.tables.uses |= USES.recv;
    this.add(op, include, polarity, make(all(this.access(op, polarity), holds)));
    if (isPeerOp(op) || polarity === "relaxes" || !(except.length || narrowing.qualifiers.length)) return;
    const qualifiers: Qualifier[] = [{ patterns: except, polarity: "relaxes" }, ...narrowing.qualifiers];
    addFolderMoves(this.tables, this.site, { op, include, qualifiers, holds, approved: narrowing.approved, make });
  }

  /**
   * An exception for the whole project reaches the worktrees that the run adds, since the run made all that is in them.
   */
  private withNewWorktrees(except: Pattern[]): Pattern[] {
    const { newWorktrees = [], confined } = this.site;
    const whole = confined ? undefined : except.find(({ value }) => value === "./**");
    return whole ? [...except, ...newWorktrees.map((root) => ({ ...whole, value: `${escapeGlob(root)}/**` }))] : except;
  }

  /** The fact that the operation's file or endpoint matches one of the patterns. */
  matches(op: FileOp | PeerOp, patterns: Pattern[], polarity: Polarity): Fact {
    const key = JSON.stringify([isPeerOp(op), op === "signal", polarity, patterns.map(({ value }) => value)]);
    let fact = this.facts.get(key);
    if (!fact) {
      fact = this.tables.fact();
      this.facts.set(key, fact);
      this.add(op, patterns, polarity, fact);
    }
    return fact;
  }

  /** A `target` term. For a folder that moves, a restricting term holds if it could match anything in that folder. */
  isTarget(op: FileOp | PeerOp, patterns: Pattern[], polarity: Polarity): Formula {
    const matches = this.matches(op, patterns, polarity);
    if (isPeerOp(op) || polarity === "relaxes") return matches;
    return any(matches, all(builtIn("beneath"), inRegion(this.tables, this.site, patterns, "write")));
  }

  add(op: FileOp | PeerOp, patterns: Pattern[], polarity: Polarity, fact: Fact): void {
    if (op === "signal") return void addProcessNames(this.tables, patterns, fact);
    if (!isPeerOp(op)) return void addPaths(this.tables.files, patterns, this.site, polarity, fact);
    addEndpoints(this.tables, patterns, this.site, polarity, fact);
    for (const pattern of patterns) if (namesIn(pattern).length) this.hostNames.push({ pattern, polarity });
  }

  private access(op: FileOp | PeerOp, polarity: Polarity): Formula {
    if (op === "open") return any(this.access("read", polarity), this.access("write", polarity));
    if (op === "read") return all(builtIn("read"), polarity === "restricts" || not(builtIn("moved")));
    if (op !== "write") return builtIn(op);
    if (!this.writes) {
      const exempt = [NAMESPACE_FILES, ...this.site.inheritedFiles.map(escapeGlob)].map(builtInPattern);
      this.writes = all(builtIn("write"), not(all(builtIn("content"), this.matches(op, exempt, "relaxes"))));
    }
    return this.writes;
  }
}
