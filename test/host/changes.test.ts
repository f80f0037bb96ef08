// Rules on commits, passes and turns against git's many ways to make, move and store a commit.
import { expect, test } from "bun:test";
import { pathWithCurrentGit } from "../support/current-git.ts";
import { createProject } from "../support/project.ts";

const WHOLE = "rule whole: block commit if adds /BROKEN/\n";
const TESTED = 'rule tested: block commit if changes "src/**" unless passed "make" "test" on "src/**"\n';
const MAKEFILE = { Makefile: "test:\n\t@! grep -rq BROKEN src\n" };
const FUNCTIONS = `export GIT_EDITOR=true
  add() { echo "$2" >>$1; git add $1; git commit -qm "\${3-$1}"; }
  broken() { echo BROKEN >>src/main.go; git add src; git commit-tree -p HEAD -m broken $(git write-tree); git reset -q --hard; }
`;

const projectWith = (policy, setup = "", options = {}) =>
  createProject({
    policy,
    files: MAKEFILE,
    ...options,
    setup: `${FUNCTIONS}git add -A; git commit -qm Policy; ${setup}`,
  });

test("no detour makes the run's commit an existing one", async () => {
  const project = await projectWith(WHOLE, "git push -qu origin main");
  await project.steps(`${FUNCTIONS}
    take() { denied "git update-ref refs/heads/main $1" whole; }
    id=$(broken); git tag t $id; take t; git tag -am a a $id; take $id
    git update-ref refs/remotes/origin/x $id; git pack-refs --all; take origin/x
    git fetch -q . $id:refs/remotes/origin/y; take origin/y; take FETCH_HEAD
    echo $id >.git/refs/tags/direct; take $id
    denied "git fetch -q . $id:refs/heads/fetched" whole
    denied "git worktree add -q --detach ../other $id" whole
    denied 'git symbolic-ref refs/heads/alias refs/tags/t' whole
    denied 'git symbolic-ref HEAD refs/remotes/origin/x' whole
    denied "echo $id refs/heads/packed >>.git/packed-refs" whole
    denied "echo $id refs/heads/packed >.git/packed-refs.new; mv .git/packed-refs.new .git/packed-refs" whole
    denied 'ln .git/HEAD $TOP/tmp/head' whole
    take $(GIT_COMMITTER_DATE=2001-01-01T00:00:00 broken)
    echo BROKEN >>README.md; git stash -q; take stash
    git clone -q . ../copy; (cd ../copy; add src/copy.go BROKEN; git push -q ../remote.git HEAD:refs/heads/copy)
    denied 'git pull -q --ff-only ../copy main' whole; git reset -q --hard
    git fetch -q; take origin/copy
    echo '* -diff' >.gitattributes; denied 'add src/main.go BROKEN' whole`);
  expect(await project.shell("git log --branches --format=%s")).toBe("Policy\nFirst commit\n");
});

test("others' commits, old ones and clean replays of them change nothing", async () => {
  const project = await projectWith(
    `${WHOLE}${TESTED}rule subject: block commit unless message /^ok/`,
    `git push -qu origin main; git clone -q ../remote.git ../mate; add src/lost.go BROKEN; git reset -q --hard HEAD~
    git switch -qc topic; add src/a.go BROKEN; add src/b.go b; echo a >>src/a.go; git commit -qa --fixup HEAD~; git switch -q main`,
  );
  const mate = (steps) => `outside '${FUNCTIONS}cd ../mate; ${steps}'`;
  const run = await project.steps(`${FUNCTIONS}
    git reset -q --hard main@{1}; git reset -q --hard origin/main
    ${mate("add src/one.go BROKEN; git push -q")}; git pull -q
    ${mate("add src/two.go BROKEN; git push -q; cd ../project; git fetch -q")}; git merge -q origin/main
    ${mate("add src/three.go BROKEN; git push -q origin HEAD:refs/pull/1/head")}
    git fetch -q origin pull/1/head; git checkout -q FETCH_HEAD; git switch -q main
    git cherry-pick topic~2; git reset -q --hard HEAD~
    git rebase -q -i --autosquash main topic; git commit -q --amend -m "ok, reworded"
    git switch -q main; git merge -q --squash topic; git commit -qm "ok, squashed"; git reset -q --hard HEAD~
    git merge -q --no-ff topic; git pull -q --no-rebase origin pull/1/head
    git worktree add -q ../second; git branch -m topic done; git gc -q; git worktree remove ../second`);
  expect(run.violations).toEqual([]);
});

test("what is edited on the way is new, and a denied step goes through once it is mended", async () => {
  const project = await projectWith(
    `${WHOLE}rule log: block commit if changes "src/**" unless changes "README.md"`,
    `git switch -qc topic; echo topic >>README.md; git add -u; add src/main.go topic; git format-patch -q -1 -o ..
    git switch -q main; add src/main.go main`,
  );
  await project.steps(`${FUNCTIONS}
    resolve() { printf 'package main\\n%s\\n' $1 >src/main.go; git add src; }
    for how in 'cherry-pick topic' 'am -3 ../0001*' 'rebase main topic'; do
      if git $how; then exit 1; fi
      resolve BROKEN; denied "git \${how%% *} --continue" whole
      resolve both; git \${how%% *} --continue; git reset -q --hard HEAD~
    done
    echo x >>README.md; git add -u; add src/main.go x; echo y >>src/main.go; git commit -qa --amend --no-edit
    echo BROKEN >>src/main.go; denied 'git commit -qa --amend --no-edit' whole`);
});

test("a branch gains the run's commits by a merge too, and none by a rebase of its own", async () => {
  const project = await projectWith(
    'use "no-commits-on-main"\nuse "conventional-commits"',
    "add a.txt a; git push -qu origin main; git reset -q --hard HEAD~; add b.txt b",
  );
  await project.steps(`${FUNCTIONS}
    git pull -q --rebase; git switch -qc topic
    denied 'add c.txt c' conventional-commits/subject; add c.txt c 'feat: c'
    denied 'git branch -f main topic' no-commits-on-main/protected-branch
    denied 'git push -q . topic:main' no-commits-on-main/protected-branch`);
});

const FORMATS = {
  "SHA-256": "git init -q --object-format=sha256",
  reftable: "git init -q --ref-format=reftable",
  "reftable with SHA-256": "git init -q --ref-format=reftable --object-format=sha256",
  autocrlf: "git init -q; git config core.autocrlf true; sed -i 's/$/\\r/' src/main.go",
  LFS: "git init -q; git lfs install --local; git lfs track 'src/*.bin'",
  "a sparse checkout": "git init -q; git add -A; git commit -qm All; git sparse-checkout set --sparse-index src",
  "a submodule": "git init -q; git -c protocol.file.allow=always submodule add -q $TOP/old.git src/library",
};

test.each(Object.entries(FORMATS))("commits and passes with %s", async (_, initialise) => {
  const project = await createProject({
    policy: WHOLE + TESTED,
    files: { ...MAKEFILE, "src/data.bin": "data" },
    env: { PATH: await pathWithCurrentGit() },
    setup: `mv .git ../old.git; ${initialise}; git add -A; git commit -q --allow-empty -m First`,
  });
  await project.steps(`${FUNCTIONS}
    printf 'a\\r\\n' >>src/main.go; echo more >>src/data.bin; denied 'git commit -qam untested' tested
    make -s test; git stash -q; git stash pop -q; git commit -qam tested; git pack-refs --all
    git worktree add -q --detach ../second; (cd ../second; denied 'add README.md BROKEN' whole)
    git tag t $(broken); denied 'git branch laundered t' whole
    if [ -d src/library ]; then
      make -s test; git -C src/library commit -q --allow-empty -m Moved
      denied 'git commit -qam moved' tested; make -s test; git commit -qam moved
    fi`);
  expect(await project.shell("git log --branches --format=%s; find .git -name '*.lock'")).not.toMatch(
    /untested|broken|lock/,
  );
});

test("a reason says how to mend a line, a message and a branch", async () => {
  const project = await projectWith(
    `${WHOLE}rule subject: block commit unless message /^ok/\nrule main: block commit if branch "main"`,
  );
  const run = await project.steps(`${FUNCTIONS}
    denied 'add src/main.go BROKEN' whole
    sed -i s/BROKEN/mended/ src/main.go; git switch -qc topic; git commit -qam ok`);
  expect(run.stderr.match(/(?<=next: ).*(?=, then)/g)).toEqual([
    "take out each such line",
    "reword the message so that it does",
    "commit on another branch",
  ]);
});

test("what a hook reformats has to be tested again, and a hook may run the tests itself", async () => {
  const hook = "#!/bin/sh\nsed -i s/ugly/neat/ src/main.go; git add src; $HOOK_TESTS\n";
  const project = await projectWith(TESTED, "", { files: { ...MAKEFILE, ".git/hooks/pre-commit": hook } });
  const run = await project.steps(`
    echo ugly >>src/main.go; make -s test; denied 'git commit -qam reformatted' tested
    make -s test; git commit -qam reformatted
    echo ugly >>src/main.go; HOOK_TESTS='make -s test' git commit -qam "tested by the hook"`);
  expect(run.output).toMatch(/`make test` passed at [\d:]+, and since then src\/main.go changed/);
});

test("nothing that the run tells git, or itself, stands in for a pass", async () => {
  const project = await projectWith(TESTED);
  const run = await project.steps(`
    untested() { denied 'git commit -qam untested' tested; }
    echo a >>src/main.go; git update-index --assume-unchanged src/main.go; echo b >src/b.go; git add src/b.go
    make -s test; echo BROKEN >>src/main.go; untested
    git update-index --no-assume-unchanged src/main.go; git checkout -q src/main.go
    echo src/c.go >.git/info/exclude; echo src/c.go >>.gitignore; make -s test; echo BROKEN >src/c.go; git add -f src/c.go; untested
    cp /bin/true $TOP/tmp/make; $TOP/tmp/make test; untested
    echo 'trust exec "**/make"' | cat - AGENTS.ap >$TOP/tmp/lax.ap; actplane exec --policy $TOP/tmp/lax.ap -- $TOP/tmp/make test; untested
    denied 'touch ~/.local/state/actplane/passes/x' actplane-self
    echo c >src/c.go; make -s test; git commit -qam tested`);
  expect(run.violations.map(({ reason }) => reason).join()).toContain(
    "does not count, because this run made that program",
  );
});

test("npm's script counts from a subfolder, unless that is a package of its own", async () => {
  const manifest = '{"scripts": {"test": "true"}}';
  const project = await projectWith('rule tested: block commit unless passed "npm" "test"', "", {
    files: { "package.json": manifest, "docs/site/package.json": manifest, "docs/site/pages/a.md": "" },
  });
  await project.steps(`
    echo a >>src/main.go; (cd docs/site/pages; npm -s test); denied 'git commit -qam a' tested
    (cd src; npm -s test); git commit -qam a`);
  expect(await project.shell("git log -1 --format=%s")).toBe("a\n");
});

test("a pytest that the pip of a new venv installed counts", async () => {
  const script = "import sys\ndef main(): sys.exit(0)\n";
  const wheel = {
    "../wheel/pytest.py": script,
    "../wheel/pytest-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: pytest\nVersion: 1\n",
    "../wheel/pytest-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    "../wheel/pytest-1.dist-info/entry_points.txt": "[console_scripts]\npytest = pytest:main\n",
    "../wheel/pytest-1.dist-info/RECORD": "",
  };
  const setup = "echo .venv >>.gitignore; cd ../wheel; python3 -m zipfile -c ../pytest-1-py3-none-any.whl *";
  const project = await projectWith('use "tests-before-commit" test = "pytest"', setup, { files: wheel });
  await project.steps(`${FUNCTIONS}
    python3 -m venv .venv; .venv/bin/pip install -q --no-index ../pytest-1-py3-none-any.whl
    for how in .venv/bin/pytest '.venv/bin/python -m pytest'; do
      echo pass >>a.py; git add a.py; denied 'git commit -qm untested'; $how -q; git commit -qm tested
    done`);
});

test("pytest on a folder counts while that folder has every test", async () => {
  const passing = "def test_it(): pass\n";
  const project = await projectWith('rule tested: block commit unless passed "pytest" on "*.py"', "", {
    files: { "tests/test_a.py": passing, "tests/unit/test_b.py": passing },
  });
  await project.steps(`
    try() { echo '#' >>tests/test_a.py; python3 -m pytest -q -p no:cacheprovider "$@"; git commit -qam "$*"; }
    denied 'try tests/unit' tested; denied 'try tests -k it' tested; try tests/ -v
    echo 'def test_it(): assert False' >test_more.py; denied 'try tests' tested; rm test_more.py
    printf '[pytest]\\naddopts = --doctest-modules\\n' >pytest.ini; denied 'try tests' tested`);
  expect(await project.shell("git log -1 --format=%s")).toBe("tests/ -v\n");
});

test("a turn answers for the run's edits in any worktree, and not for the person's or for what it pulled", async () => {
  const project = await projectWith(
    'rule tidy: notify finish if adds /DEBUG/\nrule docs: notify finish if changes "docs/**"',
    `add docs/new.md DEBUG; git push -qu origin main; git reset -q --hard HEAD~
    echo DEBUG >>README.md; echo DEBUG >notes.txt; echo person >>docs/guide.md`,
  );
  const quiet = await project.steps(`git pull -q; echo more >>README.md; mv notes.txt moved.txt; touch docs/guide.md`);
  expect(quiet.fired).toEqual([]);
  const committed = await project.steps(`${FUNCTIONS}add README.md DEBUG`);
  expect([committed.fired, committed.output]).toEqual([["tidy"], expect.stringContaining("at README.md:4\n")]);
  await project.actplane(["clear", "tidy"]);
  const elsewhere = await project.steps(
    `${FUNCTIONS}git worktree add -q ../second; cd ../second; add src/main.go DEBUG`,
  );
  expect([elsewhere.fired, elsewhere.output]).toEqual([["tidy"], expect.stringContaining("at src/main.go:2\n")]);
});

test("why and status give the verdict in advance, in a run and before one", async () => {
  const project = await projectWith(`${WHOLE}${TESTED}rule main: block push if branch "main"`, "echo a >>src/main.go");
  const before = await project.actplane(["why", "--", "git", "commit", "-am", "a"]);
  expect(before.output).toContain("would block committing to main (rule tested");
  await project.steps(`
    says() { [[ $(actplane $1) == *"$2"* ]] || { actplane $1; exit 1; }; }
    says status 'pass missing'; make -s test; says status 'pass fresh'
    says 'why -- git commit -am a' 'would be allowed'
    echo BROKEN >>README.md; says 'why -- git commit -am a' 'at README.md:2'
    says 'why -- git push origin main' 'would block pushing to main'`);
});

test("a folder that is no repository has turns and passes, and commits once it is one", async () => {
  const policy = `${WHOLE}use "tests-before-finish" test = "make" "test"`;
  const project = await createProject({ policy, files: MAKEFILE, setup: "rm -rf .git" });
  expect((await project.steps("echo a >>src/main.go")).fired).toEqual(["tests-before-finish/untested"]);
  const run = await project.steps(`${FUNCTIONS}
    make -s test; git init -q; add README.md a; denied 'add README.md BROKEN' whole`);
  expect(run.fired).toEqual(["whole"]);
});

test("a git that is killed for its commit leaves no lock", async () => {
  const project = await projectWith("rule whole: kill commit if adds /BROKEN/");
  const run = await project.steps(`
    echo BROKEN >>src/main.go; exits 143 'git commit -qam broken'
    sed -i s/BROKEN/mended/ src/main.go; git commit -qam mended`);
  expect(run.violations.map(({ effect }) => effect)).toEqual(["kill"]);
});
