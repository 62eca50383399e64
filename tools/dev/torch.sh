#!/bin/bash
# ./dev torch [GOOGLETEST OPTION]...

set -euo pipefail
source "$(dirname "$0")/lib/build.sh"
source "$CHECKOUT/tools/dev/lib/newer_mpis.sh"

set_up build test
fetch_from_conda torch "pytorch-cpu=2 nomkl"
[[ -e $NEWER_MPIS/torch/complete ]] || die "PyTorch is missing"
build //testing/e2e/torch:pytorch_test
run_as_root //testing/e2e/torch:pytorch_test "$@"
