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
