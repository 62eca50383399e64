#!/bin/bash
# Usage: pmi_client.sh VERSION SCRIPT [ARGUMENT]...
#
# Runs SCRIPT as a rank that speaks PMI-VERSION on the wire, through the functions below. Each
# request leaves its answer in $reply, and fails unless that says rc=0.

# shellcheck disable=SC2034,SC2317  # SCRIPT uses what this file does not.
LC_ALL=C
version=$1 script=$2 rank=$PMI_RANK size=$PMI_SIZE node=${SLURMD_NODENAME:-$HOSTNAME}
shift 2
if [[ -z $WIREUP_VERSION ]]; then
  echo "this rank is not served by Wireup" >&2
  exit 99
fi
[[ -n $PMI_FD ]] || exec {PMI_FD}<>"/dev/tcp/${PMI_PORT/://}"

raw() { printf %s "$1" >&"$PMI_FD"; }

# encode COMMAND [KEY=VALUE]... leaves the request in $request.
encode() {
  if ((version == 1)); then
    request="cmd=$*"$'\n'
  else
    printf -v request '%s;' "${@//;/;;}"
    printf -v request '%-6d%s' $((${#request} + 4)) "cmd=$request"
  fi
}

receive() {
  local length
  if ((version == 1)); then
    IFS= read -r -u "$PMI_FD" reply || exit 98
  else
    read -r -N 6 -u "$PMI_FD" length || exit 98
    IFS= read -r -N $((length)) -u "$PMI_FD" reply
  fi
  [[ $reply =~ [\ \;]rc=0([\ \;]|$) ]]
}

ask() { encode "$@" && raw "$request" && receive; }
ask1() { ((version != 1)) || ask "$@"; }
ask2() { ((version != 2)) || ask "$@"; }

# field KEY prints that field of the last reply, and fails if there is none.
field() {
  if ((version == 2)); then
    [[ $reply =~ \;$1=(([^;]|\;\;)*)\; ]] && echo "${BASH_REMATCH[1]//;;/;}"
  elif [[ $1 == value ]]; then
    [[ $reply == *\ value=* ]] && echo "${reply#* value=}"
  else
    [[ $reply =~ \ $1=([^ ]*) ]] && echo "${BASH_REMATCH[1]}"
  fi
}

greet() {
  raw "cmd=init pmi_version=$version pmi_subversion=$((version == 1))"$'\n'
  version=1 receive
}
init() { greet && ask2 fullinit "pmijobid=$PMI_JOBID" "pmirank=$rank" threaded=FALSE; }
finalize() { ask finalize; }
put() { ask1 put "kvsname=$PMI_JOBID" "key=$1" "value=$2" && ask2 kvs-put "key=$1" "value=$2"; }
fence() { ask1 barrier_in && ask2 kvs-fence; }

# get KEY [JOB]
get() {
  ask1 get "kvsname=${2-$PMI_JOBID}" "key=$1" && ask2 kvs-get "jobid=$2" srcid=-1 "key=$1" &&
    field value
}

attribute() { ask info-getjobattr "key=$1" && field value; }
mapping() { if ((version == 1)); then get PMI_process_mapping; else attribute PMI_process_mapping; fi; }
universe() { if ((version == 1)); then ask get_universe_size && field size; else attribute universeSize; fi; }
appnum() { ask1 get_appnum && ask2 fullinit "pmirank=$rank" && field appnum; }

publish() { ask1 publish_name "service=$1" "port=$2" && ask2 name-publish "name=$1" "port=$2"; }
unpublish() { ask1 unpublish_name "service=$1" && ask2 name-unpublish "name=$1"; }
lookup() { ask1 lookup_name "service=$1" && ask2 name-lookup "name=$1" && field port; }

# abort CODE MESSAGE, as MPICH sends it.
abort() { encode abort "exitcode=$1" "message=$2" && raw "$request"; }

# add COUNT [INFO=VALUE]... -- PROGRAM [ARGUMENT]... adds a command to the next spawn.
commands=0 blocks=() fields=()
add() {
  local count=$1 info=0 argument=0 word
  local -a lines=() words=()
  for word in "${@:2}"; do
    [[ $word == -- ]] && break
    lines+=("info_key_$info=${word%%=*}" "info_val_$info=${word#*=}")
    words+=("infokey$info=${word%%=*}" "infoval$info=${word#*=}")
    info=$((info + 1))
  done
  shift $((info + 2))
  fields+=("subcmd=$1" "maxprocs=$count" "argc=$(($# - 1))")
  for word in "${@:2}"; do
    fields+=("argv$argument=$word")
    lines+=("arg$((++argument))=$word")
  done
  fields+=("infokeycount=$info" "${words[@]}")
  blocks[commands++]=$(printf '%s\n' "nprocs=$count" "execname=$1" "argcnt=$argument" "${lines[@]}")
}

# Starts the added commands, with the pair parent=OUR_JOB in their store, and prints their job's id.
spawn() {
  local i total=$commands
  for ((i = 0; i < total && version == 1; i++)); do
    raw "$(printf '%s\n' mcmd=spawn "totspawns=$total" "spawnssofar=$((i + 1))" "${blocks[i]}" \
      preput_num=1 preput_key_0=parent "preput_val_0=$PMI_JOBID" endcmd)"$'\n'
  done
  if ((version == 2)); then
    encode spawn "ncmds=$total" preputcount=1 ppkey0=parent "ppval0=$PMI_JOBID" "${fields[@]}"
    raw "$request"
  fi
  commands=0 blocks=() fields=()
  receive && field jobid
}

eval "$script"
