# shellcheck shell=bash
# The places where scripts/test runs tests, and which tests run in each.

# A whole run starts them in this order. The short ones come last, and fill the core that is free first.
# shellcheck disable=SC2034 # scripts/test reads it.
PLACES=(host 6.1 newest ptrace-scope no-bpf-lsm 6.12 6.18)

engine_of() {
  case $1 in
    host | ptrace-scope) echo seccomp ;;
    *) echo bpf ;;
  esac
}

# in_guest PLACE ARGUMENT...  Calls scripts/guest with the options that make that place.
in_guest() {
  local options
  case $1 in
    # Only under full preemption can one BPF program interrupt another, which shows any state that the two share.
    6.1) options=(--kernel 6.1 --preempt) ;;
    no-bpf-lsm) options=(--kernel 6.12 --no-bpf-lsm) ;;
    ptrace-scope) options=(--kernel 6.12 --no-bpf-lsm --ptrace-scope 1) ;;
    *) options=(--kernel "$1") ;;
  esac
  scripts/guest "${options[@]}" "${@:2}"
}

# tests_that_can_run PLACE  Prints the test files that can run there.
tests_that_can_run() {
  find ./test -name node_modules -prune -o -name '*.test.ts' -print | sort | case $1 in
    quick)
      # Of the unit tests, those that start no other program.
      grep -E '^./test/(bpf|check|compile|feedback|init|model|policy|project|structure)/' |
        xargs grep -LE 'mustRun|createProject|spawn|\$`'
      ;;
    host) grep -v '^./test/guest/' ;;
    no-bpf-lsm) grep '^./test/guest/no-bpf-lsm' ;;
    ptrace-scope) grep -E '^./test/(e2e|seccomp)/' ;;
    *) grep -E '^./test/(e2e/|guest/|agents/codex)' | grep -v '/no-bpf-lsm' ;;
  esac
}

# share_of_whole_run PLACE  Narrows the test files on its input to those that a whole run gives to that place.
# Emulation is slow, so the tests that depend least on a kernel's version run on one kernel only.
share_of_whole_run() {
  case $1 in
    # codex.test.ts is a short session for the guests. On the host, full-codex.test.ts covers the same and more.
    host) grep -v '/agents/codex.test' ;;
    6.1) grep -vE '/(codex|domains|launcher|names|room|setup|terminal).test' ;;
    newest) grep -vE '/(agent-arrival|differential|fallback|folder-policies|labels|load|memory|night|sharing).test' ;;
    6.12 | 6.18) grep '/programs-load.test' ;;
    ptrace-scope) grep -E '/(ancestry|doctor|side-doors|signals).test' ;;
    no-bpf-lsm) cat ;;
  esac
}
