# shellcheck shell=bash
# What the Debian and the RPM builds share.

source "$(dirname "${BASH_SOURCE[0]}")/build.sh"

# Sets OUTDIR from the arguments $2..., installs the packages of group $1, and leaves a copy of the
# project in SOURCE, alone in the temporary folder WORK. With --quick, it builds as for the tests
# and sets BUILT to the folder of the outputs.
# shellcheck disable=SC2034  # For the scripts that source this one.
prepare_packaging() {
  local quick=
  if [[ ${2-} == --quick ]]; then quick=1 && set -- "$1" "${@:3}"; fi
  [[ $# == 2 && -n $2 ]] || die "name one folder for the packages: see ./dev --help"
  OUTDIR=$(caller_path "$2")
  mkdir -p "$OUTDIR"
  find_slurm_source
  export WIREUP_SLURM_SOURCE=$SLURM_SOURCE
  install_packages_for build "$1"
  BUILT=
  if [[ -n $quick ]]; then
    set_up build
    build //tools/package:install
    BUILT=$BIN
  fi

  WORK=$(mktemp -d)
  trap 'chmod -R u+w "$WORK" && rm -rf "$WORK"' EXIT
  SOURCE=$WORK/wireup-$(wireup_version)
  mkdir "$SOURCE"
  umask 022
  copy_project_to "$SOURCE"
}

# Runs a command with no network, and with none of the caller's settings. NAME=VALUE may precede it.
offline() {
  local user=()
  ((EUID == 0)) || user=(--map-current-user)
  unshare "${user[@]}" --net env --ignore-environment PATH=/usr/bin:/bin LC_ALL=C.UTF-8 TZ=UTC \
    "HOME=$WORK" "USER=$(id -un)" "WIREUP_SLURM_SOURCE=$WIREUP_SLURM_SOURCE" \
    "WIREUP_BAZEL_FLAGS=${WIREUP_BAZEL_FLAGS-}" "$@"
}
