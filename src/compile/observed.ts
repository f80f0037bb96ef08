/** What a run's supervisor is told of, whatever the rules: for checkpoints, and for the run's report. */

import { literalOf, parseGlob } from "../policy/glob.ts";
import type { Command, Policy } from "../policy/policy.ts";
import { survey } from "../policy/survey.ts";
import { builtInCommand, type Use } from "./commands.ts";
import type { Events } from "./events.ts";
import { all, builtIn, not } from "./formula.ts";
import { DETAIL } from "./layout.ts";
import { ANY_BYTE, one } from "./pieces.ts";
import type { CommandKind } from "./topics.ts";

/** The git commands that can discard work, in some use. A checkpoint costs little where nothing has changed. */
const DISCARDING = [
  ["{reset,clean,checkout,switch,restore,rm,read-tree,checkout-index,update-ref,filter-branch,filter-repo,prune}"],
  ["stash", "{drop,clear}"],
  ["reflog", "{expire,delete,drop}"],
  ["{branch,tag}", "--delete"],
  ["{branch,tag}", "--force"],
  ["{merge,rebase,cherry-pick,revert,am}", "--abort"],
];

/** Programs, each with the words of which its arguments must have one. */
const COMMANDS: Record<"check" | "install", string[][]> = {
  check: [
    ["{npm,pnpm,yarn,bun,deno}", "{test,test:*,lint,lint:*,typecheck,check}"],
    ["{go,cargo,make,just,dotnet,mvn,mvnw,gradle,gradlew,rake,mix,swift}", "{test,check,lint,vet,clippy,verify}"],
    ["{pytest,unittest,tox,nox,mypy,ruff,jest,vitest,tsc,eslint,ctest,rspec,phpunit}"],
  ],
  install: [
    ["{npm,pnpm,yarn,bun}", "{install,i,ci,add,update}"],
    ["{pip,pip3,pipx,uv,poetry,cargo,go,gem,bundle,composer,conda,micromamba,apt,apt-get}", "{install,add,get,sync}"],
  ],
};

const ANYONE: Use = { polarity: "restricts" };

function observeExit({ tables, commands }: Events, list: Command[], kind: CommandKind, use: Use): void {
  if (list.length === 0) return;
  const trigger = tables.ask(true, { kind: "command", command: kind }, DETAIL.atExit | DETAIL.unawaited);
  for (const command of list) commands.on(command, use, trigger);
}

/** For the one layer of a launch that has the built-in rules. */
export function observeRun(events: Events, policy: Policy): void {
  observePolicy(events, policy);
  const { tables, commands } = events;
  const checkpoint = tables.ask(true, { kind: "checkpoint" });
  for (const words of DISCARDING) commands.on(builtInCommand("git", ...words), ANYONE, checkpoint);
  for (const kind of ["check", "install"] as const) {
    const list = COMMANDS[kind].map(([program = "", ...words]) => builtInCommand(program, ...words));
    observeExit(events, list, kind, { ...ANYONE, roughly: true, working: true });
  }
  observeExit(events, [builtInCommand("git", "push")], "push", { ...ANYONE, working: true });
  observeExit(events, [builtInCommand("git", "{commit,merge,rebase,cherry-pick,revert,am,pull}")], "commit", ANYONE);
  // This is not added through `events`, where a pattern for addresses would lead the run's lookups to the stub resolver.
  const host = tables.ask(all(builtIn("connect"), not(builtIn("held"))), { kind: "host" }, DETAIL.unawaited);
  tables.addresses.add([one(ANY_BYTE)], { fact: host });
}

/** The checks that a policy's gates wait for, and the commands that it denies at one time and allows at another. */
function observePolicy(events: Events, policy: Policy): void {
  const isNamed = ({ program }: Command): boolean => parseGlob(program).every((glob) => literalOf(glob) !== undefined);
  const checks = survey(policy).terms.flatMap((term) =>
    term.kind === "after"
      ? term.events.flatMap(({ event, exits }) => (event.op === "exec" && exits === 0 ? event.command : []))
      : [],
  );
  const passes = survey(policy).terms.flatMap((term) => (term.kind === "passed" ? term.command : []));
  observeExit(events, [...checks, ...passes].filter(isNamed), "check", { polarity: "relaxes", working: true });
  const clauses = policy.rules.flatMap((rule) => rule.clauses).filter((clause) => clause.if ?? clause.unless);
  const retried = clauses.flatMap(({ event, effect }) =>
    event.op === "exec" && effect !== "notify" ? event.command : [],
  );
  observeExit(events, retried.filter(isNamed), "retry", ANYONE);
}
