#!/bin/bash
# Does what an administrator would with the Debian packages in the folder $1: installs them, follows
# the manual, runs jobs and goes back. It changes the whole system, so only
# `./dev --suite NAME try-packages DIR` runs it, in a fresh root.

set -euo pipefail
[[ $PPID == 1 && $PWD == /build ]] || { echo "not in a fresh root" >&2 && exit 1; }
packages=$1
export DEBIAN_FRONTEND=noninteractive SLURM_CONF=/etc/slurm/slurm.conf PATH=$PATH:/usr/local/bin

fail() {
  echo "FAILED: $*" >&2
  tail -n 20 /var/log/slurm/*.log >&2 || true
  exit 1
}

apt_get() {
  apt-get --yes --no-install-recommends "$@" &>apt.log || fail "apt-get $*"$'\n'"$(<apt.log)"
}

# Runs a command as an ordinary user on the one host, which has no route out.
on_host() { nsenter --target "$host" --net --uts --ipc --wd=/home/user1 "$@"; }

expect_output() {
  local output
  output=$(on_host timeout 120 setpriv --reuid=user1 --regid=user1 --clear-groups "${@:2}") ||
    fail "${*:2}: exit status $?: $output"
  [[ $output == "$1" ]] || fail "${*:2}: expected '$1', got '$output'"
  echo "ok: ${*:2}: $output"
}

wait_until() {
  for _ in {1..600}; do
    if "$@" &>/dev/null; then return; fi
    sleep 0.1
  done
  fail "waited in vain for: $*"
}

make_host() {
  unshare --net --uts --ipc sh -c 'hostname node1 && touch /run/host-made && exec sleep infinity' &
  host=$!
  wait_until test -e /run/host-made
  echo "10.1.0.1 node1" >>/etc/hosts
  on_host ip -batch - <<'END'
link set lo up
link add eth0 up type veth peer name peer0
link set peer0 up
address add 10.1.0.1/24 dev eth0
END
}

write_slurm_conf() {
  cat >"$SLURM_CONF" <<'END'
ClusterName=trial
SlurmctldHost=node1
SlurmUser=slurm
StateSaveLocation=/var/lib/slurm/slurmctld
SlurmdSpoolDir=/var/lib/slurm/slurmd
SlurmctldLogFile=/var/log/slurm/slurmctld.log
SlurmdLogFile=/var/log/slurm/slurmd.log
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
MailProg=/bin/true
ReturnToService=2
NodeName=node1 CPUs=4
PartitionName=all Nodes=ALL Default=YES
END
  # Keeps Slurm away from the machine's cgroups.
  if [[ $(slurmd -V) == *" 22.05."* ]]; then
    echo CgroupPlugin=cgroup/v1
  else
    echo CgroupPlugin=disabled
  fi >/etc/slurm/cgroup.conf
}

# The lines that the installed manual gives for slurm.conf.
documented_lines() {
  awk '/^```/ { inside = /^```ini/; next } inside' /usr/share/doc/wireup/install.md |
    sed "s/x86_64-linux-gnu/$(gcc -print-multiarch)/"
}

node_is_idle() { [[ $(on_host sinfo --noheader --format=%t) == idle ]]; }
is_guarded() { on_host nft list table inet wireup_guard; }
guard_has_gone() { ! pgrep --full 'wireup-guard|nftables-keeper' && ! is_guarded; }
slurm_has_stopped() { ! pgrep --exact 'slurmctld|slurmd|slurmstepd'; }

# Starts Slurm, expects the output $1 from an MPI job, and stops Slurm.
expect_job() {
  on_host slurmctld -c
  on_host slurmd
  wait_until node_is_idle
  expect_output "$1" srun --mpi=pmi2 -n 4 hello
  wait_until node_is_idle
  on_host scontrol shutdown
  wait_until slurm_has_stopped
}

printf '#!/bin/sh\nexit 101\n' | install /dev/stdin /usr/sbin/policy-rc.d
useradd --create-home user1
apt_get update
apt_get install "$packages"/wireup-pmi_*.deb iproute2 procps g++ libmpich-dev mpich pkgconf
[[ ! -e /etc/slurm ]] || fail "wireup-pmi brought Slurm with it"
mpicc.mpich -o /usr/local/bin/hello hello.c
make_host
expect_output "4 ranks, Wireup" pmi2run -n 4 hello
/usr/lib/slurm-wireup/wireup-pmix --version || fail "the PMIx host does not run"

apt_get install "$packages"/libwireup-pmi2-{0,dev}_*.deb
read -ra flags <<<"$(pkg-config --cflags --libs wireup-pmi2)"
g++ -std=c++20 -o /usr/local/bin/embed /usr/share/doc/wireup/examples/embed.cc "${flags[@]}"
expect_output "4 ranks, Wireup" embed 4 hello

apt_get install "$packages"/wireup-slurm_*.deb munge nftables slurm-client slurmctld slurmd
install -d --owner=munge /run/munge
setpriv --reuid=munge --regid=munge --clear-groups munged --force
write_slurm_conf
[[ -x /usr/share/wireup/60-wireup.sh ]] || fail "the hook for enroot cannot run"

# This root has no systemd to start the unit.
unit=/etc/systemd/system/multi-user.target.wants/wireup-guard.service
[[ -e $unit ]] || fail "wireup-guard.service is not enabled"
on_host "$(sed -n 's/^ExecStart=//p' "$unit")" &>/var/log/slurm/guard.log &
expect_job "4 ranks, stock"
! is_guarded &>/dev/null || fail "the guard has made rules unasked"

documented_lines | tee --append "$SLURM_CONF"
wait_until on_host wireupctl jobs
is_guarded >/dev/null || fail "the guard has made no rules"
on_host wireupctl doctor || fail "wireupctl doctor is not content"
expect_job "4 ranks, Wireup"

# The packages go first, although the manual advises the other order. Their scripts must see the
# host's network, which has the rules.
on_host dpkg --purge wireup-slurm wireup-pmi libwireup-pmi2-0 libwireup-pmi2-dev
wait_until guard_has_gone
[[ ! -L $unit ]] || fail "wireup-guard.service is still enabled"
write_slurm_conf
[[ ! -e /usr/lib/slurm-wireup ]] || fail "files are left in /usr/lib/slurm-wireup"
expect_job "4 ranks, stock"
echo "The packages install, serve jobs and leave again."
