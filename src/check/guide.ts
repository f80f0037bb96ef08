/** The language on one page, for `actplane help language` and for an agent that is asked to write a policy. */
export const LANGUAGE_GUIDE = `# The actplane policy language

A policy (AGENTS.ap) says what a command and every process it starts may not do. Rules only restrict,
their order never matters, and # starts a comment. After each edit, run: actplane check --explain

    use "no-force-push"                       # a ready-made pack; list them with: actplane packs
    let code = "*.go" "go.mod"                # $code stands for these strings

    rule tests-before-commit:
      block commit if changes $code unless passed "go" "test" "./..." on $code
      because "Run go test ./... after your last edit, then commit."

    rule generated:
      block write "gen/**" unless lineage-includes exec "protoc"
      because "Edit the .proto file and run protoc."

    source SECRET = file ".env"               # whoever reads it gets the label, and passes it on
    rule secrets-stay-local:
      block connect "*" if SECRET and not HARNESS unless target "localhost"
      because "This process has seen .env, so it must work offline."

    test "an edit makes the pass stale":
      exec "go" "test" "./..." exits 0
      write "main.go"
      commit => block

## Clauses:  EFFECT EVENT [if CONDITION] [unless CONDITION]
A rule is "rule NAME:", its indented clauses, then one because "TEXT" that says what to do instead.
  notify   the operation goes ahead, and the reason is shown
  block    it fails with EPERM;  kill  also ends the process and its descendants
  exec "PROGRAM" "ARG"... [without "ARG"...] [with "NAME=GLOB"...] [in "FOLDER"...]
  read | write | open | create | unlink  "FILE"... [except "FILE"...]    write is any change; open is both
  connect | recv  "ENDPOINT"... [except "ENDPOINT"...]
  tool "NAME"... [except "NAME"...] [with "ARG=GLOB"...]   a call such as mcp__SERVER__TOOL; rests on the agent's hooks
  signal "NAME"... [except "NAME"...]    a signal to a process outside the run
  commit   a branch or HEAD gets a commit that the run made, by any command; a clean rebase or merge changes nothing
  push     a ref on one of the project's remotes would move. Prefer these two to exec "git" ...
  finish   the agent ends its turn; block sends it back to work

## Conditions: join with and, or, not; mixing and with or needs parentheses
  after EVENT [exits N] [or EVENT...] [since EVENT [or EVENT...]]   it happened, and nothing in since came later
    EVENT by exec "PROGRAM"... | EVENT by HARNESS    counts only what that command, or the agent itself, does
  lineage-includes exec "PROGRAM"...    the process or an ancestor ran this
  target [not] "PATTERN"...             the file, endpoint or program being judged
  args "ARG"... | with "NAME=GLOB"... | in "FOLDER"...    of the command being judged
  loses-work | sets-program             only in if, joined by and: a git command or an unlink would lose work;
                                        a write would make git's or an agent's settings name a program
  approved                              a person ran: actplane approve RULE
  LABEL                                 AGENT is on every process, HARNESS only on the agent's own

## Conditions on commit and push; the first three also on finish, for what the run has changed
  changes "FILE"... [except "FILE"...]
  adds /REGEX/ [to "FILE"... [except "FILE"...]]     a new line matches; RE2 syntax, flags i m s
  adds secret [to "FILE"...]            a new line holds a value from .env, a private key or a known token
  passed "PROGRAM" "ARG"... [in "FOLDER"] [on "FILE"...]   this whole command exited 0 on the content being committed
  message /REGEX/ | branch "NAME"... | rewrites "NAME"...  rewrites: a push may drop commits from that branch

## Patterns: * and ? stay within a name, ** spans folders, [a-z] and {a,b} work, \\ escapes
  "*.go" ".env" "dist/"  at any depth in the project    "src/**" "./notes.md"  from the project root
  "/etc/**" "~/.ssh/**"  absolute, or from home         "**/id_rsa"  anywhere on the machine
A folder's contents need "dir/" or "dir/**". Give each word of a command its own string, all on one line:
"git" "push", never "git push". Words match in order, flags ("--force", "-f") anywhere. For git, npm,
cargo and other common tools the first word is the subcommand. Use one clause for each alternative, or braces.
Endpoints: "*" "localhost" "example.com:443" "*.example.com" "10.0.0.0/8" "*:22" "unix:/path"

## Other declarations
  use "PACK" name = "VALUE"...          sets a pack's parameters; use "./more.ap" takes in a file
  source LABEL = file "FILE"... | endpoint "ENDPOINT"... | exec "PROGRAM"...
  declassify LABEL by exec "PROGRAM"    it and its descendants are free of the label
  endorse LABEL by exec "PROGRAM"       it and its descendants have the label
  fresh LABEL under exec "PROGRAM"      programs that it starts begin without the label
  trust exec "tools/**"                 these count for after and lineage even if the run wrote them
  trust endpoint "unix:/var/run/docker.sock"    lifts the built-in rule against such services

## Tests
Steps are events with literal names, write "FILE" adds "LINE", commit ["MESSAGE"] [on "BRANCH"],
push [rewrites] ["BRANCH"], finish, or approve RULE. Any step may end in => allow, notify, block
or kill, and the last must. They start in the agent's own process; an exec without exits is a child that
runs the steps after it.

A policy sees commands, paths, endpoints and changed lines. It cannot see design, meaning, or what
happens inside a remote service: leave such rules in prose.
`;
