#!/bin/bash
# Prints the version of the Slurm whose configured source tree is $1.

set -euo pipefail

version=$(sed -n 's/^#define SLURM_VERSION_STRING "\(.*\)"/\1/p' "${1-}/config.h" 2>/dev/null) || true
if [[ -z $version ]]; then
  echo "WIREUP_SLURM_SOURCE='${1-}' is not a Slurm source tree in which ./configure has run." >&2
  exit 1
fi
echo "$version"
