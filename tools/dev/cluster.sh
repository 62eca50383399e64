#!/bin/bash
# ./dev cluster [OPTION]... [--] [COMMAND [ARGUMENT]...]

set -euo pipefail
source "$(dirname "$0")/lib/build.sh"

set_up build test
build //slurm_plugins:plugins //slurm_plugins/{guard:wireup-guard,wireupctl} //pmi2/run:pmi2run \
  //testing/cluster:run //testing/programs:mpi_hello //testing/programs:exchange_pmi2

options=(--program="$BIN"/{slurm_plugins/wireupctl/wireupctl,pmi2/run/pmi2run})
options+=(--program="$BIN"/testing/programs/{mpi_hello,exchange_pmi2})
for plugin in "$BIN"/slurm_plugins/*.so; do options+=(--plugin="$plugin"); done
cd "$CALLER_DIR"
as_tester "$BIN/testing/cluster/run" "${options[@]}" "$@"
