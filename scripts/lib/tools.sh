# shellcheck shell=bash
# Sourced by every script: finds the checkout and installs the tools that are missing.

set -euo pipefail

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/actplane-build

die() {
  echo "${0##*/}: $*" >&2
  exit 1
}

# Prints the comment at the top of the running script.
usage() {
  sed -n '2,/^[^#]/s/^# \?//p' "$0" >&2
  exit 2
}

# This machine's architecture, as Bun and the release files name it.
host_arch() {
  case $(uname -sm) in
    "Linux x86_64") echo x64 ;;
    "Linux aarch64") echo arm64 ;;
    *) die "actplane needs Linux on x86-64 or arm64, not $(uname -sm)" ;;
  esac
}

# need PACKAGE:PROOF...  Installs each Debian package whose proof, a command or an absolute path, is absent.
need() {
  local entry missing=() sudo=()
  for entry; do
    [[ -e ${entry#*:} && ${entry#*:} == /* ]] || command -v "${entry#*:}" >/dev/null || missing+=("${entry%%:*}")
  done
  ((${#missing[@]})) || return 0
  command -v apt-get >/dev/null || die "install the equivalent of these Debian packages first: ${missing[*]}"
  ((EUID == 0)) || sudo=(sudo)
  echo "Installing ${missing[*]}" >&2
  local apt=("${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 -o DPkg::Use-Pty=0)
  mkdir -p "$CACHE"
  (
    # Scripts run side by side, and an update does not wait for apt's own lock.
    flock 9
    # An unreachable third-party source fails the update, yet the install may need nothing from it.
    "${apt[@]}" update >&2 </dev/null || true
    "${apt[@]}" install --no-install-recommends "${missing[@]}" >/dev/null </dev/null
  ) 9>"$CACHE/apt.lock"
}

bun_version() {
  sed -n 's/.*"packageManager": "bun@\(.*\)".*/\1/p' "$ROOT/package.json"
}

# fetch_bun ARCH  Prints the folder that holds the pinned Bun for ARCH, taking it from npm the first time.
fetch_bun() {
  local version folder staging
  version=$(bun_version)
  folder=$CACHE/bun-$version-$1
  if [[ ! -d $folder ]]; then
    need npm:npm || exit
    mkdir -p "$CACHE"
    staging=$(mktemp -d "$CACHE/staging.XXXXXX")
    (cd "$staging" && npm pack --silent "@oven/bun-linux-${1/arm64/aarch64}@$version" >/dev/null && tar -xzf ./*.tgz) ||
      die "could not fetch Bun $version from npm"
    mv -T "$staging/package/bin" "$folder"
    rm -r "$staging"
  fi
  echo "$folder"
}

# Puts the pinned Bun on PATH and installs the locked dependencies.
need_bun() {
  if [[ $(bun --version 2>/dev/null) != "$(bun_version)" ]]; then
    PATH=$(fetch_bun "$(host_arch)"):$PATH
  fi
  bun install --cwd "$ROOT" --frozen-lockfile --silent
}
