#!/bin/bash
# ./dev install [--pmi2run] PREFIX. DESTDIR, if set, is put before every path that is written.

set -euo pipefail
source "$(dirname "$0")/lib/build.sh"

program=install
if [[ ${1-} == --pmi2run ]]; then program=install_pmi2run && shift; fi
[[ $# == 1 && -n $1 ]] || die "usage: ./dev install [--pmi2run] PREFIX"
prefix=$(caller_path "$1")
destdir=${DESTDIR:+$(caller_path "$DESTDIR")}
if [[ $program == install ]]; then set_up build; else set_up_without_slurm pmi2run; fi
build "//tools/package:$program"

install=(env --chdir="$BIN/tools/package/$program.runfiles/wireup" "DESTDIR=$destdir"
  "tools/package/$program" "$prefix")
if mkdir -p "$destdir$prefix" 2>/dev/null && [[ -w $destdir$prefix ]]; then
  "${install[@]}"
else
  as_root "${install[@]}"
fi
if [[ $program == install ]]; then
  say "installed. In slurm.conf, put $prefix/lib/slurm-wireup first in PluginDir."
  say "For the job firewall or Federation, run on every host:" \
    "systemctl enable --now $prefix/lib/systemd/system/wireup-guard.service"
else
  say "installed $prefix/bin/pmi2run"
fi
