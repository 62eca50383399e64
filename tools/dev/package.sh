#!/bin/bash
# ./dev package OUTDIR

set -euo pipefail
source "$(dirname "$0")/lib/packaging.sh"

prepare_packaging package "$@"
find_abseil_source
cd "$SOURCE"
[[ $(dpkg-parsechangelog --show-field Version) == "$(wireup_version)" ]] ||
  die "debian/changelog and common/version.h name different versions"

offline "WIREUP_ABSEIL_SOURCE=$ABSEIL_SOURCE" dpkg-buildpackage --build=binary --no-sign
lintian --fail-on error "$WORK"/*.changes
cp "$WORK"/*.{deb,buildinfo,changes} "$OUTDIR"
(cd "$WORK" && sha256sum ./*.deb)
say "the packages are built; the .buildinfo file lists what built them"
