#!/bin/bash
# run_line.sh FOLDER LAUNCHER hydra|mpirun LINE: runs a line of lines.txt in a fresh FOLDER, and
# prints what the ranks reported, what the line printed, and its status.

# shellcheck disable=SC2034,SC2317  # The line uses these.
rm -rf "$1" && mkdir -p "$1"/{x,y} && cd "$1" || exit
run="timeout --foreground --kill-after=1 20 $2"
export REPORT=$1/.report
: >"$REPORT"

if [[ $3 == hydra ]]; then
  export RANK_VARIABLE=PMI_RANK SIZE_VARIABLE=PMI_SIZE
  export LAUNCHER_VARIABLES='PMI_SIZE MPI_LOCALRANKID MPI_LOCALNRANKS'
else
  export RANK_VARIABLE=OMPI_COMM_WORLD_RANK SIZE_VARIABLE=OMPI_COMM_WORLD_SIZE
  export LAUNCHER_VARIABLES='PMIX_RANK OMPI_COMM_WORLD_SIZE OMPI_COMM_WORLD_LOCAL_RANK
    OMPI_COMM_WORLD_LOCAL_SIZE'
fi

# Two sockets of four cores. Core N has the CPUs N and N + 8, as on most real machines.
export HWLOC_SYNTHETIC='package:2 [numa] l3:1 l2:2 core:2 pu:2(indexes=2*8:1*2)'
export HWLOC_THISSYSTEM=1 LD_PRELOAD=/mnt/lib/fake_affinity.so

# Prints the name of a new file, which has one line for each argument.
file() {
  local name
  name=$(mktemp -p "$PWD" .XXXXXX) && printf '%s\n' "$@" >"$name" && echo "$name"
}

# Through its own srun, Hydra gets whichever nodes Slurm finds idle, and in Slurm's order. This has
# it reach each host by name, as it would over ssh.
if [[ $3 == hydra ]]; then
  # shellcheck disable=SC2016
  ssh=$(file '#!/bin/sh' 'host=$2; shift 2; exec srun --overlap -N1 -n1 -w "$host" sh -c "$*"')
  chmod +x "$ssh"
  unset HYDRA_BOOTSTRAP HYDRA_LAUNCHER_EXTRA_ARGS
  export HYDRA_LAUNCHER=ssh HYDRA_LAUNCHER_EXEC=$ssh
fi

show=show.sh
if [[ -v SLURM_JOB_ID ]]; then a=nid00001 b=nid00002 c=nid00003; else a=$HOSTNAME; fi
(eval "$4") >.output
status=$?
sort -n "$REPORT"
sort .output | sed 's/^/> /'
echo "status $status"
