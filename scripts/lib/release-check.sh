#!/bin/bash
# Run in a guest by scripts/release: on each engine, the binary beside this script must pass `doctor`, refuse an
# untested commit and a protected write, and then accept the tested commit.
set -euo pipefail

# cp would fetch the shared file a page at a time.
dd if="${0%/*}/actplane" of="$TMPDIR/actplane" bs=4M status=none
chmod +x "$TMPDIR/actplane"
git config --global user.name Release
git config --global user.email release@example.com
"$TMPDIR/actplane" doctor | tee "$TMPDIR/doctor.txt"

for engine in seccomp bpf; do
  grep -qE "^ *$engine +works" "$TMPDIR/doctor.txt"
  cd "$(mktemp -d)"
  git init --quiet
  cat >AGENTS.ap <<'END'
block exec "git" "commit" unless after exec "grep" exits 0 since write "*.txt"
block write "*.lock" except ".git/**"
END
  "$TMPDIR/actplane" exec --engine "$engine" -- bash -c '
    echo text >a.txt && git add a.txt && ! git commit -qm early && ! touch a.lock &&
      grep -q text a.txt && git commit -qm tested'
  [[ $(git log --format=%s) == tested && ! -e a.lock ]]
  echo "$engine enforces on $(uname -mr)"
done
