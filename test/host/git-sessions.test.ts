// Plays random git sessions in two worktrees and two runs, and compares every verdict with test/model/repository.ts.
import { expect, test } from "bun:test";
import { Random, seeds } from "../model/random.ts";
import { ancestorsOf, Checkout, differing, isCode, merged, withFiles } from "../model/repository.ts";
import { createProject } from "../support/project.ts";

const POLICY = `
rule tested:     block commit if changes "src/**" unless passed "make" "test" on "src/**"
rule suppressed: block commit if adds /nolint/ to "src/**"
rule subject:    block commit unless message /^ok/
rule shipped:    block push if changes "src/**" unless passed "make" "test" on "src/**"
rule main:       block push if branch "main"`;
const PATHS = ["src/a.go", "src/b.go", "src/c d.go", "docs/a.md"];
const STEPS_IN_A_RUN = 60;
/** The product keeps no more than this many. */
const MOST_PASSES = 8;

class Session {
  first = { tree: {}, parents: [], message: "", single: false };
  branches = { main: this.first, second: this.first };
  remote = { main: this.first };
  checkouts = [new Checkout("project", "main", {}), new Checkout("second", "second", {})];
  here = this.checkouts[0];
  count = 0;
  /** The rules that must fire, in order. */
  fired = [];

  constructor(private random) {}

  get head() {
    return this.branches[this.here.branch];
  }

  get isClean() {
    return [this.here.files, this.here.index].every((tree) => differing(this.head.tree, tree).length === 0);
  }

  /** The shell text of a step that the rules may object to. `apply` changes the model if they do not. */
  judged(command, objections, apply) {
    this.fired.push(...objections);
    if (objections.length === 0) apply();
    return `${objections.length ? "denied" : "allowed"} '${command}'`;
  }

  advance(tree, parents, message, single) {
    this.branches[this.here.branch] = { tree: structuredClone(tree), parents, message, single };
  }

  edit() {
    const { random, here } = this;
    const [path, other] = random.shuffled(PATHS);
    const lines = here.files[path] ?? [];
    const word = random.pick(["line", "line", "line", "line", "line", "line", "nolint", "BROKEN"]);
    const changes = random.pick([
      ...Array(4).fill({ [path]: [...lines, `${word} ${this.count}`] }),
      { [path]: lines.filter((line) => line.startsWith("line")) },
      { [path]: undefined },
      { [path]: lines.slice(1), [other]: [...(here.files[other] ?? []), ...lines.slice(0, 1)] },
    ]);
    here.files = withFiles(here.files, changes, Object.keys(changes));
    const write = ([name, text]) =>
      text ? `printf "${text.map((line) => `${line}\\n`).join("")}" >"${name}"` : `rm -f "${name}"`;
    const script = Object.entries(changes).map(write).join("; ");
    return random.chance(0.15) ? `outside 'cd ../${here.folder}; ${script}'` : script;
  }

  stage() {
    const { here } = this;
    const path = this.random.pick([...differing(here.index, here.files), ".", "."]);
    here.index = withFiles(here.index, here.files, path === "." ? PATHS : [path]);
    return `git add -A "${path}"`;
  }

  discard() {
    this.here.checkOut(this.head.tree);
    return "git reset -q --hard; git clean -fdq";
  }

  /** Gives the files new times and inodes, and the same content. */
  touch() {
    if (differing(this.head.tree, this.here.files).length === 0) return "touch src/*";
    this.here.index = structuredClone(this.here.files);
    return "git add -A; git stash -q; git stash pop -q --index";
  }

  runTests() {
    const { here } = this;
    if (this.random.chance(0.15))
      return this.random.pick(["make -s -o test test", "MAKEFLAGS=-i make -s test", "make -sn test"]);
    if (here.passes.length === MOST_PASSES) return undefined;
    const fails = Object.entries(here.files).some(([path, lines]) => isCode(path) && lines.join().includes("BROKEN"));
    if (!fails) here.passes.push(structuredClone(here.files));
    return `exits ${fails ? 2 : 0} 'make -s test'`;
  }

  commit() {
    const { random, here, head } = this;
    const how = random.pick(["commit", "commit", "all", "all", "plumbing", head.single ? "amend" : "commit"]);
    const tree = how === "all" ? withFiles(here.index, here.files, Object.keys(here.index)) : here.index;
    const message =
      how === "amend" && random.chance(0.5) ? head.message : `${random.chance(0.9) ? "ok" : "bad"}${this.count}`;
    const [parent, amended] = how === "amend" ? [head.parents[0], head] : [head];
    const command = {
      commit: `git commit -q --allow-empty -m ${message}`,
      all: `git commit -qa --allow-empty -m ${message}`,
      amend: `git commit -q --allow-empty --amend -m ${message}`,
      plumbing: `git update-ref HEAD $(git commit-tree -p HEAD -m ${message} $(git write-tree))`,
    }[how];
    const objections = here.objectionsToCommit(parent.tree, tree, message, amended);
    return this.judged(`export GIT_AUTHOR_DATE="${1e9 + this.count} +0000"; ${command}`, objections, () => {
      here.index = structuredClone(tree);
      head.single &&= !amended;
      this.advance(tree, [parent], message, !amended);
    });
  }

  switchBranch() {
    const { random, here, branches } = this;
    if (random.chance(0.3)) {
      this.here = this.checkouts.find((other) => other !== here);
      return `cd ../${this.here.folder}`;
    }
    const free = Object.keys(branches).filter((name) => !this.checkouts.some(({ branch }) => branch === name));
    const name = random.pick([...(this.isClean ? free : []), `b${this.count}`]);
    const isNew = !(name in branches);
    branches[name] ??= this.head;
    here.branch = name;
    if (!isNew) here.checkOut(this.head.tree);
    return `git switch -q ${isNew ? "-c " : ""}${name}`;
  }

  /** A clean merge or cherry-pick, to which no rule may object. */
  replay() {
    const { random, head } = this;
    const [name, other] = random.pick(Object.entries(this.branches));
    const [ours, theirs] = [ancestorsOf(head), ancestorsOf(other)];
    if (!this.isClean || ours.has(other) || theirs.has(head)) return undefined;
    const shared = ours.intersection(theirs);
    const picks = other.parents.length === 1 && random.chance(0.5);
    const base = picks ? other.parents[0] : [...shared].find((commit) => ancestorsOf(commit).size === shared.size);
    const tree = base && merged(base.tree, head.tree, other.tree);
    if (!tree || differing(tree, head.tree).length === 0) return undefined;
    other.single = false;
    this.advance(tree, picks ? [head] : [head, other], other.message, false);
    this.here.checkOut(tree);
    return picks ? `git cherry-pick -Xno-renames ${name}` : `git merge -q --no-edit -Xno-renames ${name}`;
  }

  push() {
    const { here, head, remote } = this;
    const branch = this.random.pick(["main", "pushed", "pushed", `p${this.count}`]);
    if (remote[branch] && (remote[branch] === head || !ancestorsOf(head).has(remote[branch]))) return undefined;
    const present = new Set(Object.values(remote).flatMap((tip) => [...ancestorsOf(tip)]));
    return this.judged(
      `git push -q origin HEAD:refs/heads/${branch}`,
      here.objectionsToPush(head, branch, present),
      () => {
        remote[branch] = head;
      },
    );
  }

  /** The text of a run, which starts in the project's own worktree. */
  script() {
    const weights = {
      edit: 5,
      stage: 4,
      runTests: 4,
      commit: 6,
      touch: 1,
      discard: 2,
      switchBranch: 3,
      replay: 8,
      push: 2,
    };
    const kinds = Object.entries(weights).flatMap(([kind, weight]) => Array(weight).fill(kind));
    const steps = [`cd ../${this.here.folder}`];
    while (steps.length < STEPS_IN_A_RUN) {
      this.count++;
      steps.push(...[this[this.random.pick(kinds)]() ?? []].flat());
    }
    return steps.join("\n");
  }
}

test.each(seeds(4))("a random git session gets the model's verdicts (seed %d)", async (seed) => {
  const project = await createProject({
    policy: POLICY,
    files: { Makefile: "test:\n\t@! grep -rq BROKEN src\n" },
    setup: "git add -A; git commit -qm Policy; git push -qu origin main; git worktree add -q ../second",
  });
  const session = new Session(new Random(seed));
  const fired = [];
  for (const script of [session.script(), session.script()]) {
    const run = await project.steps(script);
    fired.push(...run.violations.map(({ rule }) => rule));
  }
  expect(fired).toEqual(session.fired);
  expect(fired.length).toBeGreaterThan(0);
});
