// SPDX-License-Identifier: MIT OR GPL-2.0-only
// An open with O_CREAT asks whether it may create the file before it has looked whether that exists, and heeds a no
// only if it does not. The answer is given at once. The report and the commit wait until the doubt is settled.
#pragma once
#include "scratch.h"

struct doubt {
    u64 dentry;
    u64 mount;
    bool denied;
};

HASH(doubts, struct key, struct doubt, 1 << 15);

// A name that has not been looked up is not in the cache yet. On tmpfs, all that exists is.
INLINE bool is_doubtful(u64 dentry, unsigned long magic, u32 mode) {
    return (mode & S_IFMT) == S_IFREG && !PEEK(dentry, dentry, d_hash.pprev) && magic != TMPFS_MAGIC;
}

// Takes the current thread's doubt about this name, if its answer was the one given. Returns the mount, or 0.
INLINE u64 settle_doubt(const struct run *run, u64 dentry, bool denied) {
    struct key key;
    struct doubt *doubt = bpf_map_lookup_elem(&doubts, thread_key(&key, run->id));
    u64 mount = doubt && doubt->dentry == dentry && doubt->denied == denied ? doubt->mount : 0;
    if (mount)
        bpf_map_delete_elem(&doubts, &key);
    return mount;
}
