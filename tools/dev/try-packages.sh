#!/bin/bash
# ./dev try-packages DIR, which only has a meaning with --suite.

set -euo pipefail
source "$(dirname "$0")/lib/common.sh"

die "try-packages installs and removes packages, so it needs a fresh root: add --suite NAME"
