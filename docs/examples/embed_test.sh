#!/bin/bash
# The embedding example serves a real PMI-2 client, and ends a job whose rank fails.

set -euo pipefail
served=$(docs/examples/embed 3 testing/programs/exchange_pmi2 --peers=all)
[[ $(grep -c 'size=3 .* checked=3 wireup=[0-9]' <<<"$served") == 3 ]]

# shellcheck disable=SC2016  # The ranks expand it.
if said=$(docs/examples/embed 2 sh -c '[ $PMI_RANK = 1 ] || exec testing/programs/exchange_pmi2' 2>&1); then
  exit 1
fi
[[ $said == *"rank 1 on here "*" while other ranks wait in fence 1"* ]]
