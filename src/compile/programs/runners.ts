// What may be added to a test, lint or format command without making it check less.

/** How a runner finds its tests when it is given none. */
export interface TestFiles {
  named: RegExp;
  /** Its files of settings, and what in them makes it look further. */
  settings: string[];
  widening: RegExp;
}

/** Lists of options are written as in program.ts. */
export interface Runner {
  /** Globs for a word of the command. A command that names several runners gets the options of all. */
  names: string;
  /** Options that affect only output, parallelism, or how soon a failure ends the command. */
  options?: string;
  /** Whole arguments that are as harmless, or that widen what is checked. */
  words?: string;
  /** Options whose value is the folder to work in. */
  moves?: string;
  /** Globs for the variables that alter it. One whose value is made of harmless options does not. */
  variables?: string;
  singleDash?: boolean;
  /** With one of these subcommands, it works in the nearest folder that has one of these names. */
  climbs?: { subcommands: string; to: string };
  testFiles?: TestFiles;
}

const SCRIPT_RUNNERS = "npm pnpm yarn bun npx";

export const RUNNERS: Runner[] = [
  {
    names: "*",
    options: "--verbose? --quiet --silent --color|--colour|--colors? --no-color|--no-colors --no-progress --fail-fast",
    words: "--",
    variables: "SHELLOPTS BASH_FUNC_*",
  },
  {
    names: "make gmake",
    options: `-j|--jobs? -l|--load-average? -O|--output-sync? -s -k|--keep-going -w|--print-directory -B|--always-make
      --no-print-directory --trace --debug? --jobserver-auth= --jobserver-fds=`,
    words: "V=1 VERBOSE=1 clean all build lint",
    moves: "-C --directory",
    variables: "MAKEFLAGS GNUMAKEFLAGS MAKEFILES",
  },
  { names: "just", options: "-q -v", variables: "JUST_*" },
  {
    names: "go",
    options:
      "-v -json -x -p= -parallel= -timeout= -failfast -fullpath -race -cover -covermode= -coverprofile= -shuffle=",
    words: "./... -count=1",
    moves: "-C",
    variables: "GOFLAGS GOENV",
    singleDash: true,
  },
  {
    names: "cargo",
    options: `-q -v -j|--jobs= --color= --message-format= --no-fail-fast --workspace|--all --locked --offline --frozen
      --nocapture|--no-capture --show-output --test-threads= --format=`,
    variables: "CARGO_TARGET_*_RUNNER CARGO_ALIAS_* RUSTC RUSTDOC",
    climbs: { subcommands: "test build check clippy fmt", to: "Cargo.toml" },
  },
  {
    names: "pytest py.test pytest-3",
    options: `-q -v -s -x|--exitfirst -l|--showlocals -r= -n|--numprocesses= --dist= --maxfail= --tb= --capture= --color=
      --durations= --durations-min= --junitxml|--junit-xml= --log-level= --log-cli-level= --no-header --no-summary
      --disable-warnings --full-trace --ff|--failed-first --cov? --cov-report= --timeout= --strict-markers
      --strict-config --cache-clear --show-capture=`,
    words: ". -p=no:cacheprovider -W=error -Werror",
    testFiles: {
      named: /(^|\/)(test_[^/]*|[^/]*_test)\.py$/,
      settings: ["pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", "pyproject.toml", "tox.ini", "setup.cfg"],
      widening: /python_files|--(doctest|pyargs|mypy|flake8|ruff|pylint|black|nbval)/,
    },
    variables: "PYTEST_ADDOPTS PYTEST_PLUGINS PYTHONOPTIMIZE",
  },
  {
    names: "unittest",
    options: "-q -v -b|--buffer -f|--failfast --locals",
    words: "discover",
    variables: "PYTHONOPTIMIZE",
  },
  { names: "python python3 python3.*", options: "-u -B", variables: "PYTHONOPTIMIZE" },
  { names: "uv poetry pdm tox nox", options: "-q -v --frozen --locked --offline", moves: "--directory" },
  { names: "ruff mypy black", options: "-q -v --output-format= --pretty --no-cache", words: "." },
  {
    names: SCRIPT_RUNNERS,
    options: "-s --loglevel= --no-audit --no-fund --no-update-notifier --offline --prefer-offline",
    moves: "-C --prefix --dir --cwd",
    variables: "npm_config_script?shell npm_config_if?present npm_config_workspace* npm_config_node?options",
  },
  {
    names: "npm pnpm yarn",
    climbs: { subcommands: "test run", to: "package.json package.yaml package.json5 node_modules" },
  },
  {
    names: `${SCRIPT_RUNNERS} node jest vitest mocha eslint tsc`,
    options: `--reporter|--reporters|--test-reporter= --runInBand --maxWorkers|--max-workers= --test-concurrency= --ci --run
      --no-watch --bail? --coverage --no-coverage --no-cache --json --outputFile= --noStackTrace --detectOpenHandles
      --no-file-parallelism --pretty --max-old-space-size|--max_old_space_size= --no-warnings --no-deprecation
      --enable-source-maps --trace-warnings --experimental-vm-modules`,
    words: "--watch=false --watchAll=false",
    variables: "NODE_OPTIONS",
  },
  {
    names: "mvn mvnw",
    options: "-q -B|--batch-mode -e|--errors -o|--offline -T|--threads= --no-transfer-progress",
    words: "-ntp clean",
    variables: "MAVEN_ARGS MAVEN_CONFIG",
  },
  {
    names: "gradle gradlew",
    options: `-q -i|--info -s|--stacktrace --console= --parallel --max-workers= --no-daemon --continue --offline
      --rerun-tasks --warning-mode=`,
    words: "clean",
  },
  { names: "ctest", options: "-j|--parallel? -V -Q --output-on-failure --progress --stop-on-failure --timeout=" },
  { names: "dotnet", options: "-v|--verbosity= -l|--logger= --nologo" },
  { names: "rspec rake rails", options: "--format= --backtrace --profile?", variables: "SPEC_OPTS SPEC TEST TESTOPTS" },
];
