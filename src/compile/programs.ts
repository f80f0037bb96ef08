/**
 * How common programs read their arguments. A list of options has one entry for each option, with its
 * spellings joined by `|`. A last `=` says that it takes a value, and `?` that it takes one only when attached.
 */

export interface Program {
  /** Globs for its file's name. A pattern that matches one of the literal names matches them all. */
  names: string;
  /** Options that come before the subcommand, and unless `strictOrder` also after it. */
  options: string;
  strictOrder?: boolean;
  /** The options of each subcommand. Without this, the program has no subcommands. */
  commands?: Record<string, string>;
  /** Each line lists, between commas, the words that name one command. */
  synonyms?: string[];
  /** `run NAME` runs a script; with "bare", so does `NAME` if it is no subcommand. */
  scripts?: "run" | "bare";
  /** A long option may be cut short. */
  abbreviates?: boolean;
  /** `-abc` is one option, not three. */
  singleDash?: boolean;
  /** Called as `NAME-SUB`, it runs that subcommand. */
  dispatches?: boolean;
  /** Flags with which it does no work, beside `--help` and `--version`. */
  idle?: string;
  /** Options that change the folder it works in. */
  moves?: string;
  /** Subcommands whose files count as installed. */
  installs?: string;
  /** The subcommands that each one runs as part of its own work. */
  internal?: Record<string, string>;
  /** Globs for an operand that is a script it runs. */
  runs?: string;
}

export interface Interpreter {
  /** Globs for its file's name. With `aliases`, they are all one program. */
  names: string;
  aliases?: boolean;
  /** Options that take a value. */
  options: string;
  /** Options after which no script is run. */
  stops: string;
  /** `-m NAME` runs that program. */
  modules?: boolean;
}

const GIT_PLUMBING = "maintenance gc rev-list pack-objects index-pack unpack-objects update-ref update-index status";
const GIT_SEQUENCER =
  "-m|--mainline= -X|--strategy-option= --strategy= -S|--gpg-sign? -n|--no-commit -e|--edit --cleanup=";
const GIT_FETCH = "-f|--force -p|--prune -t|--tags --depth= -j|--jobs= --upload-pack= -o|--server-option= -q|--quiet";

export const PROGRAMS: Record<string, Program> = {
  git: {
    names: "git",
    options: `-C= -c= --git-dir= --work-tree= --namespace= --config-env= --super-prefix= --attr-source= --shallow-file=
      -p|--paginate -P|--no-pager`,
    strictOrder: true,
    abbreviates: true,
    dispatches: true,
    idle: "-h --dry-run",
    moves: "-C --git-dir --work-tree",
    installs:
      "checkout switch restore reset clone pull merge rebase stash cherry-pick revert worktree read-tree checkout-index",
    synonyms: ["add, stage"],
    commands: {
      add: "-A|--all -f|--force -n|--dry-run -u|--update -p|--patch --chmod= --pathspec-from-file=",
      am: "-n|--no-verify -s|--signoff -S|--gpg-sign? --directory= --exclude= --include= -C= -p=",
      branch: `-d|--delete -D -f|--force -m|--move -M -c|--copy -C -a|--all -r|--remotes -l|--list -u|--set-upstream-to=
        --sort= --format= --points-at=`,
      checkout:
        "-b= -B= -f|--force -p|--patch -m|--merge -q|--quiet -t|--track? --orphan= --conflict= --pathspec-from-file=",
      "cherry-pick": GIT_SEQUENCER,
      clean: "-f|--force -n|--dry-run -d -x -X -q|--quiet -i|--interactive -e|--exclude=",
      clone: `-b|--branch= -o|--origin= -c|--config= -j|--jobs= -u|--upload-pack= --depth= --filter= --reference= --template=
        --separate-git-dir= -n|--no-checkout -q|--quiet`,
      commit: `-m|--message= -F|--file= -C|--reuse-message= -c|--reedit-message= -t|--template= --author= --date= --fixup=
        --squash= --cleanup= --trailer= --pathspec-from-file= -n|--no-verify -a|--all -s|--signoff -e|--edit -q|--quiet
        -v|--verbose -o|--only -i|--include -p|--patch -S|--gpg-sign? -u|--untracked-files? --amend --allow-empty --dry-run`,
      config: "-f|--file= --blob= --type= --default= -l|--list -e|--edit --get --unset",
      fetch: GIT_FETCH,
      grep: "-e= -f= -A|--after-context= -B|--before-context= -C|--context= -m|--max-count=",
      log: "-n|--max-count= --grep= --author= --committer= --since= --until= -S= -G= -L= --skip=",
      merge:
        "-m|--message= -F|--file= -s|--strategy= -X|--strategy-option= -S|--gpg-sign? --into-name= --cleanup= --ff -q|--quiet",
      pull: `${GIT_FETCH} -r|--rebase? -s|--strategy= -X|--strategy-option= --ff`,
      push: `-f|--force --force-with-lease? --force-if-includes -d|--delete -n|--dry-run -u|--set-upstream -q|--quiet
        -v|--verbose -o|--push-option= --repo= --receive-pack|--exec= --recurse-submodules= --all|--branches`,
      rebase:
        "-i|--interactive -x|--exec= --onto= -s|--strategy= -X|--strategy-option= -S|--gpg-sign? -f|--force-rebase -q|--quiet",
      reset: "-q|--quiet -p|--patch --pathspec-from-file=",
      restore: "-s|--source= -S|--staged -W|--worktree -p|--patch --pathspec-from-file=",
      revert: GIT_SEQUENCER,
      rm: "-f|--force -n|--dry-run -r -q|--quiet --pathspec-from-file=",
      stash:
        "-m|--message= -u|--include-untracked -a|--all -k|--keep-index -p|--patch -q|--quiet --pathspec-from-file=",
      switch: "-c|--create= -C|--force-create= -f|--force|--discard-changes -d|--detach --orphan= -t|--track?",
      tag: `-m|--message= -F|--file= -u|--local-user= -d|--delete -f|--force -a|--annotate -s|--sign -l|--list -n? --sort=
        --format= --cleanup= --points-at=`,
      worktree: "-b= -B= -f|--force -d|--detach -q|--quiet --reason= --expire=",
    },
    internal: {
      stash: `reset clean apply checkout checkout-index add read-tree diff-index diff-tree diff ls-files log ${GIT_PLUMBING}`,
      pull: `fetch merge rebase stash submodule ${GIT_PLUMBING}`,
      rebase: `commit stash merge reset checkout notes am format-patch ${GIT_PLUMBING}`,
      merge: `stash reset read-tree ${GIT_PLUMBING}`,
      "{cherry-pick,revert}": `commit reset ${GIT_PLUMBING}`,
      "submodule--helper": `checkout clone fetch ${GIT_PLUMBING}`,
      worktree: `reset branch symbolic-ref ${GIT_PLUMBING}`,
      "{commit,fetch,push,clone,am}": `remote-http remote-https send-pack fetch-pack ${GIT_PLUMBING}`,
      "{gc,maintenance}": `pack-refs reflog repack prune worktree rerere ${GIT_PLUMBING}`,
    },
  },
  gh: {
    names: "gh",
    options: "-R|--repo= --hostname=",
    idle: "-h",
    commands: {
      api: "-X|--method= -f|--raw-field= -F|--field= -H|--header= -q|--jq= -t|--template= --input= --cache= -p|--preview=",
      issue: "-t|--title= -b|--body= -F|--body-file= -l|--label= -a|--assignee= -S|--search= --json= -q|--jq=",
      pr: `-t|--title|--subject= -b|--body= -F|--body-file= -B|--base= -H|--head= -l|--label= --assignee= --reviewer= -S|--search=
        --json= -q|--jq= --state= -L|--limit=`,
      release: "-t|--title= -n|--notes= -F|--notes-file= --target= --json= -q|--jq=",
    },
    synonyms: ["pr create, pr new", "issue create, issue new", "release create, release new", "repo create, repo new"],
  },
  npm: {
    names: "npm npm-cli.js",
    options: `-C|--prefix= -w|--workspace= --registry= --userconfig= --cache= --loglevel= --tag= --otp= --access= --omit= --include=
      --scope= --script-shell= -m|--message= -g|--global -f|--force -D|--save-dev -y|--yes`,
    abbreviates: true,
    scripts: "run",
    idle: "-h -v --usage --dry-run --listTests",
    moves: "--prefix --workspace",
    installs: "install ci update rebuild exec dedupe",
    commands: {},
    synonyms: [
      "test, t, tst, run test, run-script test",
      "start, run start, run-script start",
      "run, run-script, rum, urn",
      "install, i, add, in, ins, inst, insta, instal, isnt, isnta, isntal, isntall, install-test, it",
      "ci, clean-install, ic, install-clean",
      "uninstall, remove, rm, r, un, unlink",
      "update, up, upgrade, udpate",
      "publish, pu, pub, publ, publi, publis",
      "exec, x",
    ],
  },
  pnpm: {
    names: "pnpm pnpm.cjs pnpm.js",
    options: `-C|--dir= -F|--filter= --filter-prod= --registry= --reporter= --loglevel= --store-dir= --tag= --access= --otp=
      -r|--recursive -g|--global -D|--save-dev -w|--workspace-root`,
    scripts: "bare",
    idle: "-h -v --dry-run",
    moves: "--dir --filter",
    installs: "install add update rebuild dlx",
    commands: { install: "", add: "", remove: "", update: "", publish: "", exec: "", dlx: "", pack: "", deploy: "" },
    synonyms: [
      "test, t, tst, run test",
      "run, run-script",
      "install, i",
      "remove, rm, uninstall, un",
      "update, up, upgrade",
    ],
  },
  yarn: {
    names: "yarn yarnpkg yarn.js",
    options: "--cwd= --registry= --cache-folder= --modules-folder= --mutex= --tag= --access= --otp= -D|--dev",
    scripts: "bare",
    idle: "-h -v",
    moves: "--cwd",
    installs: "*",
    commands: { install: "", add: "", remove: "", upgrade: "", publish: "", exec: "", dlx: "", pack: "", check: "" },
    synonyms: ["upgrade, up", "publish, npm publish"],
  },
  bun: {
    names: "bun",
    options: `--cwd= -c|--config? -F|--filter= -r|--preload= -e|--eval= --env-file= --registry= --tag= --access= --otp=
      -g|--global -D|--dev`,
    scripts: "bare",
    idle: "-h -v --dry-run",
    moves: "--cwd --filter",
    installs: "install add update x",
    runs: "*.{js,mjs,cjs,ts,mts,tsx}",
    commands: {
      test: "-t|--test-name-pattern= --timeout= --reporter=",
      build: "",
      install: "",
      add: "",
      remove: "",
      update: "",
      publish: "",
      x: "",
    },
    synonyms: ["install, i", "add, a", "remove, rm"],
  },
  go: {
    names: "go",
    options: "-C= -tags= -ldflags= -gcflags= -mod= -modfile= -o= -p= -overlay= -toolexec= -exec=",
    singleDash: true,
    idle: "-h -help -n -list -c",
    moves: "-C",
    installs: "install",
    commands: {
      test: "-run= -skip= -bench= -count= -timeout= -list= -coverprofile= -coverpkg= -parallel= -fuzz=",
      generate: "-run= -skip=",
    },
  },
  cargo: {
    names: "cargo",
    options: `-C= -Z= --config= --color= --manifest-path= -p|--package= -F|--features= --target= --target-dir= --profile= -j|--jobs=
      --bin= --test= --example= --bench= --exclude= --registry= --token= -q|--quiet -r|--release`,
    idle: "-h -V --no-run --list --dry-run",
    moves: "-C --manifest-path",
    installs: "install",
    commands: { publish: "-n|--dry-run" },
    synonyms: ["test, t", "build, b", "check, c", "run, r", "doc, d", "remove, rm"],
  },
  uv: {
    names: "uv",
    options: `--directory= --project= --cache-dir= --config-file= --color= -p|--python= --index= -i|--index-url= --with= --extra=
      --group= --package= -r|--requirement= -U|--upgrade`,
    idle: "-h -V --dry-run --collect-only --co",
    moves: "--directory --project",
    installs: "sync add pip run tool venv python",
    commands: {},
  },
  pip: {
    names: "pip pip3 pip3.*",
    options: "--python= --log= --proxy= --retries= --timeout= --trusted-host= --cert= --cache-dir= -q|--quiet",
    abbreviates: true,
    idle: "-h -V --dry-run",
    installs: "install",
    commands: {
      install: `-r|--requirement= -c|--constraint= -e|--editable= -t|--target= -i|--index-url= --extra-index-url= -f|--find-links=
        --prefix= --root= -U|--upgrade --pre`,
      uninstall: "-r|--requirement= -y|--yes",
    },
  },
  pytest: {
    names: "pytest py.test pytest-3",
    options: `-k= -m= -c|--config-file= -p= -o|--override-ini= -W|--pythonwarnings= -r= -n|--numprocesses= --rootdir= --ignore=
      --deselect= --maxfail= --tb= --junitxml|--junit-xml= --basetemp= -x|--exitfirst --lf|--last-failed --co|--collect-only|--collectonly`,
    idle: "-h -V --collect-only --fixtures --fixtures-per-test --markers --setup-plan --setup-only --cache-show",
  },
  make: {
    names: "make gmake",
    options: `-C|--directory= -f|--file|--makefile= -I|--include-dir= -o|--old-file= -W|--what-if= -E|--eval= -j|--jobs?
      -l|--load-average? -O|--output-sync? -n|--dry-run|--just-print|--recon -t|--touch -q|--question -i|--ignore-errors`,
    abbreviates: true,
    idle: "-h -v --dry-run --touch --question --ignore-errors",
    moves: "--directory",
  },
  just: {
    names: "just",
    options: "-f|--justfile= -d|--working-directory= -s|--show= -n|--dry-run -l|--list",
    idle: "-h -V --dry-run --show --list",
    moves: "--justfile --working-directory",
  },
  docker: {
    names: "docker",
    options: "-H|--host= -c|--context= --config= -l|--log-level= --tlscacert= --tlscert= --tlskey=",
    strictOrder: true,
    commands: {
      build: "-t|--tag= -f|--file= --build-arg= --target= --platform= -o|--output=",
      compose: "-f|--file= -p|--project-name= --profile= --env-file= --project-directory= -v|--volumes",
      exec: "-e|--env= -u|--user= -w|--workdir=",
      rm: "-f|--force -v|--volumes",
      rmi: "-f|--force",
      run: `-e|--env= -v|--volume= -p|--publish= -u|--user= -w|--workdir= --name= --network|--net= --mount= --entrypoint= --pid=
        --cap-add= --env-file= --platform= -l|--label= -m|--memory= -h|--hostname=`,
    },
    synonyms: [
      "push, image push",
      "pull, image pull",
      "build, image build, buildx build",
      "rmi, image rm, image remove",
      "run, container run",
      "exec, container exec",
      "rm, container rm, container remove",
    ],
  },
  kubectl: {
    names: "kubectl",
    options: `-n|--namespace= --context= --cluster= --kubeconfig= --user= -s|--server= --token= --as= --as-group= --request-timeout=
      -v|--v= -o|--output= -l|--selector= -c|--container= -A|--all-namespaces`,
    idle: "-h --dry-run",
    commands: {
      apply: "-f|--filename= -k|--kustomize=",
      create: "-f|--filename= -k|--kustomize=",
      delete: "-f|--filename= -k|--kustomize= --grace-period=",
      logs: "-f|--follow --tail= --since=",
      patch: "-f|--filename= -p|--patch= --type=",
    },
  },
};

/** Other programs whose files count as installed. */
export const INSTALLERS = "venv virtualenv ensurepip npx uvx poetry pdm pipenv";

export const INTERPRETERS: Interpreter[] = [
  { names: "sh bash dash zsh ksh ash fish", options: "-o= -O= --rcfile= --init-file=", stops: "-c -s -n" },
  {
    names: "python python3 python3.*",
    aliases: true,
    options: "-W= -X= --check-hash-based-pycs=",
    stops: "-c",
    modules: true,
  },
  {
    names: "node nodejs",
    aliases: true,
    options: "-r|--require= --import= --loader|--experimental-loader= -C|--conditions= --env-file=",
    stops: "-e|--eval -p|--print -c|--check",
  },
  { names: "perl ruby php", options: "-I= -r= -M? -m?", stops: "-e -E -c" },
  {
    names: "busybox ld.so ld-linux*",
    options: "--library-path= --preload= --argv0= --audit=",
    stops: "--list --verify",
  },
];

export const wordsOf = (list = ""): string[] => list.match(/\S+/g) ?? [];
