#!/usr/bin/env bash
# init.sh FOLDER COMMAND...
# The first process of the node's namespaces. It hides the machine, and runs the command. When that ends, the kernel ends
# every other process, and frees the mounts and the network.
set -euo pipefail
folder=$1
shift
if [ $$ != 1 ]; then
  echo 'init.sh must run in namespaces of its own' >&2
  exit 1
fi

mount_files() {
  # Nothing can be written but the run's folder, and memory at the paths that the node's programs have built in.
  mount --bind "$folder" "$folder"
  mount -o remount,bind,ro /
  mount -t tmpfs -o mode=755 run /run
  mount -t tmpfs -o mode=755,size=8g lib /var/lib
  mount --bind "$folder/logs" /var/log
  mount --bind /dev/null /dev/kmsg
}

mount_cgroups() {
  local hierarchies controllers
  hierarchies=$(awk '$3 == "cgroup" { sub(".*/", "", $2); print $2 }' /proc/self/mounts)
  mount -t sysfs -o ro sys /sys
  if [ -z "$hierarchies" ]; then
    mount -t cgroup2 cgroup /sys/fs/cgroup
    read -ra controllers </sys/fs/cgroup/cgroup.controllers
    echo "${controllers[@]/#/+}" >/sys/fs/cgroup/cgroup.subtree_control
    return
  fi
  mount -t tmpfs cgroup /sys/fs/cgroup
  for controllers in $hierarchies; do
    mkdir "/sys/fs/cgroup/$controllers"
    mount -t cgroup -o "${controllers/#systemd/none,name=systemd}" cgroup "/sys/fs/cgroup/$controllers"
  done
}

# The kubelet insists on some settings that are the whole machine's. It is shown copies, which have those values.
mask_sysctls() {
  local group setting
  for group in fs kernel vm; do mount --bind -o ro "/proc/sys/$group" "/proc/sys/$group"; done
  while read -r setting value; do
    echo "$value" >"/run/${setting##*/}"
    mount --bind "/run/${setting##*/}" "/proc/sys/$setting"
  done < <(printf '%s\n' 'kernel/keys/root_maxbytes 25000000' 'kernel/keys/root_maxkeys 1000000' 'kernel/panic 10' \
    'kernel/panic_on_oops 1' 'vm/overcommit_memory 1' 'vm/panic_on_oom 0')
}

# Both ends of the node's only link are in here, and there is no default route.
make_network() {
  ip link add eth0 type veth peer name unplugged
  ip address add "$NODE_IP/32" dev eth0
  for link in lo eth0 unplugged; do ip link set "$link" up; done
  ip route add "$SERVICE_RANGE" dev eth0
  echo 1 >/proc/sys/net/ipv4/ip_forward
}

echo "$NODE_NAME" >/proc/sys/kernel/hostname
mount_files
mount_cgroups
mask_sysctls
make_network
# The kubelet's mounts must reach the containers. The machine's mounts are no longer their peers.
mount --make-rshared /

cd "$folder"
# The shell stays, to reap the processes that lose their parent.
"$@"
exit
