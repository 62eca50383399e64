# shellcheck shell=bash
# Prepares the machine for Bazel, and finds what Bazel has built.

source "$(dirname "${BASH_SOURCE[0]}")/common.sh"
source "$CHECKOUT/tools/dev/lib/apt.sh"
source "$CHECKOUT/tools/dev/lib/embedded_sources.sh"
source "$CHECKOUT/tools/dev/lib/slurm_source.sh"

readonly GENERATED='# Written by ./dev. Remove this line to keep your own changes.'

owns_local_bazelrc() { [[ ! -s local.bazelrc || $(head -n 1 local.bazelrc) == "$GENERATED" ]]; }

# Bazel does not see the system's compiler or headers change. This digest, which is part of every
# action, does.
system_digest() {
  local package
  for package in $(packages_for build) gcc libc6-dev; do
    installed_version "$package"
  done | sha256sum | cut -c 1-16
}

write_local_bazelrc() {
  cat >local.bazelrc <<END
$GENERATED
common "--repo_env=WIREUP_SLURM_SOURCE=$SLURM_SOURCE"
common "--repo_env=WIREUP_ABSEIL_SOURCE=$ABSEIL_SOURCE"
common "--repo_env=WIREUP_PROTOBUF_SOURCE=$PROTOBUF_SOURCE"
build "--disk_cache=$CACHE/bazel"
build --action_env=WIREUP_SYSTEM=$(system_digest) ${WIREUP_BAZEL_FLAGS-}
test "--test_env=WIREUP_SLURM_PREFIX=$SLURM_PREFIX"
END
  # Bazel 7 would download its modules, and Bazel 4 rejects the flag that stops it.
  if [[ $(bazel help build 2>/dev/null) == *enable_bzlmod* ]]; then
    echo "common --noenable_bzlmod" >>local.bazelrc
  fi
}

# Slurm's daemons refuse the plugins of any other version.
require_matching_daemons() {
  local daemons
  if [[ -n $SLURM_PREFIX ]]; then
    daemons=$(installed_slurm_version "$SLURM_PREFIX")
  else
    daemons=$(debian_slurm_version)
  fi
  [[ $daemons == "$SLURM_VERSION" ]] ||
    die "the test cluster would run Slurm $daemons, which cannot load plugins for $SLURM_VERSION:" \
      "WIREUP_SLURM_SOURCE and WIREUP_SLURM_PREFIX must name the source and installation of one Slurm"
}

# Makes `bazel build` work. The arguments name the groups of packages that are needed.
set_up() {
  local kept
  if ! owns_local_bazelrc; then
    kept=$(sed -n 's/^[a-z].*WIREUP_SLURM_SOURCE=\([^"]*\)"*$/\1/p' local.bazelrc)
    [[ -n $kept && $kept == "${WIREUP_SLURM_SOURCE:-$kept}" ]] ||
      die "local.bazelrc is yours, and names another Slurm source or none: edit or remove it"
    export WIREUP_SLURM_SOURCE=$kept
  fi
  SLURM_PREFIX=${WIREUP_SLURM_PREFIX:+$(caller_path "$WIREUP_SLURM_PREFIX")}
  find_slurm_source
  [[ " $* " != *" test "* ]] || require_matching_daemons
  install_packages_for "$@"
  if owns_local_bazelrc; then find_embedded_sources && write_local_bazelrc; fi
}

# The same for targets that are no plugins. It fetches no source, so it needs no root once the
# packages are there.
set_up_without_slurm() {
  install_packages_for "$@"
  [[ ! -e local.bazelrc ]] || return 0
  SLURM_SOURCE='' SLURM_PREFIX='' ABSEIL_SOURCE='' PROTOBUF_SOURCE='' write_local_bazelrc
}

# Builds, and sets BIN to the folder of the outputs. Flags come before the targets.
build() {
  local argument flags=()
  for argument; do
    [[ $argument != --* ]] || flags+=("$argument")
  done
  bazel build --show_result=0 --show_progress_rate_limit="$(progress_interval)" "$@" >&2
  BIN=$(bazel info "${flags[@]}" bazel-bin 2>/dev/null)
}

# Seconds between progress lines, which pile up in a log.
progress_interval() { if [[ -t 2 ]]; then echo 0.2; else echo 30; fi; }

# Shows only Bazel's errors. A server that Bazel starts keeps every descriptor above 2, so it must
# get none of a pipe: the reader would never see the end.
query() {
  { bazel query --noshow_progress "$1" 2>&1 >&3 3>&- | sed -n '/^ERROR/p' >&2; } 3>&1 | sort
}

# A query for those of the targets $2 that have the tag $1.
tagged() { echo "attr(tags, '[\[ ]$1[],]', $2)"; }

# "common/log_test" for //common:log_test.
label_path() {
  local label=${1#//}
  echo "${label/://}"
}

# Runs a command as root, with the variables that tests read. sudo would drop them.
as_tester() { as_root env "CI=${CI-}" "WIREUP_SLURM_PREFIX=$SLURM_PREFIX" "$@"; }

# Runs the built target $1 as root, among its data files. The rest are its arguments.
run_as_root() {
  local program
  program=$(label_path "$1")
  as_tester env --chdir="$BIN/$program.runfiles/wireup" "./$program" "${@:2}"
}
