/** Compiles `actplane-escape`, which keeps a run from the services that would start a process outside it. */
import { type Clause, ESCAPE_RULE, type Pattern, type Rule } from "../policy/policy.ts";
import type { Events } from "./events.ts";
import { all, builtIn, type Formula, not } from "./formula.ts";
import type { Guard } from "./layer.ts";
import { BUILT_IN_SPAN, builtInPattern } from "./table-globs.ts";

const USER_ID = `[0-9]{${Array.from({ length: 10 }, (_, digits) => "[0-9]".repeat(digits)).join()}}`;
/**
 * The usual sockets of such services. Most belong to processes that a user cannot look into, so the path has to tell.
 * A wildcard here multiplies the states of every policy.
 */
const DAEMONS = [
  "**/{docker,docker.raw,dockershim,podman,containerd,crio,cri-dockerd,buildkitd}.sock",
  "/run/{systemd/{private,io.systemd.Manager},dbus/system_bus_socket,screen/,snapd.socket,WSL/}",
  `/run/user/${USER_ID}/{bus,systemd/{private,io.systemd.Manager}}`,
  `**/tmux-${USER_ID}/`,
  "~/.screen/",
];
const ABSTRACT_DAEMONS = ["@/tmp/dbus-*"];
/** The system's services, which the C library calls in every process. */
const SYSTEM_SOCKETS = ["/run/{nscd,systemd,avahi-daemon}/", "/var/lib/sss/"];

/** Registers a built-in clause for a judge to fire, and gives its index. */
export type RegisterClause = (rule: Rule, clause: Clause) => { clause: number; denies: boolean };

export const ESCAPE: Rule = { name: ESCAPE_RULE, clauses: [], span: BUILT_IN_SPAN };

export const daemonPaths = ({ daemons }: Guard): string[] => [
  ...DAEMONS,
  ...daemons.map((each) => each.replace(/^unix:/, "")),
];

const sockets = (paths: string[]): Pattern[] => paths.map((path) => builtInPattern(`unix:${path}`));

/** Asks who listens on each socket that the run has not bound itself. */
export function askWhoListens(events: Events, guard: Guard, trusted: Pattern[], registerClause: RegisterClause): void {
  const include = sockets([...daemonPaths(guard), ...ABSTRACT_DAEMONS]);
  const event = { op: "connect", patterns: { include, except: [] as Pattern[] }, span: BUILT_IN_SPAN } as const;
  const firing = registerClause(ESCAPE, { effect: "block", event, span: BUILT_IN_SPAN });
  const ask = (patterns: Pattern[], isListed: boolean, condition: Formula): void => {
    const trusts = trusted.filter(({ value }) => value.startsWith("unix:") === patterns[0]?.value.startsWith("unix:"));
    const allowed = trusts.length > 0 && events.matches("connect", trusts, "relaxes");
    const asked = all(builtIn("connect"), not(builtIn("held")), not(builtIn("own")), not(allowed), condition);
    events.add("connect", patterns, "restricts", events.tables.ask(asked, { kind: "listener", ...firing, isListed }));
  };
  ask(include, true, true);
  const known = events.matches("connect", [...include, ...sockets(SYSTEM_SOCKETS)], "restricts");
  ask(sockets(["/**", "@*"]), false, not(known));
  if (guard.buildServers) ask([builtInPattern("localhost")], false, builtIn("dialling"));
}
