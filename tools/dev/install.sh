#!/bin/bash
# ./dev install PREFIX. DESTDIR, if set, is put before every path that is written.

set -euo pipefail
source "$(dirname "$0")/lib/build.sh"

[[ $# == 1 && -n $1 ]] || die "usage: ./dev install PREFIX"
prefix=$(caller_path "$1")
destdir=${DESTDIR:+$(caller_path "$DESTDIR")}
set_up build
build //tools/package:install

install=(env --chdir="$BIN/tools/package/install.runfiles/wireup" "DESTDIR=$destdir"
  tools/package/install "$prefix")
if mkdir -p "$destdir$prefix" 2>/dev/null && [[ -w $destdir$prefix ]]; then
  "${install[@]}"
else
  as_root "${install[@]}"
fi
say "installed. In slurm.conf, put $prefix/lib/slurm-wireup first in PluginDir."
