#!/usr/bin/env bash
# The session that scripts/demo shows: demo-session.sh BINARY
set -euo pipefail

top=$(mktemp -d)
trap 'rm -rf "$top"' EXIT
mkdir "$top/greeter"
cd "$top/greeter"

# The demo neither reads the user's git settings and policy nor leaves a log among theirs.
export HOME=$top PATH=${1%/*}:$PATH
unset XDG_CONFIG_HOME XDG_STATE_HOME
git config --global user.name Demo
git config --global user.email demo@example.com

echo 'echo hello' >greet.sh
printf 'test:\n\t@sh greet.sh | grep -q hello && echo "1 test passed"\n' >Makefile
cat >AGENTS.ap <<'END'
rule tests-before-commit:
  block commit if changes "*.sh" unless passed "make" "test" on "*.sh"
  because "Run `make test` after your last edit, then commit."
END
git init --quiet --initial-branch=main
git add --all
git commit --quiet --message "Add a greeter"

show() {
  printf '\n%s %s\n' "$prompt" "$1"
  bash -c "$1" 2>&1
}

# Stands in for a coding agent, and fails unless each step ends as the policy says.
agent() {
  local prompt='agent$'
  show "sed -i 's/hello/hello, world/' greet.sh" &&
    ! show "git commit -am 'Greet the world'" &&
    show "make test" &&
    show "git commit -am 'Greet the world'"
}
export -f show agent

prompt='$'
show "cat AGENTS.ap"
show "actplane exec -- bash -c agent"
show "git --no-pager log --format=%s"
