#!/bin/bash
# Installs packages, as root, so that none of their services starts, now or at the next boot.

set -euo pipefail

added=()
trap 'rm -f "${added[@]}"' EXIT

# Writes a file for as long as this script runs, unless the machine has its own.
add_file() {
  [[ ! -e $1 ]] || return 0
  added+=("$1")
  echo "$3" | install -D --mode="$2" /dev/stdin "$1"
}

add_file /usr/sbin/policy-rc.d 755 $'#!/bin/sh\nexit 101'
add_file /run/systemd/system-preset/00-wireup-dev.preset 644 'disable *'
SYSTEMD_OFFLINE=1 DEBIAN_FRONTEND=noninteractive \
  apt-get install --yes --quiet --no-install-recommends --no-remove "$@" </dev/null
