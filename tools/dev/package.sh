#!/bin/bash
# ./dev package [--quick] OUTDIR

set -euo pipefail
source "$(dirname "$0")/lib/packaging.sh"

quick=
if [[ ${1-} == --quick ]]; then quick=1 && shift; fi
prepare_packaging package "$@"
find_embedded_sources
settings=("WIREUP_ABSEIL_SOURCE=$ABSEIL_SOURCE" "WIREUP_PROTOBUF_SOURCE=$PROTOBUF_SOURCE")
if [[ -n $quick ]]; then
  set_up build
  build //tools/package:install
  settings+=("WIREUP_BUILT=$BIN" DEB_BUILD_OPTIONS=noautodbgsym)
fi
cd "$SOURCE"
[[ $(dpkg-parsechangelog --show-field Version) == "$(wireup_version)" ]] ||
  die "debian/changelog and common/version.h name different versions"

offline "${settings[@]}" dpkg-buildpackage --build=binary --no-sign
lintian --fail-on error "$WORK"/*.changes
cp "$WORK"/*.{deb,buildinfo,changes} "$OUTDIR"
(cd "$WORK" && sha256sum ./*.deb)
say "the packages are built; the .buildinfo file lists what built them"
