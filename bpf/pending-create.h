// SPDX-License-Identifier: MIT OR GPL-2.0-only
// An open with O_CREAT may call the hook for creating a file before the kernel has looked whether the file exists. The
// kernel heeds a denial only if it does not. So the hook returns its verdict at once, and leaves a record here. The
// denial is reported when the lookup has found nothing, and an allowed creation takes effect in `file_open`.
#pragma once
#include "scratch-pool.h"

enum create_verdict { CREATE_ALLOWED, CREATE_DENIED, CREATE_RESTARTS };

struct pending_create {
    u64 dentry;
    u64 mount;
    enum create_verdict verdict;
};

HASH(pending_creates, struct key, struct pending_create, 1 << 15);

// Whether the file may exist though its dentry has no inode. A name that has yet to be looked up is not hashed. On
// tmpfs, all that exists is in the cache.
INLINE bool may_exist_unseen(u64 dentry, unsigned long magic, u32 mode) {
    return (mode & S_IFMT) == S_IFREG && !PEEK(dentry, dentry, d_hash.pprev) && magic != TMPFS_MAGIC;
}

// Removes the current thread's record, if it is of this name and has this verdict. Returns its mount, or else 0.
INLINE u64 take_pending_create(const struct run *run, u64 dentry, enum create_verdict verdict) {
    struct key key;
    struct pending_create *pending = find(&pending_creates, thread_key(&key, run->id));
    u64 mount = pending && pending->dentry == dentry && pending->verdict == verdict ? pending->mount : 0;
    if (mount)
        bpf_map_delete_elem(&pending_creates, &key);
    return mount;
}

// A lookup on 9p clears the mark that makes the kernel restart the call, so it is set again when the lookup ends.
INLINE void note_restarted_create(struct run *run, u64 dentry) {
    struct key key;
    struct pending_create pending = {dentry, ~0ULL, CREATE_RESTARTS};
    run->recorded[filter_index(bpf_get_current_task())] = true;
    if (!PEEK(dentry, dentry, d_hash.pprev))
        bpf_map_update_elem(&pending_creates, thread_key(&key, run->id), &pending, BPF_ANY);
}
