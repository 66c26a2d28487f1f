#!/usr/bin/env bash
# cgroup.sh FOLDER COMMAND...
# Runs the command in a new cgroup, which it sees as the root. Then removes that cgroup and the folder, even if the runner
# has died.
set -euo pipefail
folder=$1
shift

parents=()
if [ -e /sys/fs/cgroup/cgroup.controllers ]; then
  # In v2, a cgroup that has processes cannot pass controllers down. So use the nearest ancestor that already does.
  parent=/sys/fs/cgroup$(sed -n 's/^0:://p' /proc/self/cgroup)
  until [ "$(grep -owE 'cpu|memory|pids' "$parent/cgroup.subtree_control" | wc -l)" = 3 ]; do
    parent=$(dirname "$parent")
    if [ "$parent" = /sys/fs ]; then
      echo 'no cgroup above this process delegates the cpu, memory and pids controllers' >&2
      rm -rf "$folder"
      exit 77
    fi
  done
  parents=("$parent")
else
  while IFS=: read -r _ controllers own; do
    parent=/sys/fs/cgroup/${controllers#name=}$own
    if [ -n "$controllers" ] && [ -d "$parent" ]; then parents+=("$parent"); fi
  done </proc/self/cgroup
fi

remove_cgroup() { [ ! -d "$1" ] || find "$1" -depth -type d -delete 2>/dev/null; }

clean_up() {
  for parent in "${parents[@]}"; do
    # The kernel takes a moment to let go of the processes that it has ended.
    for _ in {1..100}; do
      if remove_cgroup "$parent/troupe-e2e-$$"; then break; fi
      sleep 0.2
    done
  done
  rm -rf "$folder"
}
trap clean_up EXIT
# The runner may be gone by the time that there is something to tell it.
trap : PIPE

(
  for parent in "${parents[@]}"; do
    cgroup=$parent/troupe-e2e-$$
    mkdir "$cgroup"
    # In v1, a new cpuset has no CPUs, and a new cgroup gets only as much time as one thread beside it.
    if [ -e "$cgroup/tasks" ]; then
      for file in cpuset.cpus cpuset.mems; do
        if [ -e "$cgroup/$file" ]; then cat "$parent/$file" >"$cgroup/$file"; fi
      done
      if [ -e "$cgroup/cpu.shares" ]; then echo 8192 >"$cgroup/cpu.shares"; fi
    fi
    echo "$BASHPID" >"$cgroup/cgroup.procs"
  done
  if [ -e "$cgroup/cgroup.controllers" ]; then
    # In v2, the root must be empty to pass its controllers on to the pods. So leave it, once it has become the root.
    mkdir "$cgroup/daemons"
    set -- sh -ec 'echo $$ >"$0"; exec "$@"' "$cgroup/daemons/cgroup.procs" "$@"
  fi
  exec setpriv --pdeathsig=KILL unshare --cgroup "$@"
)
