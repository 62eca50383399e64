#!/bin/bash
# show.sh [WORD]...: a rank that adds a line about itself to the file $REPORT. With the words
# `exit N` or `kill SIGNAL` it then ends in that way, once all ranks have reported.

cd -P . || exit
rank=${!RANK_VARIABLE}
line="$rank on $(</proc/sys/kernel/hostname): ${0##*/} $* in $PWD"
for name in A B $LAUNCHER_VARIABLES; do line+=" $name=${!name-unset}"; done

# See fake_affinity.cc.
mask=$(ulimit -S -x)
[[ $mask != unlimited ]] || mask=65535
printf '%s cpus=%04x\n' "$line" "$mask" >>"$REPORT"

case ${1-} in
  exit | kill)
    until (($(wc -l <"$REPORT") == ${!SIZE_VARIABLE})); do sleep 0.02; done
    if [[ $1 == exit ]]; then exit "$2"; else kill "-$2" $$; fi
    ;;
  say) echo "out $rank" && echo "error $rank" >&2 ;;
  read) sed "s/^/$rank read /" ;;
esac
