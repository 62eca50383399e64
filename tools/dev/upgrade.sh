#!/bin/bash
# ./dev upgrade [COMMIT]

set -euo pipefail
source "$(dirname "$0")/lib/build.sh"

readonly LAST_RELEASE=5dbbe9b
(($# <= 1)) || die "usage: ./dev upgrade [COMMIT]"
commit=$(git rev-parse --verify --quiet "${1:-$LAST_RELEASE}^{commit}") ||
  die "this checkout's history has no commit ${1:-$LAST_RELEASE}"
set_up build test

old=$CACHE/releases/$commit
if [[ ! -d $old ]]; then
  (
    work_beside "$old"
    git -C "$CHECKOUT" archive --prefix=tree/ "$commit" | tar --extract
    mv tree "$old"
  )
fi
cp local.bazelrc "$old"
say "building the plugins of ${commit:0:7}"
plugins=$(cd "$old" && build //slurm_plugins:plugins && bazel shutdown && echo "$BIN/slurm_plugins")

build //testing/e2e/releases:upgrade_test
program=$BIN/testing/e2e/releases/upgrade_test
as_tester env --chdir="$program.runfiles/wireup" "WIREUP_OLD_PLUGINS=$plugins" "$program"
