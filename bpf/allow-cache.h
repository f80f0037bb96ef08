// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The cache of allowed operations. One that was allowed and changed nothing is remembered by a 64-bit fingerprint of
// all that its verdict depended on: the domain, the policy's epoch, and each name on the path. Nothing is ever
// invalidated. After a rename or a change of policy, the fingerprint is simply another.
#pragma once
#include "path.h"

#define CACHE_SLOTS (1 << 17)
#define NEAR_DEPTH 8
#define OUTER_DEPTH 32

u64 allow_cache[CACHE_SLOTS];

// A fingerprint of 0 stands for an operation that cannot be remembered.
INLINE bool is_cached(u64 fingerprint) {
    return fingerprint && allow_cache[fingerprint % CACHE_SLOTS] == fingerprint;
}

INLINE void add_to_cache(u64 fingerprint) {
    if (fingerprint)
        allow_cache[fingerprint % CACHE_SLOTS] = fingerprint;
}

// A fingerprint with one more ingredient, if there is a fingerprint.
INLINE u64 refine(u64 fingerprint, u64 ingredient) {
    return fingerprint ? mix(fingerprint, ingredient) : 0;
}

// A fingerprint for one process, and only until anything in the run changes.
INLINE u64 until_change_fingerprint(u64 fingerprint, const struct run *run) {
    return mix(mix(fingerprint, run->changes), current_tgid());
}

// A name's hash is salted with the address of its folder, and its sequence number changes whenever anyone renames it.
INLINE u64 mix_name(u64 hash, u32 name_hash, u32 sequence) {
    return mix(hash, (u64)sequence << 32 | name_hash);
}

INLINE u64 mix_dentry(u64 hash, const struct dentry *dentry) {
    return mix_name(hash, dentry->d_name.hash, dentry->d_seq.seqcount.sequence);
}

struct outer {
    u64 root_mount;
    u64 root_dentry;
    u64 hash;
    u64 mount;
    u64 dentry;
};

// Adds the name above, and returns 1 if that was the last.
INLINE long mix_outer_name(u32 round, struct outer *outer) {
    struct head head;
    if (!outer->dentry) {
        COPY(head, (void *)outer->mount);
        outer->hash = mix(outer->hash, outer->mount);
        outer->dentry = HEAD(head, u64, mount, mnt_mountpoint);
        outer->mount = HEAD(head, u64, mount, mnt_parent);
    }
    COPY(head, (void *)outer->dentry);
    u64 parent = HEAD(head, u64, dentry, d_parent);
    outer->hash = mix_name(outer->hash, HEAD(head, u32, dentry, d_name.hash), HEAD(head, u32, dentry, d_seq));
    outer->dentry = parent == outer->dentry ? 0 : parent;
    return stop_if(outer->mount == outer->root_mount && (!outer->dentry || parent == outer->root_dentry));
}

// Adds the names above a mount, as far as the root, to a fingerprint. Most mounts are so near the root that no loop is
// needed.
GLOBAL u64 mount_fingerprint(u64 root_mount, u64 root_dentry, u64 hash, u64 mount) {
    struct outer near = {root_mount, root_dentry, hash, mount};
    if (mix_outer_name(0, &near) || mix_outer_name(0, &near))
        return near.hash;
    struct outer far = near;
    return LOOP(OUTER_DEPTH, mix_outer_name, &far) < OUTER_DEPTH ? far.hash : 0;
}

// The launcher's mount under which a folder gets its path. For any but the project's and the root's, `hash` also takes
// the namespace and the device.
INLINE u64 outer_mount(const struct run *run, struct vfsmount *through, struct dentry *folder, u64 *hash) {
    if ((u64)through == run->project_mount + OFFSET(mount, mnt))
        return *(volatile u64 *)&run->project_mount;
    if ((u64)through == run->root_mount + OFFSET(mount, mnt))
        return *(volatile u64 *)&run->root_mount;
    u64 mount = mount_of((void *)address_of(through)), namespace = (u64)PEEK(mount, mount, mnt_ns);
    *hash = mix(mix(*hash, namespace), folder->d_sb->s_dev);
    if (namespace == run->mount_namespace)
        return mount;
    return PEEK(mount, run->project_mount, mnt.mnt_sb) == folder->d_sb ? run->project_mount : run->root_mount;
}

struct ascent {
    struct dentry *dentry;
    u64 hash;
};

// Adds a folder's name, and returns 1 at the top of its filesystem. The verifier knows these types, so reads are loads.
INLINE long ascend(u32 round, struct ascent *ascent) {
    struct dentry *parent = ascent->dentry->d_parent;
    if (parent == ascent->dentry)
        return 1;
    ascent->hash = mix_dentry(ascent->hash, ascent->dentry);
    ascent->dentry = parent;
    return 0;
}

// The fingerprint of a folder: the policy, and every name on the way to it. Its inode is included since a run could
// choose names whose hashes collide. 0 if the folder is too deep.
APART u64 folder_fingerprint(const struct domain *domain, const struct run *run, struct dentry *folder,
                             struct vfsmount *through) {
    struct inode *inode = folder->d_inode;
    struct ascent near = {folder, mix(policy_fingerprint(domain, run, inode->i_generation), inode->i_ino)};
    int depth = 0;
    while (depth < NEAR_DEPTH && !ascend(0, &near))
        depth++;
    struct ascent far = near;
    if (depth == NEAR_DEPTH && LOOP(MOST_DEPTH, ascend, &far) == MOST_DEPTH)
        return 0;
    u64 hash = far.hash, mount = outer_mount(run, through, folder, &hash);
    return mount == run->root_mount ? hash : mount_fingerprint(run->root_mount, run->root_dentry, hash, mount);
}
