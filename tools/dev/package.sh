#!/bin/bash
# ./dev package [--quick] OUTDIR

set -euo pipefail
source "$(dirname "$0")/lib/packaging.sh"

prepare_packaging package "$@"
find_embedded_sources
settings=("WIREUP_ABSEIL_SOURCE=$ABSEIL_SOURCE" "WIREUP_PROTOBUF_SOURCE=$PROTOBUF_SOURCE")
[[ -z $BUILT ]] || settings+=("WIREUP_BUILT=$BUILT" DEB_BUILD_OPTIONS=noautodbgsym)
cd "$SOURCE"
[[ $(dpkg-parsechangelog --show-field Version) == "$(wireup_version)" ]] ||
  die "debian/changelog and common/version.h name different versions"

offline "${settings[@]}" dpkg-buildpackage --build=binary --no-sign
lintian --fail-on error "$WORK"/*.changes
cp "$WORK"/*.{deb,buildinfo,changes} "$OUTDIR"
(cd "$WORK" && sha256sum ./*.deb)
say "the packages are built; the .buildinfo file lists what built them"
