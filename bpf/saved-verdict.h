// SPDX-License-Identifier: MIT OR GPL-2.0-only
// A process that a rule fired on waits until its reason is written. The `path_*` hooks cannot give up the processor, so
// a few of them waiting could keep the supervisor from running. But most are followed by an `inode_*` hook, which can,
// before anything has changed. There the first hook saves its verdict and returns 0, and the second waits and returns
// the verdict.
#pragma once
#include "verdict.h"

struct saved_verdict {
    u64 dentry;
    u64 position;
    bool denied;
};

HASH(saved_verdicts, struct key, struct saved_verdict, 1 << 15);

// Allows the operation. The thread's last one may have failed between the two hooks, and left a verdict that must not
// meet this one.
INLINE int allow_at_inode(const struct run *run) {
    struct key key;
    if (has_thread_entry(run))
        bpf_map_delete_elem(&saved_verdicts, thread_key(&key, run->id));
    return 0;
}

// As `conclude`, but leaves the wait and the verdict to the hook on the inode. A kill is carried out at once, since the
// operation may fail for another cause before that hook.
INLINE int conclude_at_inode(struct scratch *s, u32 slot, u64 dentry) {
    struct saved_verdict saved = {dentry, report_ruling(s, slot), !allowed(s)};
    if (saved.position && !s->decision.kills &&
        !bpf_map_update_elem(&saved_verdicts, new_thread_key(s), &saved, BPF_ANY)) {
        release_scratch(s);
        return 0;
    }
    bpf_map_delete_elem(&saved_verdicts, thread_key(&s->key, s->decision.run_id));
    return finish_decision(s, saved.position, WAIT_SPINNING);
}

INLINE int deliver_saved_verdict(struct dentry *dentry) {
    GOVERNED();
    struct key key;
    struct saved_verdict *saved = has_thread_entry(run) ? find(&saved_verdicts, thread_key(&key, run->id)) : NULL;
    if (!saved || saved->dentry != (u64)dentry)
        return 0;
    u64 position = saved->position;
    bool denied = saved->denied;
    bpf_map_delete_elem(&saved_verdicts, &key);
    wait_for(domain->run, position, WAIT_YIELDING);
    return deny_if(denied);
}

SEC("lsm.s/inode_create")
int BPF_PROG(inode_create, struct inode *folder, struct dentry *dentry) {
    return deliver_saved_verdict(dentry);
}

SEC("lsm.s/inode_symlink")
int BPF_PROG(inode_symlink, struct inode *folder, struct dentry *dentry) {
    return deliver_saved_verdict(dentry);
}

SEC("lsm.s/inode_unlink")
int BPF_PROG(inode_unlink, struct inode *folder, struct dentry *dentry) {
    return deliver_saved_verdict(dentry);
}

SEC("lsm.s/inode_rmdir")
int BPF_PROG(inode_rmdir, struct inode *folder, struct dentry *dentry) {
    return deliver_saved_verdict(dentry);
}

SEC("lsm.s/inode_rename")
int BPF_PROG(inode_rename, struct inode *from_folder, struct dentry *from) {
    return deliver_saved_verdict(from);
}
