# shellcheck shell=bash
# Unpacks Debian 12 packages of any architecture into the cache, without installing them. Source tools.sh first.

DEBIAN_KEYRING=/usr/share/keyrings/debian-archive-keyring.gpg

# This machine's own Debian 12 sources, if it has them. Without any, mmdebstrap picks Debian's mirrors.
debian_sources() {
  # shellcheck disable=SC2016 # apt expands these.
  apt-get indextargets --format 'deb $(REPO_URI) $(RELEASE) main' 'Origin: Debian' | grep -E ' bookworm(-security)? ' |
    sort -u || true
}

# unpack_debian NAME ARCH PACKAGE...  Prints the folder that holds the packages and their dependencies.
unpack_debian() {
  local arch=${2/x64/amd64} folder sources
  folder=$CACHE/$1-$2-$(cksum <<<"$*" | cut -d' ' -f1)
  shift 2
  mkdir -p "$CACHE"
  (
    flock 9
    [[ ! -d $folder ]] || exit 0
    need mmdebstrap:mmdebstrap "debian-archive-keyring:$DEBIAN_KEYRING" || exit
    echo "Fetching Debian's $* for $arch" >&2
    mapfile -t sources < <(debian_sources)
    rm -rf "$folder.partial"
    # The extract variant runs no package script, so nothing outside the folder can change.
    mmdebstrap --quiet --mode=chrootless --variant=extract --skip=check/chrootless,check/qemu,setup/mknod \
      --keyring="$DEBIAN_KEYRING" --architectures="$arch" --include="$*" \
      bookworm "$folder.partial" "${sources[@]}" >&2 </dev/null && mv -T "$folder.partial" "$folder"
  ) 9>"$folder.lock" || die "could not fetch $*"
  echo "$folder"
}
