// SPDX-License-Identifier: MIT OR GPL-2.0-only
// What the helper cannot do from user space: learn kernel addresses, and change in place what hooks are writing.
#pragma once
#include "path.h"

static u32 last_run_id;

// The helper shares the launcher's namespaces and root.
SEC("syscall")
int start_run(struct slot *slot) {
    struct run *run = run_at(slot->index);
    if (!run)
        return 1;
    __sync_val_compare_and_swap(&secret, 0, (u64)bpf_get_prandom_u32() << 32 | bpf_get_prandom_u32());
    u64 task = bpf_get_current_task();
    u64 pid = (u64)PEEK(task_struct, task, signal, pids[PIDTYPE_TGID]);
    run->helper_task = task;
    run->helper_start_ns = PEEK(task_struct, task, start_time);
    run->pid_level = PEEK(pid, pid, level);
    run->pid_namespace =
        (u64)PEEK(upid, pid + OFFSET(pid, numbers) + run->pid_level * bpf_core_type_size(struct upid), ns);
    run->mount_namespace = (u64)PEEK(task_struct, task, nsproxy, mnt_ns);
    run->root_mount = (u64)PEEK(task_struct, task, fs, root.mnt) - OFFSET(mount, mnt);
    run->root_dentry = (u64)PEEK(task_struct, task, fs, root.dentry);
    run->id = __sync_fetch_and_add(&last_run_id, 1) + 1;
    // No two runs ever share an epoch.
    run->epoch = (u64)run->id << 32;
    return 0;
}

SEC("syscall")
int locate(struct location *location) {
    u64 file = 0;
    bpf_probe_read_kernel(&file, sizeof file, PEEK(task_struct, bpf_get_current_task(), files, fdt, fd) + location->fd);
    location->mount = (u64)PEEK(file, file, f_path.mnt) - OFFSET(mount, mnt);
    struct holder holder = holder_of((u64)PEEK(file, file, f_inode));
    location->id = holder.id;
    location->space = holder.space;
    location->filter = filter_index(holder.id);
    // Since 6.9 a pidfd's inode holds its `struct pid`.
    u64 pid = (u64)(PEEK(file, file, private_data) ?: PEEK(file, file, f_inode, i_private));
    location->tgid = PEEK(upid, pid + OFFSET(pid, numbers), nr);
    return 0;
}

SEC("syscall")
int amend_layer(struct amendment *amendment) {
    struct key key = {.run = amendment->run, .layer = amendment->layer};
    struct layer *layer = find(&layers, &key);
    if (!layer)
        return 1;
    struct approval *approval = &layer->approvals[BELOW(LIMIT_APPROVALS, amendment->slot)];
    struct gate *gate = &layer->gates[BELOW(RESERVED_GATE_SLOTS, amendment->slot)];
    if (amendment->kind == AMEND_APPROVE_ONCE) {
        __sync_fetch_and_add(&approval->tokens, 1);
    } else if (amendment->kind == AMEND_APPROVE_FOR) {
        approval->until_ns = bpf_ktime_get_boot_ns() + amendment->duration_ns;
    } else if (amendment->kind == AMEND_DROP_APPROVAL) {
        *approval = (struct approval){};
    } else {
        // Counting a write keeps a command that is still running from opening the slot's next gate.
        __sync_fetch_and_add(&gate->writes, 1);
        gate->passed = gate->by = 0;
    }
    return 0;
}

static long erase_labels(void *map, struct key *key, u64 *held, struct erasure *erasure) {
    if (key->run == erasure->run && key->layer == erasure->layer)
        __sync_fetch_and_and(held, ~erasure->labels);
    return 0;
}

static long erase_marks(void *map, struct key *key, struct marks *held, struct erasure *erasure) {
    if (key->run != erasure->run || key->layer != erasure->layer)
        return 0;
#pragma unroll
    for (u32 word = 0; word < MARK_SIZE; word++)
        __sync_fetch_and_and(&held->words[word], ~erasure->marks[word]);
    return 0;
}

SEC("syscall")
int erase_bits(struct erasure *argument) {
    struct erasure erasure = *argument;
    if (erasure.labels)
        bpf_for_each_map_elem(&labels, erase_labels, &erasure, 0);
    bpf_for_each_map_elem(&marks, erase_marks, &erasure, 0);
    return 0;
}
