#!/bin/sh
# Installs actplane: from a release if it has the address of one, otherwise by building the checkout it is in.
#
#   sh install.sh [--uninstall]
#
#   ACTPLANE_RELEASE_URL  the folder that holds the release files; {version} in it stands for the version
#   ACTPLANE_VERSION      the version to install (default: that of the release)
#   ACTPLANE_PREFIX       where bin/actplane goes (default: ~/.local, or /usr/local for root)
#
# Nothing runs before the last line, so a download that is cut short does nothing.

fail() {
  printf 'install.sh: %s\n' "$*" >&2
  exit 1
}

has() {
  command -v "$1" >/dev/null
}

architecture() {
  case $(uname -sm) in
    "Linux x86_64") echo x64 ;;
    "Linux aarch64") echo arm64 ;;
    *) fail "actplane needs Linux on x86-64 or arm64, and this is $(uname -sm)" ;;
  esac
}

# download URL FILE
download() {
  if has curl; then
    curl --fail --silent --show-error --location --globoff --proto-redir =https --output "$2" -- "$1"
  elif has wget; then
    wget -q -O "$2" -- "$1"
  else
    fail "downloading needs curl or wget"
  fi || fail "could not download $1"
}

fetch_release() {
  arch=$(architecture)
  case $url in
    *"{version}"*)
      version=${version:-$stamped_version}
      [ -n "$version" ] || fail "$url needs ACTPLANE_VERSION"
      url=${url%%"{version}"*}$version${url#*"{version}"}
      ;;
  esac
  download "${url%/}/SHA256SUMS" "$staging/SHA256SUMS"

  file=
  while read -r sum name; do
    case $name in
      "actplane-$version-linux-$arch.gz") ;;
      actplane-*-linux-"$arch".gz) [ -z "$version" ] || continue ;;
      *) continue ;;
    esac
    [ -z "$file" ] || fail "$url holds several versions: choose one with ACTPLANE_VERSION"
    file=$name expected=$sum
  done <"$staging/SHA256SUMS"
  [ -n "$file" ] || fail "$url has no actplane${version:+ $version} for linux-$arch"

  echo "Downloading $file"
  download "${url%/}/$file" "$staging/actplane.gz"
  actual=$(sha256sum <"$staging/actplane.gz")
  [ "${actual%% *}" = "$expected" ] || fail "$file does not match its SHA-256 checksum, so nothing was installed"
  gzip -d "$staging/actplane.gz"
}

build_checkout() {
  # When the script is piped, $0 is the shell.
  case $0 in
    */install.sh) checkout=${0%/*} ;;
    *) checkout=. ;;
  esac
  grep -qs '"name": "actplane"' "$checkout/package.json" ||
    fail "there is no release to download: set ACTPLANE_RELEASE_URL, or run this from a checkout of actplane"
  [ -z "$version" ] || grep -qF "\"version\": \"$version\"" "$checkout/package.json" ||
    fail "this checkout is not version $version"
  echo "Building actplane from source"
  "$checkout/scripts/build" </dev/null || fail "the build failed, so nothing was installed"
  cp "$checkout/dist/actplane" "$staging/actplane"
}

install_binary() {
  [ ! -d "$target" ] || fail "$target is a folder"
  # Staging beside the target makes the last step one rename, which a running actplane survives.
  { mkdir -p "$bin" && staging=$(mktemp -d "$bin/.actplane.XXXXXX"); } ||
    fail "cannot write to $bin: set ACTPLANE_PREFIX to a folder of yours, or run as root"
  trap 'rm -rf "$staging"' EXIT
  trap 'exit 1' HUP INT TERM

  if [ -n "$url" ]; then fetch_release; else build_checkout; fi
  chmod 755 "$staging/actplane"
  installed=$("$staging/actplane" --version </dev/null) ||
    fail "the binary does not run here (it needs glibc), so nothing was installed"
  mv -f "$staging/actplane" "$target"

  printf 'Installed %s as %s\n' "$installed" "$target"
  case :$PATH: in
    *:"$bin":*) ;;
    *) printf 'Add %s to your PATH to run it by name.\n' "$bin" ;;
  esac
  echo
  # An image is often built where nothing can be enforced, and run elsewhere: the installation stands either way.
  "$target" doctor </dev/null || echo "actplane is installed, but cannot enforce here until the above is mended." >&2
}

uninstall_binary() {
  [ -e "$target" ] || fail "there is no $target: set ACTPLANE_PREFIX as it was when installing"
  rm -f "$target"
  printf 'Removed %s. Policies and logs are untouched.\n' "$target"
  helper=/usr/local/libexec/actplane/helper
  [ ! -e "$helper" ] || echo "The root helper is still installed. To remove it too: sudo $helper setup --undo"
}

main() {
  set -eu
  # scripts/release fills in these two.
  stamped_url=''
  stamped_version=''

  url=${ACTPLANE_RELEASE_URL:-$stamped_url}
  version=${ACTPLANE_VERSION:-}
  version=${version#v}
  prefix=${ACTPLANE_PREFIX:-}
  [ -n "$prefix" ] || [ "$(id -u)" != 0 ] || prefix=/usr/local
  # A tilde arrives as it is from quotes, a Dockerfile or a workflow.
  case $prefix in
    "") prefix=${HOME:?is not set, so set ACTPLANE_PREFIX}/.local ;;
    \~ | \~/*) prefix=$HOME${prefix#?} ;;
    [!/]*) prefix=$PWD/$prefix ;;
  esac
  bin=${prefix%/}/bin
  target=$bin/actplane

  case $* in
    "") install_binary ;;
    --uninstall) uninstall_binary ;;
    -h | --help) echo "Usage: [ACTPLANE_PREFIX=FOLDER] [ACTPLANE_RELEASE_URL=URL] [ACTPLANE_VERSION=N] install.sh [--uninstall]" ;;
    *) fail "unknown argument '$*': the only option is --uninstall" ;;
  esac
}

{ main "$@"; }
