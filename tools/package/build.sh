#!/bin/bash
# Builds all that is installed, as a distribution does: with its CPPFLAGS, CXXFLAGS and LDFLAGS,
# no cache and no lasting server. Leaves the folder $1/files, in which to run tools/package/install.
# If WIREUP_BUILT names Bazel's output folder, it takes what was built there instead.

set -euo pipefail

read -ra flags <<<"--strip=never ${WIREUP_BAZEL_FLAGS-}"
for flag in ${CPPFLAGS-} ${CXXFLAGS-}; do
  case $flag in
    # Bazel's paths are relative already.
    -ffile-prefix-map=* | -fdebug-prefix-map=*) ;;
    *_FORTIFY_SOURCE=*) flags+=(--copt=-U_FORTIFY_SOURCE "--copt=$flag") ;;
    *) flags+=("--copt=$flag") ;;
  esac
done
for flag in ${LDFLAGS-}; do
  # Some of Slurm's symbols exist in one daemon only, so its plugins must bind lazily.
  [[ $flag == -Wl,-z,now ]] || flags+=("--linkopt=$flag")
done

mkdir -p "$1"
work=$(readlink -f "$1")
rm -rf "$work/files"

take_files_from() {
  cp --recursive --dereference "$1/tools/package/install.runfiles/wireup" "$work/files"
  chmod -R u+w "$work"
}

if [[ -n ${WIREUP_BUILT-} ]]; then
  take_files_from "$WIREUP_BUILT"
  exit
fi

bazel=(bazel --batch --nohome_rc "--output_user_root=$work/bazel")
# Bazel 7 would download its modules, and Bazel 4 rejects the flag that stops it.
[[ $("${bazel[@]}" help build) != *enable_bzlmod* ]] || flags+=(--noenable_bzlmod)
"${bazel[@]}" build --show_progress_rate_limit=30 \
  "--repo_env=WIREUP_SLURM_SOURCE=${WIREUP_SLURM_SOURCE-}" --disk_cache= "${flags[@]}" \
  "--repo_env=WIREUP_ABSEIL_SOURCE=${WIREUP_ABSEIL_SOURCE-}" \
  "--repo_env=WIREUP_PROTOBUF_SOURCE=${WIREUP_PROTOBUF_SOURCE-}" //tools/package:install
take_files_from "$work"/bazel/*/execroot/wireup/bazel-out/*-opt/bin
rm -rf "$work/bazel"
