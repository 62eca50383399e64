#!/bin/bash
# ./dev rpm [--quick] OUTDIR

set -euo pipefail
source "$(dirname "$0")/lib/packaging.sh"

prepare_packaging rpm "$@"
tar --create --gzip --file="$SOURCE.tar.gz" --directory="$WORK" "${SOURCE##*/}"
# Here dpkg, not rpm, knows what is installed.
offline "WIREUP_BUILT=$BUILT" rpmbuild -bb --nodeps --define "_topdir $WORK/rpm" \
  --define "_sourcedir $WORK" --define "slurm_source $SLURM_SOURCE" tools/package/wireup.spec
as_root unshare --mount --pid --net --fork testing/e2e/install/try_rpms.sh "$WORK/rpm/RPMS/$(uname -m)"
cp --verbose "$WORK"/rpm/RPMS/*/*.rpm "$OUTDIR"
