# shellcheck shell=bash
# Runs a verb in a fresh root of a Debian release.

source "$CHECKOUT/tools/dev/lib/apt.sh"
source "$CHECKOUT/tools/dev/lib/newer_mpis.sh"

# The repository from which this machine takes Debian itself.
debian_mirror() {
  update_package_lists
  # shellcheck disable=SC2016  # These are apt's fields.
  apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' 'Identifier: Packages' |
    sed -n 1p | grep . || die "this machine's apt settings name no Debian mirror"
}

# Makes the minimal system of which each fresh root is a copy.
bootstrap() {
  local suite=$1 base=$2 mirror
  install_packages_for suite
  mirror=$(debian_mirror)
  say "making a root of Debian $suite"
  as_root rm -rf --one-file-system "$base.new"
  quietly as_root unshare --mount debootstrap --variant=minbase "$suite" "$base.new" "$mirror" ||
    die "debootstrap failed"
  # The way to the mirror is this machine's; and nothing in a root that is thrown away needs fsync.
  apt-config dump | { grep -E '^Acquire::(https?::Proxy|Check-Valid-Until)' || true; } |
    as_root tee "$base.new/etc/apt/apt.conf.d/90mirror" >/dev/null
  as_root tee "$base.new/etc/dpkg/dpkg.cfg.d/unsafe-io" <<<force-unsafe-io >/dev/null
  as_root mv "$base.new" "$base"
}

require_suite() {
  [[ $1 == bookworm || $1 == trixie ]] ||
    die "'$1' is not a suite. The suites are bookworm and trixie."
}

# Sets BASE to the minimal system of the Debian release $1.
find_base() {
  BASE=$CACHE/suites/$1/base
  mkdir -p "$CACHE/suites/$1"
  [[ -d $BASE ]] || bootstrap "$1" "$BASE"
}

# Takes the arguments of enter_root.sh.
in_root() {
  as_root unshare --mount --pid --fork --kill-child "$CHECKOUT/tools/dev/lib/enter_root.sh" "$@"
}

run_in_suite() {
  local suite=$1 verb=$2 arguments=("${@:3}") folder=$CACHE/suites/$1 source_tree shared
  require_suite "$suite"
  find_base "$suite"
  mkdir -p "$folder"/{archives,cache}

  work=$(mktemp -d "$folder/run.XXXXXX")
  trap 'as_root rm -rf --one-file-system "$work"' EXIT
  as_root cp --archive --reflink=auto "$BASE" "$work/root"
  mkdir "$work/checkout"

  local mounts=("$folder/archives" /var/cache/apt/archives)
  local environment=("CI=${CI-}" "TERM=${TERM-dumb}" "WIREUP_BAZEL_FLAGS=${WIREUP_BAZEL_FLAGS-}"
    "WIREUP_ABSEIL=${WIREUP_ABSEIL-}")
  local command=(./dev "$verb")
  if [[ $verb == try-packages ]]; then
    # As on a user's machine, there is no checkout.
    cp testing/e2e/install/try_packages.sh testing/e2e/install/hello.c "$work/checkout"
    command=(./try_packages.sh)
  else
    copy_project_to "$work/checkout"
    mounts+=("$folder/cache" /root/.cache/wireup)
  fi
  mounts+=("$work/checkout" /build)
  if [[ -n ${WIREUP_SLURM_SOURCE-} ]]; then
    source_tree=$(caller_path "$WIREUP_SLURM_SOURCE")
    mounts+=("$source_tree" /slurm)
    environment+=(WIREUP_SLURM_SOURCE=/slurm)
  fi
  case $verb in
    test | demo | cluster | bench)
      fetch_newer_mpis
      [[ ! -d $NEWER_MPIS ]] || mounts+=("$NEWER_MPIS" "$NEWER_MPIS")
      ;;
    install | package | rpm | try-packages)
      if [[ ${arguments[0]-} == --quick ]]; then
        command+=(--quick)
        arguments=("${arguments[@]:1}")
      fi
      ((${#arguments[@]} == 1)) || die "$verb takes one folder: see ./dev --help"
      shared=$(caller_path "${arguments[0]}")
      [[ $verb == try-packages ]] || mkdir -p "$shared" 2>/dev/null || as_root mkdir -p "$shared"
      [[ -d $shared ]] || die "$shared is not a folder"
      mounts+=("$shared" "/out$shared")
      arguments=("/out$shared")
      if [[ $verb == install ]]; then
        environment+=(DESTDIR=/out)
        arguments=("$shared")
      fi
      ;;
  esac
  in_root "$work/root" "${mounts[@]}" -- "${environment[@]}" "${command[@]}" "${arguments[@]}"
}
