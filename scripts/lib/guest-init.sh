#!/bin/busybox sh
# shellcheck shell=dash
# Process 1 of a guest: assembles its root from the folders that scripts/guest shares, runs the job, powers off.

set -e
/bin/busybox --install -s /bin

for module in /modules/*; do insmod "$module"; done

# attach TAG FOLDER OPTIONS  Mounts a folder that the host shares under TAG.
attach() {
  mkdir -p "$2"
  mount -t 9p -o "trans=virtio,msize=262144,$3" "$1" "$2"
}

# create TYPE FOLDER [OPTIONS]  Mounts a new file system of that type.
create() {
  mkdir -p "$2"
  mount -t "$1" -o "${3:-rw}" "$1" "$2"
}

attach root /lower ro,cache=loose
create tmpfs /changes mode=755
mkdir /changes/files /changes/work
create overlay /guest lowerdir=/lower,upperdir=/changes/files,workdir=/changes/work

create proc /guest/proc
create sysfs /guest/sys
create securityfs /guest/sys/kernel/security
create tracefs /guest/sys/kernel/tracing
create cgroup2 /guest/sys/fs/cgroup
create bpf /guest/sys/fs/bpf mode=700
create devtmpfs /guest/dev
create devpts /guest/dev/pts gid=5,mode=620
create tmpfs /guest/dev/shm
create tmpfs /guest/run mode=755
create tmpfs /guest/scratch size=75%
attach modules /guest/lib/modules ro,cache=loose
attach job /guest/job rw
attach shared /guest/shared rw

ln -s /proc/self/fd /guest/dev/fd
ln -s fd/0 /guest/dev/stdin
ln -s fd/1 /guest/dev/stdout
ln -s fd/2 /guest/dev/stderr
cp /bin/busybox /guest/run/busybox

hostname localhost
ip link set lo up
stty -opost

# The job writes to the serial console through a pipe, so that it does not take its output for a terminal. Whatever it
# leaves running is killed, which closes the pipe. stty returns only once the console has sent all that was written.
exec switch_root /guest /run/busybox sh -c '
  { /bin/bash /job/command </dev/null 2>&1; echo $? >/job/status; kill -TERM -1; } | { trap "" TERM; cat; }
  stty -opost
  echo 0 >/proc/sys/kernel/printk
  poweroff -f'
