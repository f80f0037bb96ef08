// SPDX-License-Identifier: MIT OR GPL-2.0-only
// A hook on a path cannot sleep, and a few that spin for their reasons can take every processor from the supervisor.
// Where the kernel always asks a hook on the inode next, before it changes anything, that one waits and answers
// instead.
#pragma once
#include "commit.h"

struct handover {
    u64 dentry;
    u64 position;
    bool denied;
};

HASH(handovers, struct key, struct handover, 1 << 15);

// The thread's last operation may have failed between the two hooks, and its answer must not meet the next one.
INLINE int allow_at_inode(const struct run *run) {
    struct key key;
    if (run->recorded[filter_index(bpf_get_current_task())])
        bpf_map_delete_elem(&handovers, thread_key(&key, run->id));
    return 0;
}

// As `conclude`. A kill is not handed over, since the operation may fail before the next hook for another cause.
INLINE int conclude_at_inode(struct scratch *s, u32 slot, u64 dentry) {
    struct handover handover = {dentry, report_ruling(s, slot), !allowed(s)};
    if (handover.position && !s->is.kills && !bpf_map_update_elem(&handovers, new_thread_key(s), &handover, BPF_ANY)) {
        release(s);
        return 0;
    }
    bpf_map_delete_elem(&handovers, thread_key(&s->key, s->is.run_id));
    return answer(s, handover.position, WAIT_SPINNING);
}

INLINE int take_over(struct dentry *dentry) {
    struct domain *domain = current_domain();
    struct run *run = domain ? run_of(domain) : NULL;
    struct key key;
    struct handover *handover = run ? bpf_map_lookup_elem(&handovers, thread_key(&key, run->id)) : NULL;
    if (!handover || handover->dentry != (u64)dentry)
        return 0;
    u64 position = handover->position;
    bool denied = handover->denied;
    bpf_map_delete_elem(&handovers, &key);
    wait_for(domain->run, position, WAIT_YIELDING);
    return deny_if(denied);
}

SEC("lsm.s/inode_create")
int BPF_PROG(inode_create, struct inode *folder, struct dentry *dentry) {
    return take_over(dentry);
}

SEC("lsm.s/inode_symlink")
int BPF_PROG(inode_symlink, struct inode *folder, struct dentry *dentry) {
    return take_over(dentry);
}

SEC("lsm.s/inode_unlink")
int BPF_PROG(inode_unlink, struct inode *folder, struct dentry *dentry) {
    return take_over(dentry);
}

SEC("lsm.s/inode_rmdir")
int BPF_PROG(inode_rmdir, struct inode *folder, struct dentry *dentry) {
    return take_over(dentry);
}

SEC("lsm.s/inode_rename")
int BPF_PROG(inode_rename, struct inode *from_folder, struct dentry *from) {
    return take_over(from);
}
