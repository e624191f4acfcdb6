#!/bin/bash
# The first process of a node, in the node's new namespaces. It starts in the directory that holds the node's disk.
# Arguments: the node's name, and the directory of downloaded programs.
set -euo pipefail
name=$1 programs=$2
[[ $$ == 1 ]] || { echo "boot.sh must run in a new PID namespace" >&2; exit 1; }

hostname "$name"

# The paths are relative, because a mount may hide the directory that holds them.
mkdir -p work
mount -t overlay overlay -o "lowerdir=usr:$programs/root/usr:/usr" /usr
mount -t overlay overlay -o lowerdir=/etc,upperdir=etc,workdir=work /etc
for dir in var/lib var/log opt; do
	mount --no-canonicalize --bind $dir /$dir
done
mount -t tmpfs run /run
mount -t tmpfs tmp /tmp
# Whatever a test runs on the node, it cannot change the machine's own files.
mount -o remount,bind,ro /

mount -t sysfs -o ro sysfs /sys
mount -t tmpfs cgroups /sys/fs/cgroup
for controllers in $(cut -d: -f2 /proc/self/cgroup); do
	dir=/sys/fs/cgroup/${controllers#name=}
	mkdir "$dir"
	mount -t cgroup -o "${controllers/#name=/none,name=}" cgroup "$dir"
done

# These settings belong to the whole machine. They become read-only, and the kubelet is shown the values that it demands.
for dir in fs kernel vm; do
	mount --bind -o ro /proc/sys/$dir /proc/sys/$dir
done
show() {
	local file
	file=$(mktemp /run/sysctl.XXXXXX)
	echo "$2" >"$file"
	mount --bind "$file" "/proc/sys/$1"
}
show kernel/keys/root_maxbytes 25000000
show kernel/keys/root_maxkeys 1000000
show kernel/panic 10
show kernel/panic_on_oops 1
show vm/overcommit_memory 1
show vm/panic_on_oom 0
show kernel/random/boot_id "$(</proc/sys/kernel/random/uuid)"

# These belong to the node's own network namespace.
ip link set lo up
echo 1 >/proc/sys/net/ipv4/ip_forward
echo 1 >/proc/sys/net/bridge/bridge-nf-call-iptables

mount --make-rshared /
touch /run/booted

# Waiting also reaps the node's orphans.
sleep infinity &
wait
