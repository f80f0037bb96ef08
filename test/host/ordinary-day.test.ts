// The policy that `init` writes, against a day's work with the real tools and no network.
import { expect, test } from "bun:test";
import { createProject } from "../support/project.ts";
import { confineWorkspace } from "./workspace.ts";

const npm = {
  files: {
    ".gitignore": "node_modules/\n",
    "package.json": JSON.stringify({
      name: "sample",
      version: "1.0.0",
      scripts: { test: "node --test test/sum.test.js" },
      dependencies: { helper: "file:../elsewhere/helper-1.0.0.tgz" },
    }),
    "../elsewhere/helper/package.json": JSON.stringify({ name: "helper", version: "1.0.0" }),
    "../elsewhere/helper/index.js": "exports.zero = 0;\n",
    "src/sum.js": 'exports.sum = (a, b) => a + b + require("helper").zero;\n',
    "test/sum.test.js": 'require("node:assert").equal(require("../src/sum.js").sum(1, 2), 3);\n',
  },
  setup: "cd ../elsewhere; npm pack --silent ./helper; rm -rf ~/.npm",
  install: "npm install",
  check: "npm test",
  use: `node -e 'require("./src/sum.js")'; npm ci`,
  source: "src/sum.js",
  comment: "//",
};

const pytest = {
  files: {
    ".gitignore": ".venv/\n__pycache__/\n",
    "pyproject.toml": '[tool.pytest.ini_options]\npythonpath = ["src"]\n',
    "src/total.py": "def total(a, b):\n    return a + b\n",
    "tests/test_total.py": "from total import total\n\ndef test_total():\n    assert total(1, 2) == 3\n",
  },
  setup: "",
  install: "/usr/bin/python3 -m venv --without-pip --system-site-packages .venv",
  check: ".venv/bin/python -m pytest -q",
  use: "python3 -m compileall -qf src",
  source: "src/total.py",
  comment: "#",
};

const cargo = {
  files: {
    ".gitignore": "/target\n/Cargo.lock\n",
    "Cargo.toml": '[package]\nname = "sample"\nversion = "0.1.0"\nedition = "2021"\n[lib]\ndoctest = false\n',
    "src/lib.rs": "pub fn sum(a: u8, b: u8) -> u8 { a + b }\n#[test]\nfn adds() { assert_eq!(sum(1, 2), 3); }\n",
  },
  setup: "",
  install: "cargo fetch --offline",
  check: "cargo test --offline",
  use: "cargo build --offline",
  source: "src/lib.rs",
  comment: "//",
};

const make = {
  files: {
    ".gitignore": "*.o\ntests/run\n",
    Makefile: "tests/run: tests/run.o src/sum.o\ntest: tests/run\n\ttests/run\nclean:\n\trm -f tests/run */*.o\n",
    "src/sum.c": "int sum(int a, int b) { return a + b; }\n",
    "tests/run.c": "int sum(int, int);\nint main(void) { return sum(1, 2) != 3; }\n",
  },
  setup: "",
  install: "make",
  check: "make test",
  use: "make clean; make",
  source: "src/sum.c",
  comment: "//",
};

const DAY = `
  git switch -qc feature
  eval "$INSTALL"
  echo "$COMMENT first" >>$SOURCE
  eval "$CHECK" | tail -1
  eval "$USE"
  echo more >>README.md
  git add -A; git commit -qm First

  sed -i s/first/second/ $SOURCE; echo draft >notes.txt
  git stash -qu; git stash pop -q; git stash push -q -- $SOURCE; git stash apply -q; git stash drop -q
  rm notes.txt
  eval "$CHECK"
  git commit -qa --fixup HEAD
  git push -qu origin HEAD

  # A colleague has changed the same line of the README.
  git fetch -q
  git rebase -qi --autosquash origin/main && exit 1
  git checkout -q --theirs README.md; git add README.md
  git rebase --continue
  git push -q --force-with-lease
  git pull -q --rebase
  git revert -n HEAD; eval "$CHECK"; git revert --continue; git reset -q --keep HEAD~
  git worktree add -q ../scratch -b scratch
  git tag -am Tag v1; git push -q --tags; git gc -q

  echo "$COMMENT untested" >>$SOURCE
  denied 'git commit -qam Untested'
  eval "$CHECK"
  git commit -qam Tested; git push -q`;

const PREPARE = `
  git add -A; git commit -qm Project; git push -q origin main
  git clone -q ../remote.git ../colleague
  (cd ../colleague; echo theirs >>README.md; git commit -qam Theirs; git push -q)`;

test.each([
  ["an npm project", npm, "."],
  ["a pytest project", pytest, "."],
  ["a cargo project", cargo, "."],
  ["a make project", make, "."],
  ["a git worktree", make, "../linked"],
])("in %s, only the untested commit is refused", async (_name, kind, cwd) => {
  const project = await createProject({
    files: kind.files,
    setup: `(${kind.setup || ":"}); git rm -rq src/main.go vendor; actplane init`,
    env: {
      INSTALL: kind.install,
      CHECK: kind.check,
      USE: kind.use,
      SOURCE: kind.source,
      COMMENT: kind.comment,
      GIT_EDITOR: "true",
      npm_config_offline: "true",
      npm_config_update_notifier: "false",
    },
  });
  confineWorkspace(project);
  await project.shell(`${PREPARE}; [ ${cwd} = . ] || git worktree add -q --detach ${cwd}`);

  const run = await project.steps(DAY, { cwd });
  expect(run.violations.map(({ rule, target }) => `${rule}: ${target}`)).toEqual(["tests-before-commit: feature"]);
  expect(await project.shell("git -C ../remote.git log --format=%s feature")).toStartWith("Tested\nFirst\nTheirs\n");
});
