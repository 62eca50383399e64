#!/bin/bash
# ./dev demo

set -euo pipefail
source "$(dirname "$0")/lib/build.sh"

(($# == 0)) || die "usage: ./dev demo"
set_up build test
build //slurm_plugins:{mpi_pmi2,switch_job_firewall}.so //pmi2/run:pmi2run //testing/cluster:run \
  //slurm_plugins/wireupctl //testing/e2e/job_firewall:reach \
  //testing/programs:{mpi_hello,openmpi_hello,exchange_pmi2}

readonly STEPS=7
ours=(--plugin="$BIN/slurm_plugins/mpi_pmi2.so")
firewall=(--plugin="$BIN/slurm_plugins/switch_job_firewall.so" --conf=SwitchType=switch/job_firewall)
version=$(wireup_version)

on_cluster() {
  as_tester "$BIN/testing/cluster/run" --nodes=4 \
    --program="$BIN"/testing/programs/{mpi_hello,openmpi_hello,exchange_pmi2} "$@" </dev/null
}

# Slurm falls back to its own plugin without a word, so check who served the ranks' lines $2.
require_server() {
  ! grep -q -v " wireup=$1 " <<<"$2" || die "expected wireup=$1 from every rank, but got:"$'\n'"$2"
}

# The median of the numbers on standard input, microseconds, as milliseconds.
median_ms() { sort -n | awk '{ us[NR] = $1 } END { printf "%.1f", us[int((NR + 1) / 2)] / 1000 }'; }

# Prints a row of the table. $1 is its title, $2 the expected server, the rest cluster options.
time_start_up() {
  local lines exchange step
  # One allocation, or each srun's time would include its wait for the last job to complete.
  # shellcheck disable=SC2016  # For the shell in the cluster.
  lines=$(on_cluster "${@:3}" salloc --quiet -N4 -n16 bash -ec 'for _ in $(seq "$0"); do
      start=${EPOCHREALTIME/./}
      srun --mpi=pmi2 -N4 -n16 exchange_pmi2 --times=1
      echo "step_us=$((${EPOCHREALTIME/./} - start))"
    done' "$STEPS")
  require_server "$2" "$(grep -v ^step_us= <<<"$lines")"
  # The last rank to arrive waits least, and so shows what the exchange itself takes.
  exchange=$(awk -F, '/^step_us=/ { print least; least = ""; next }
      least == "" || $NF < least { least = $NF }' <<<"$lines" | median_ms)
  step=$(sed -n 's/^step_us=//p' <<<"$lines" | median_ms)
  printf '%-16s %14s %14s\n' "$1" "$exchange ms" "$step ms"
}

# Runs as root on the cluster's login host.
try_a_port() {
  row() { printf '  %-34s %s\n' "$1" "$(as "${@:2}" reach try nid00001 8888)"; }
  as() { setpriv --reuid="$1" --regid="$1" --clear-groups "${@:2}"; }
  local job
  cd /mnt/shared
  job=$(as user1 sbatch --parsable -N2 --wrap 'reach serve :: 8888 && touch listening && sleep 99')
  timeout 60 sh -c 'until [ -e listening ]; do sleep 0.1; done'
  row "the job, from nid00002" user1 srun --jobid="$job" --overlap -N1 -w nid00002
  row "its user, on the login host" user1
  row "another user, on the login host" user2
  row "that user's job, on nid00001" user2 srun --quiet -w nid00001
  echo "\$ wireupctl refusals $job"
  as user1 wireupctl refusals "$job"
}

# Prints the ranks' lines from the command $2..., which $1 stands for.
show_ranks() {
  local ranks
  printf '$ %s\n' "$1"
  ranks=$("${@:2}" | sort)
  echo "$ranks"
  require_server "$version" "$ranks"
}

printf '\nOn a throwaway cluster of Slurm %s, with SwitchType=switch/job_firewall,\n' "$SLURM_VERSION"
printf 'a batch script listens on port 8888 of nid00001. Who gets in?\n'
outcomes=$(on_cluster "${firewall[@]}" --program="$BIN/testing/e2e/job_firewall/reach" \
  --program="$BIN/slurm_plugins/wireupctl/wireupctl" --root bash -ec "$(declare -f try_a_port); try_a_port")
echo "$outcomes"
[[ $outcomes =~ (reached.*){4}(=refused.*){4}user2 ]] || die "only the job's user should have got in"

printf '\nMPICH (mpi_hello) and Open MPI (openmpi_hello) start with no setting, behind that firewall:\n'
for program in mpi_hello openmpi_hello; do
  show_ranks "srun --mpi=pmi2 -N4 $program" \
    on_cluster "${ours[@]}" "${firewall[@]}" srun --mpi=pmi2 -N4 "$program"
done

printf '\nAnd with no Slurm at all:\n'
for program in mpi_hello openmpi_hello; do
  show_ranks "pmi2run -n 2 $program" \
    on_cluster --nodes=1 --program="$BIN/pmi2/run/pmi2run" pmi2run -n 2 "$program"
done
echo "Each rank saw WIREUP_VERSION=$version, so Wireup served it."

printf '\nStart-up of 16 ranks on 4 nodes, median of %d steps:\n' "$STEPS"
printf '%-16s %14s %14s\n' "" "key exchange" "whole srun"
time_start_up "Slurm's plugin" none
time_start_up "Wireup" "$version" "${ours[@]}"
printf '\nNext: ./dev cluster for a shell on such a cluster, or ./dev bench for larger jobs.\n'
