// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The fast paths. An operation that met nothing is remembered by a 64-bit fingerprint of all that its verdict depended
// on, so nothing is ever invalidated: after a change, the fingerprint is another.
#pragma once
#include "path.h"

#define QUIET_SLOTS (1 << 17)
#define TYPED_DEPTH 24
#define OUTER_DEPTH 16

struct quiet {
    u64 fingerprints[QUIET_SLOTS];
};

ARRAY(quiet, struct quiet, 1, 0);

INLINE u64 *quiet_slot(u64 fingerprint) {
    struct quiet *known = item(&quiet, 0);
    return known ? &known->fingerprints[fingerprint % QUIET_SLOTS] : NULL;
}

// A fingerprint of 0 stands for an operation that cannot be remembered.
INLINE bool is_quiet(u64 fingerprint) {
    u64 *slot = quiet_slot(fingerprint);
    return fingerprint && slot && *slot == fingerprint;
}

INLINE void remember_quiet(u64 fingerprint) {
    u64 *slot = quiet_slot(fingerprint);
    if (slot)
        *slot = fingerprint;
}

// The policy that binds the domain.
INLINE u64 policy_print(const struct domain *domain, const struct run *run, u32 kind) {
    return mix(secret ^ domain->cgroup, run->epoch << 32 | kind);
}

// The same, for one process and only until anything in the run changes.
INLINE u64 moment_print(u64 fingerprint, const struct run *run) {
    return mix(mix(fingerprint, run->tick), current_tgid());
}

// A name's hash is salted with the address of its folder, and its sequence number changes whenever anyone renames it.
INLINE u64 mix_dentry(u64 hash, u64 hash_len, u32 sequence) {
    return mix(hash + ((u64)sequence << 40), hash_len);
}

// The verifier allows a plain load of only the first member of a union.
INLINE u64 mix_known_dentry(u64 hash, const struct dentry *dentry) {
    return mix_dentry(hash, (u64)dentry->d_name.len << 32 | dentry->d_name.hash, dentry->d_seq.seqcount.sequence);
}

// The folders above a mount, as far as the root.
GLOBAL u64 mount_print(u64 hash, u64 mount, u64 root) {
    struct dentry_head head;
    u64 dentry = 0;
    for (int depth = 0; depth < OUTER_DEPTH; depth++) {
        if (!dentry) {
            if (mount == root)
                return hash;
            hash = mix(hash, mount);
            dentry = (u64)PEEK(mount, mount, mnt_mountpoint);
            mount = (u64)PEEK(mount, mount, mnt_parent);
        }
        COPY(head, (void *)dentry);
        hash = mix_dentry(hash, HEAD(head, u64, d_name.hash_len), HEAD(head, u32, d_seq));
        dentry = HEAD(head, u64, d_parent) == dentry ? 0 : HEAD(head, u64, d_parent);
    }
    return 0;
}

// Every name on the way to a file. Within its filesystem the verifier knows the types, and reads are plain loads.
INLINE u64 path_print(u64 hash, const struct run *run, struct file *file) {
    struct dentry *dentry = file->f_path.dentry;
    struct super_block *filesystem = dentry->d_sb;
    u64 mount = mount_of((void *)address_of(file->f_path.mnt));
    if (mount != run->project_mount && mount != run->root_mount) {
        u64 namespace = (u64)PEEK(mount, mount, mnt_ns);
        hash = mix(hash, namespace);
        if (namespace != run->mount_namespace)
            mount = PEEK(mount, run->project_mount, mnt.mnt_sb) == filesystem ? run->project_mount : run->root_mount;
    }
    hash = mix(hash, file->f_inode->i_ino + ((u64)file->f_inode->i_sb->s_dev << 32));
    for (int depth = 0; depth < TYPED_DEPTH; depth++) {
        hash = mix_known_dentry(hash, dentry);
        if (dentry->d_parent == dentry)
            return mount_print(hash, mount, run->root_mount);
        dentry = dentry->d_parent;
    }
    return 0;
}
