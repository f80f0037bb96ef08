# shellcheck shell=bash
# The functions that a script given to Project.steps can call. Each ends the script if its expectation is not met, and
# so does any other command that fails.

set -e
trap 'echo "step failed: $BASH_COMMAND" >&2' ERR
# The test runner's end of stdout, which stays within reach of a step whose own output is redirected.
exec {runner}>&1

give_up() {
  echo "$*" >&2
  exit 1
}

# Runs shell text in a subshell, so that the labels it gains stay there, and leaves its exit status in $status.
attempt() {
  set +e
  trap - ERR
  (
    set -e
    eval "$1"
  )
  status=$?
  trap 'echo "step failed: $BASH_COMMAND" >&2' ERR
  set -e
}

# exits STATUS TEXT  The shell text must end with this exit status.
exits() {
  attempt "$2"
  ((status == $1)) || give_up "expected to exit with $1, but exited with $status: $2"
}

# allowed TEXT  The shell text must succeed.
allowed() {
  attempt "$1"
  ((status == 0)) || give_up "expected to be allowed, but exited with $status: $1"
}

# attempt_and_expect KIND TEXT RULE
# Attempts TEXT, and tells the test runner between which two pids its processes lie. Once the run has ended, the
# runner looks in the log for a denial to one of them. Reading the log from here would be an operation of the run.
# shellcheck disable=SC2116 # Each echo runs in a new process.
attempt_and_expect() {
  local before after
  before=$(echo $BASHPID)
  attempt "$2"
  after=$(echo $BASHPID)
  echo "@expect $1 $before $after $3 ${2//$'\n'/ }" >&"$runner"
}

# denied TEXT [RULE]  TEXT must fail, and actplane must have denied one of its operations, by RULE if that is given.
denied() {
  attempt_and_expect denied "$1" "${2-}"
  ((status != 0)) || give_up "expected to be denied, but succeeded: $1"
}

# killed TEXT [RULE]  TEXT must die of SIGKILL, and a rule must be the cause.
killed() {
  attempt_and_expect killed "$1" "${2-}"
  ((status == 137)) || give_up "expected to be killed, but exited with $status: $1"
}

# fails_with MESSAGE TEXT  TEXT must fail and print MESSAGE. It is for a failure that leaves no denial in the log,
# such as a request that actplane turns down.
fails_with() {
  local printed
  printed=$(
    attempt "$2" 2>&1
    ((status != 0))
  ) || give_up "expected to fail, but succeeded: $2"
  echo "$printed" >&2
  [[ $printed == *"$1"* ]] || give_up "expected to fail with \"$1\": $2"
}

# Runs Python statements, with the usual modules imported.
py() {
  /usr/bin/python3 -IS -c "import ctypes, errno, mmap, os, socket, sys"$'\n'"$1"
}

# The Python statements must raise EPERM.
eperm() {
  STATEMENTS=$1 py "
try:
    exec(os.environ['STATEMENTS'])
except OSError as error:
    sys.exit(0 if error.errno == errno.EPERM else f'raised {error!r}')
sys.exit('raised nothing')" || give_up "expected EPERM: $1"
}

# Has the test runner execute shell text outside the run, and waits for it to succeed.
outside() {
  local reply
  printf '%s' "$1" >"$TOP/outside.request"
  read -r reply <"$TOP/outside.reply"
  [[ $reply == ok ]] || give_up "failed outside the run: $1"
}

commit() {
  git commit --quiet --allow-empty --message step "$@"
}
