#!/bin/bash
# checks.sh [CHECK]...
#
# The checks of ./dev vm: what needs systemd, cgroup controllers or a distribution's kernel. It runs
# as root on node1. With arguments, it runs the checks whose name contains one of them.

# shellcheck disable=SC2016,SC2317  # Scripts for other shells, and functions called by name.
set -uo pipefail
export SLURM_CONF=/etc/slurm/slurm.conf
cd / || exit

readonly DRIVERS=(job_firewall cray_aries federation)
# What only our driver sets for a task.
declare -rA VARIABLE=([job_firewall]=WIREUP_NETWORK [cray_aries]=CRAY_COOKIES
  [federation]=FEDERATION_TABLE)

as() { timeout 180 runuser --user "$1" -- "${@:2}"; }
on_both() { bash -c "$1" && ssh -n node2 "$1"; }

fail() {
  echo "$*"
  exit 1
}

expect() {
  local output
  output=$("${@:2}" 2>&1) || true
  [[ $output =~ $1 ]] || fail "${*:2}: expected '$1', got '$output'"
}

wait_until() {
  local deadline=$((SECONDS + 150))
  until "$@" &>/dev/null; do
    ((SECONDS < deadline)) || fail "waited in vain for: $*: $("$@" 2>&1)"
    sleep 1
  done
}

is_idle() { [[ $(sinfo --noheader --format=%t) == idle && -z $(squeue --noheader) ]]; }

use_driver() {
  grep -q -x "SwitchType=switch/$1" "$SLURM_CONF" && return
  systemctl stop slurmctld
  on_both "sed -i 's|^SwitchType=.*|SwitchType=switch/$1|' $SLURM_CONF"
  rm -rf /var/lib/slurm/slurmctld/*
  systemctl start slurmctld
  on_both 'systemctl restart slurmd'
}

# Starts a job on node2 whose task forwards PORT to node1's sshd. So the greeting of that
# shows both that the caller got in and that the task can get out.
start_server() {
  local task='port=5000
    [[ -z ${FEDERATION_TABLE-} ]] || read -r _ _ _ port <"$FEDERATION_TABLE"
    echo $port >/tmp/port
    exec socat TCP-LISTEN:$port,fork,reuseaddr TCP:node1:22'
  JOB=$(as user1 sbatch --parsable --no-requeue -w node2 -n2 -o /dev/null \
    --wrap "srun -n1 bash -c '$task'")
  wait_until in_job test -s /tmp/port
  PORT=$(in_job cat /tmp/port)
}

in_job() { as user1 srun --jobid="$JOB" --overlap -n1 "$@"; }
server_answers() {
  [[ $("$@" socat -u -T 10 "TCP:node2:$PORT,connect-timeout=10,readbytes=4" -) == SSH- ]]
}
is_guarded() { server_answers in_job && ! server_answers as user2; }

check_doctor() { on_both 'wireupctl doctor' || fail "the doctor finds a fault"; }

check_mpi() {
  expect '^2 ranks, Wireup$' as user1 srun -N2 bash -c "[[ \$${VARIABLE[$1]} ]] && exec hello"
}

check_restarts() {
  start_server
  wait_until is_guarded
  ssh -n node2 systemctl restart slurmd
  wait_until is_guarded
  ssh -n node2 systemctl restart nftables
  wait_until is_guarded
  ssh -n node2 systemctl restart wireup-guard
  ! server_answers as user2 || fail "a stranger got in while the service restarted"
  wait_until is_guarded
  expect RUNNING squeue --noheader --jobs="$JOB" --format=%T
}

# slurmctld calls the waiting salloc on a port that the kernel chose, as it might the job's server.
check_salloc() {
  start_server
  expect '^granted$' in_job timeout 120 env -i "SLURM_CONF=$SLURM_CONF" \
    salloc --quiet --begin=now+5 -w node1 /bin/echo granted
  in_job timeout 150 socat TCP-LISTEN:40000,fork,backlog=4096 TCP:node1:22 &>/dev/null &
  wait_until ssh -n node2 'ss -Hltn sport = 40000 | grep .'
  expect 'refused' as user2 socat -u TCP:node2:40000,connect-timeout=20 -
  expect '^SSH-$' as user1 socat -u TCP:node2:40000,connect-timeout=20,readbytes=4 -
  expect 'node2 +tcp +40000 +10.1.0.1 +user2' as user1 wireupctl refusals "$JOB"
}

check_login() {
  start_server
  expect "^$PORT\$" as user1 ssh -n node2 cat /tmp/port
  expect "/job_$JOB/step_extern" as user1 ssh -n node2 cat /proc/self/cgroup
  expect "^$(in_job readlink /proc/self/ns/ipc | tr '[]' ..)\$" \
    as user1 ssh -n node2 readlink /proc/self/ns/ipc
  expect 'no active jobs' as user2 ssh -n -o LogLevel=INFO node2 true
  # An Aries job's network is for its tasks alone.
  [[ $1 == cray_aries ]] || server_answers as user1 ssh -n node2 || fail "the login is shut out"
}

check_memory() {
  local output
  output=$(as user1 srun -N2 --mem=64M pmi_client.sh 1 \
    'init; ((rank == 0)) || exec tail /dev/zero; fence' 2>&1) && fail "the step succeeded: $output"
  [[ $output == *"rank 1 on node2"* ]] || fail "the rank is not named: $output"
}

check_spawn() {
  local cores='sed -n "s/^Cpus_allowed_list:\s*//p" /proc/self/status' output
  output=$(as user1 salloc --quiet -N1 -n2 srun -n1 -c1 pmi_client.sh 1 "init
    echo parent=\$($cores)
    add 1 -- pmi_client.sh 1 'init; echo child=\$($cores); finalize'
    spawn >/dev/null; finalize" 2>&1)
  [[ $output =~ parent=([01]).*child=([-01]+) && ${BASH_REMATCH[1]} != "${BASH_REMATCH[2]}" ]] ||
    fail "the child is held to its parent's core: $output"
}

has_rebooted() { [[ $(ssh -n node2 cat /proc/sys/kernel/random/boot_id || echo "$1") != "$1" ]]; }
has_no_trace_of_job() { [[ -z $(ssh -n node2 "find /var/lib/slurm/slurmd /run /tmp -name port -o -path '*cncu*/$JOB*'") ]]; }

check_reboot() {
  local boot
  start_server
  boot=$(ssh -n node2 cat /proc/sys/kernel/random/boot_id)
  ssh -n node2 'systemd-run --quiet --on-active=1 --timer-property=AccuracySec=1ms reboot --force'
  wait_until has_rebooted "$boot"
  wait_until is_idle
  wait_until has_no_trace_of_job
  check_mpi "$1"
}

passed=0
failed=0

# run CHECK DRIVER
run() {
  local name=$1/$2 start=$SECONDS output
  [[ $name =~ $wanted ]] || return 0
  if output=$(exec 2>&1 && use_driver "$2" && wait_until is_idle && "check_$1" "$2"); then
    echo "ok      $name ($((SECONDS - start)) s)"
    ((++passed))
  else
    printf 'FAILED  %s\n%s\n' "$name" "$output"
    on_both 'tail -n 25 /var/log/slurm/*.log'
    ((++failed))
  fi
  scancel --user=user1
}

wanted=$(IFS='|' && echo "$*")
echo "Linux $(uname -r), $(slurmd -V), $(systemctl --version | head -n 1)"
wait_until ssh -n node2 true
for driver in "${DRIVERS[@]}"; do
  for check in doctor mpi restarts login; do run "$check" "$driver"; done
  if [[ $driver == "${DRIVERS[0]}" ]]; then
    run memory "$driver"
    run spawn "$driver"
    run salloc "$driver"
  fi
  run reboot "$driver"
done
echo "vm: $passed passed, $failed failed"
sleep 1 # The machine goes off as this ends, and the serial port is slow.
