# shellcheck shell=bash
# Installs Debian packages.

# The packages of one section of tools/packages.txt. Those of "build" are in debian/control.
packages_for() {
  if [[ $1 == build ]]; then
    sed -n '/^Build-Depends:/,/^[A-Z]/s/^ \([a-z0-9+.-]*\),$/\1/p' debian/control
  else
    sed -n "/^\[$1\]/,/^\[/{/^[a-z0-9]/p}" tools/packages.txt
  fi
}

# Empty if the package is not installed.
installed_version() {
  dpkg-query --show --showformat='${db:Status-Status} ${Version}\n' "$1" 2>/dev/null |
    sed -n '/^installed /{s///p;q}' || true
}

update_package_lists() {
  [[ -z ${lists_are_fresh-} ]] || return 0
  # One unreachable repository need not matter; if it does, the next step says so.
  quietly as_root apt-get update || true
  lists_are_fresh=1
}

# Installs those of the packages named that are missing.
install_packages() {
  local package missing=()
  for package; do
    [[ -n $(installed_version "$package") ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  say "installing ${missing[*]}"
  update_package_lists
  quietly as_root "$CHECKOUT/tools/dev/lib/install_without_services.sh" "${missing[@]}" ||
    die "apt-get could not install them"
}

install_packages_for() {
  local section packages=()
  for section; do
    mapfile -t -O "${#packages[@]}" packages < <(packages_for "$section")
  done
  install_packages "${packages[@]}"
}

# Moves the calling subshell to a new folder beside $1, which goes when the subshell ends. What is
# made there can be renamed to $1, so that the cache never holds half a tree.
work_beside() {
  mkdir -p "$(dirname "$1")"
  work=$(mktemp -d "$1.XXXXXX") || exit
  trap 'rm -rf "$work"' EXIT
  cd "$work" || exit
}

# download_source BINARY SOURCE VERSION. Unpacks a source package, of a full or an upstream version,
# as ./source, and leaves apt's files beside it. The list of deb-src repositories is private, and
# names those from which the machine takes the binary package.
download_source() {
  local binary=$1 source=$2 version=$3 offered apt=(
    -o "Dir::Etc::SourceList=$PWD/sources.list" -o Dir::Etc::SourceParts=-
    -o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD/cache"
  )
  mkdir -p lists/partial cache
  apt-cache madison "$binary" |
    awk '$NF == "Packages" { sub("/", " ", $6); print "deb-src", $5, $6 }' | sort -u >sources.list
  apt-get "${apt[@]}" update || return
  offered=$(apt-cache "${apt[@]}" madison "$source" |
    awk -v prefix="$version-" '$NF == "Sources" && index($3, prefix) == 1 && !found++ { print $3 }')
  apt-get "${apt[@]}" source --only-source --download-only "$source=${offered:-$version}" &&
    dpkg-source --extract ./*.dsc source
}
