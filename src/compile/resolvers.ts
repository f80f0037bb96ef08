import { type Clause, NAMES_RULE, type Rule } from "../policy/policy.ts";
import type { Events } from "./events.ts";
import { all, builtIn, not } from "./formula.ts";
import type { AddClause } from "./guard.ts";
import { builtInPattern, BUILT_IN_SPAN as span } from "./table-globs.ts";

/** Services that look names up for the C library: nscd, systemd-resolved and Avahi. */
const RESOLVERS = ["nscd/socket", "systemd/resolve/io.systemd.Resolve", "avahi-daemon/socket"];

/**
 * A lookup made through a service could be neither judged nor learned from. A client that is denied one falls back on
 * DNS.
 */
export function blockResolvers(events: Events, addClause: AddClause): void {
  const include = RESOLVERS.map((path) => builtInPattern(`unix:/{,var/}run/${path}`));
  const rule: Rule = { name: NAMES_RULE, clauses: [], span };
  const clause: Clause = { effect: "block", event: { op: "connect", patterns: { include, except: [] }, span }, span };
  events.add("connect", include, "restricts", addClause(rule, clause, all(builtIn("connect"), not(builtIn("held")))));
}
