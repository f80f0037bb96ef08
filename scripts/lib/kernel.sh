# shellcheck shell=bash
# Finds Debian's kernels and unpacks them into the cache, without installing them. Source tools.sh and debian.sh first.

# The suite that carries the kernels newer than Debian 12's.
BACKPORTS=trixie-backports

# kernel_apt ARCH TOOL ARGUMENT...  Runs apt-get or apt-cache on package lists of our own, not this machine's.
kernel_apt() {
  local state=$CACHE/kernels-$1/apt arch=${1/x64/amd64} tool=$2
  shift 2
  "$tool" -o "Dir::Etc::SourceList=$state/sources.list" -o Dir::Etc::SourceParts=/dev/null \
    -o "Dir::State::Lists=$state/lists" -o Dir::State::Status=/dev/null -o "Dir::Cache=$state" \
    -o "APT::Architecture=$arch" -o "APT::Architectures=$arch" -o Acquire::Languages=none \
    -o "APT::Sandbox::User=$(id -un)" "$@"
}

# update_kernel_lists ARCH SOURCES  Fetches the package lists, unless they are less than a day old.
# SOURCES is a sources.list for Debian 12. The backports come from the same mirror.
update_kernel_lists() {
  local state=$CACHE/kernels-$1/apt
  [[ -z $(find "$state/updated" -mtime -1 2>/dev/null) ]] || return 0
  mkdir -p "$state/lists/partial"
  awk -v signed="deb [signed-by=$DEBIAN_KEYRING]" -v backports=$BACKPORTS '
    $1 == "deb" { mirror = $(NF - 2); suite = $(NF - 1); print signed, mirror, suite, "main" }
    $1 == "deb" && suite == "bookworm" { print signed, mirror, backports, "main" }' "$2" >"$state/sources.list"
  rm -f "$state"/*.package
  # Without a network, the old lists still name kernels that are in the cache.
  if kernel_apt "$1" apt-get update -qq --error-on=any >&2; then touch "$state/updated"; fi
}

# kernel_package ARCH SERIES  Prints the package of the series' latest release. The series "newest" takes in all.
kernel_package() {
  local remembered=$CACHE/kernels-$1/apt/$2.package prefix=linux-image-$2.
  [[ $2 != newest ]] || prefix=linux-image-
  # Only the plain flavour matches: linux-image-6.1.0-40-amd64 or linux-image-6.18.5+deb13-amd64.
  [[ -s $remembered ]] || kernel_apt "$1" apt-cache pkgnames "$prefix" |
    grep -E "^linux-image-[0-9.]+(-[0-9]+|\+deb[0-9]+(\.[0-9]+)?)-${1/x64/amd64}$" |
    sort --version-sort | tail -n 1 >"$remembered"
  grep . "$remembered"
}

# extract_kernel ARCH PACKAGE FOLDER  Makes FOLDER, with `vmlinuz` and `lib/modules`.
extract_kernel() (
  local release=${2#linux-image-} parts archive
  rm -rf "$3.partial"
  mkdir -p "$3.partial/files" "$3.partial/lib/modules" && cd "$3.partial" || exit
  # Later kernels come in several packages.
  mapfile -t parts < <(kernel_apt "$1" apt-cache depends "$2" |
    grep -oP 'Depends: \Klinux-(base|binary|modules)-\d.*')
  kernel_apt "$1" apt-get download -qq "$2" "${parts[@]}" || exit
  for archive in ./*.deb; do dpkg-deb --extract "$archive" files || exit; done
  mv "$(find files -type f -name 'vmlinuz*' -print -quit)" vmlinuz || exit
  mv "$(find files -type d -path "*/lib/modules/$release" -print -quit)" lib/modules || exit
  # depmod decompresses every module, and most are for hardware that a guest lacks.
  (cd "lib/modules/$release/kernel" && rm -rf sound && find drivers -type f \
    -regextype posix-extended ! -regex 'drivers/(virtio|block|net|vhost)/[^/]*' -delete) || exit
  rm -rf files ./*.deb
  /sbin/depmod --basedir . "$release" 2>/dev/null && mv -T "$3.partial" "$3"
)

# unpack_kernel ARCH SERIES SOURCES  Prints the folder that holds the series' latest release.
unpack_kernel() (
  local kernels=$CACHE/kernels-$1 package
  mkdir -p "$kernels"
  exec 9>"$kernels/lists.lock" && flock 9
  update_kernel_lists "$1" "$3"
  package=$(kernel_package "$1" "$2") || die "Debian 12 and $BACKPORTS have no Linux $2 for $1"
  exec 9>"$kernels/$package.lock" && flock 9
  if [[ ! -d $kernels/$package ]]; then
    echo "Fetching Debian's $package" >&2
    extract_kernel "$1" "$package" "$kernels/$package" >&2 || die "could not fetch $package"
  fi
  echo "$kernels/$package"
)
