# shellcheck shell=bash
# The vocabulary of Project.steps. Any other command that fails ends the steps too.

set -e
trap 'echo "step failed: $BASH_COMMAND" >&2' ERR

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

allowed() {
  attempt "$1"
  ((status == 0)) || give_up "expected to be allowed, but exited with $status: $1"
}

denied() {
  attempt "$1"
  ((status != 0)) || give_up "expected to be denied, but succeeded: $1"
  ((status != 127)) || give_up "expected to be denied, but the command does not exist: $1"
}

killed() {
  attempt "$1"
  ((status == 137)) || give_up "expected to be killed, but exited with $status: $1"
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
