#!/bin/bash
# ./dev rpm OUTDIR

set -euo pipefail
source "$(dirname "$0")/lib/packaging.sh"

prepare_packaging rpm "$@"
tar --create --gzip --file="$SOURCE.tar.gz" --directory="$WORK" "${SOURCE##*/}"
# Here dpkg, not rpm, knows what is installed.
offline rpmbuild -bb --nodeps --define "_topdir $WORK/rpm" --define "_sourcedir $WORK" \
  --define "slurm_source $SLURM_SOURCE" tools/package/wireup.spec
cp --verbose "$WORK"/rpm/RPMS/*/*.rpm "$OUTDIR"
