/** The words of the built-in rules, which have no `because` of an author's. */
import { basename, relative } from "node:path";
import type { Actor } from "../engine/engine.ts";
import { UNRUNNABLE } from "../engine/unrunnable.ts";
import { type Firing, fromBytes } from "../evaluate/operation.ts";
import { escapeGlob } from "../policy/glob.ts";
import { type Clause, POLICY_NAME, SELF_RULE } from "../policy/policy.ts";
import { quoteWord } from "../text/display.ts";

interface Words {
  because: string;
  why?: string;
  next: string;
}

export const SELF_WORDS = {
  rule: SELF_RULE,
  because: "A run cannot change its own policy or log, or interfere with actplane or a process outside the run.",
  next: "leave it as it is. If a rule stands in the way of the task, say so to the person you work for.",
};

const FOLDER_WORDS: Words = {
  because: `A run cannot give its project another ${POLICY_NAME}.`,
  why: "it has written one elsewhere, which a folder that is moved in could hold",
  next: "copy the folder with `cp -r` instead of moving it.",
};

const COPY_WORDS: Words = {
  because: `A run cannot add, change or delete an ${POLICY_NAME} anywhere in its project.`,
  next: "leave it out, or make copies of the project outside it. Remove a worktree with `git worktree remove`.",
};

/** Git goes on with the other files once one has failed, so these words say above all how to recover. */
const gitWords = (name: string): Words => ({
  because: "Git may check out a version of the policy, unless this run may have written that version.",
  why: "git may have gone on with the other files, so read `git status`. No commit or stash is lost",
  next:
    `run \`git add ${quoteWord(name)}\`, so that git accepts the file as it is. Then go back: \`git stash pop\`, ` +
    "`git rebase --abort`, `git switch -`, or `git restore` what a failed merge or rebase changed. " +
    `Stash with \`-- ${quoteWord(`:!${name}`)}\`, and merge instead of rebasing a commit that changes this file. ` +
    "If you need its other version, ask a person to run the command outside the run.",
});

export function selfWords({ target }: Firing, { event }: Clause, { program }: Actor, root: string): Words {
  const path = fromBytes(target);
  if (path.endsWith(".ap") && basename(program) === "git") return gitWords(relative(root, path));
  const byName = "patterns" in event && event.patterns.include[0]?.value === POLICY_NAME;
  if (!byName || path === `${root}/${POLICY_NAME}`) return SELF_WORDS;
  return basename(path) === POLICY_NAME ? COPY_WORDS : FOLDER_WORDS;
}

/** By the client's name. */
const OWN_SERVERS = new Map([
  ["tmux", "start a server of your own with `tmux -L NAME`"],
  ["sccache", "start a server of your own by setting SCCACHE_SERVER_PORT to a free port"],
]);

export function escapeWords({ target }: Firing, { program }: Actor): Words {
  const line = `trust endpoint "${escapeGlob(fromBytes(target))}"`;
  return {
    because: "This service starts processes outside the run, where no rule binds them.",
    next: `${OWN_SERVERS.get(basename(program)) ?? "work without it"}, or ask a person to add \`${line}\` to the policy and run \`actplane reload\`.`,
  };
}

/** What an operation is reported under when the engine could not judge it. */
const FAULT_RULE = "actplane-fault";

const UNRUNNABLE_NEXT = new Map<string, string>([
  [UNRUNNABLE.snap, "use a build of the program that is not a snap, or ask a person to run it outside the run."],
  [UNRUNNABLE.bits32, "use a 64-bit build of the program, or ask a person to run it outside the run."],
]);

export function faultWords(cause: string): Words & { rule: string } {
  const next = UNRUNNABLE_NEXT.get(cause);
  return {
    rule: FAULT_RULE,
    because: next ? "This program cannot work under actplane." : "What actplane cannot judge, it denies.",
    why: cause,
    next: next ?? "do it in a simpler way, or tell the person you work for.",
  };
}
