import { escapeGlob } from "../policy/glob.ts";
import { type Clause, type Pattern, POLICY_NAME, type Rule, SELF_RULE } from "../policy/policy.ts";
import { watchAgents } from "./agents.ts";
import { builtInCommand } from "./commands.ts";
import { askWhoListens, daemonPaths, ESCAPE, type RegisterClause } from "./escape.ts";
import type { Events } from "./events.ts";
import { all, any, bit, builtIn, type Fact, type Formula, not, slotTest } from "./formula.ts";
import { watchInstallers } from "./installers.ts";
import type { Guard } from "./layer.ts";
import { ACTION, MARK, RESERVED, TEST } from "./layout.ts";
import { BUILT_IN_SPAN, builtInPattern } from "./table-globs.ts";

/** Registers a clause, and returns the trigger that fires it. */
export type AddClause = (rule: Rule, clause: Clause, condition: Formula) => Fact;

/** The organisation's policy, and what `actplane setup` installs. */
const ENGINE_PATHS = ["/etc/actplane/", "/usr/local/libexec/actplane/", "/etc/sudoers.d/zz-actplane-*"];

const unix = (value: string): string => `unix:${value}`;

const SELF: Rule = { name: SELF_RULE, clauses: [], span: BUILT_IN_SPAN };

/** Compiles the built-in rules, and what the engines must notice in every run. */
export function addGuard(
  events: Events,
  guard: Guard,
  trusted: Pattern[],
  addClause: AddClause,
  registerClause: RegisterClause,
): void {
  const block = (rule: Rule, op: "read" | "write" | "connect", values: string[], condition: Formula): void => {
    const include = values.map(builtInPattern);
    const clause: Clause = {
      effect: "block",
      event: { op, patterns: { include, except: [] }, span: rule.span },
      span: rule.span,
    };
    events.add(op, include, "restricts", addClause(rule, clause, condition));
  };
  const [write, connect] = [all(builtIn("write"), not(builtIn("held"))), all(builtIn("connect"), not(builtIn("held")))];
  const folders = guard.folders.map((folder) => `${escapeGlob(folder)}/`);
  const policies = events.matches("write", [builtInPattern("*.ap")], "restricts");
  const byGit = all(policies, builtIn("installer"), events.commands.isRunning("git"), not(builtIn("beneath")));
  block(SELF, "write", guard.files.map(escapeGlob), all(write, not(byGit)));
  block(SELF, "write", [...folders, ...ENGINE_PATHS], write);
  block(SELF, "connect", folders.map(unix), connect);
  // Checkpoints hold copies of the project's files, which would come without their rules and labels.
  const copies = folders.map((folder) => `${folder}checkpoints/`);
  block(SELF, "read", copies, all(builtIn("read"), not(builtIn("held")), not(builtIn("moved"))));

  const changes = changesPolicy(events, write);
  block(SELF, "write", [POLICY_NAME], all(changes, not(byGit)));
  const isGuarded = events.matches("write", guard.files.map(escapeGlob).map(builtInPattern), "restricts");
  const isNamed = events.matches("write", [builtInPattern(POLICY_NAME)], "restricts");
  askAboutGit(events, all(write, byGit, any(isGuarded, all(isNamed, changes))), registerClause);

  askWhoListens(events, guard, trusted, registerClause);
  // Under another name, the socket would no longer be recognised.
  block(ESCAPE, "write", daemonPaths(guard), builtIn("moved"));

  watchInstallers(events);
  watchAgents(events, guard);
}

/**
 * What must hold for a write to some AGENTS.ap of the project to be denied. A worktree, a clone and a package bring
 * copies of their own, and moving a folder in counts only once the run has written an AGENTS.ap somewhere.
 */
function changesPolicy(events: Events, write: Formula): Formula {
  const [installer, unlink] = [builtIn("installer"), builtIn("unlink")];
  const within = (values: string[]): Formula =>
    values.length > 0 && events.matches("write", values.map(builtInPattern), "relaxes");
  const plants = events.tables.trigger(all(write, not(unlink), not(installer)), ACTION.open, RESERVED.plantedGate);
  events.add("write", [builtInPattern(`**/${POLICY_NAME}`)], "relaxes", plants);

  const copying = all(installer, bit(TEST.marks, MARK.lineage, RESERVED.worktreeLineage));
  const cloned = all(
    within(events.site.clones?.map((folder) => `${escapeGlob(folder)}/`) ?? []),
    any(installer, unlink),
  );
  const removed = all(within(events.site.newWorktrees?.map((folder) => `${escapeGlob(folder)}/`) ?? []), unlink);
  const carried = all(builtIn("create"), slotTest(TEST.gate, RESERVED.plantedGate));
  return all(
    write,
    not(any(within(["**/node_modules/"]), copying, cloned, removed)),
    any(not(builtIn("beneath")), carried),
  );
}

/** Git may bring in another version of a policy, but not one that the run wrote. */
function askAboutGit(events: Events, condition: Formula, registerClause: RegisterClause): void {
  const { tables, commands } = events;
  const patterns = { include: [builtInPattern("*.ap")], except: [] };
  const event: Clause["event"] = { op: "write", patterns, span: SELF.span };
  const { clause } = registerClause(SELF, { effect: "block", event, span: SELF.span });
  events.add("write", patterns.include, "restricts", tables.ask(condition, { kind: "policy", clause }));
  const stores = builtInCommand("git", "{hash-object,update-index,mktree,fast-import,apply,am}");
  commands.on(stores, { polarity: "restricts" }, tables.ask(true, { kind: "objects" }));
}
