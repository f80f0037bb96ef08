// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The fast paths. An operation that met nothing is remembered by a 64-bit fingerprint of all that its verdict depended
// on, so nothing is ever invalidated: after a change, the fingerprint is another.
#pragma once
#include "path.h"

#define QUIET_SLOTS (1 << 17)
#define TYPED_DEPTH 24
#define OUTER_DEPTH 12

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
INLINE u64 mix_name(u64 hash, u32 name_hash, u32 sequence) {
    return mix(hash, (u64)sequence << 32 | name_hash);
}

INLINE u64 mix_dentry(u64 hash, const struct dentry *dentry) {
    return mix_name(hash, dentry->d_name.hash, dentry->d_seq.seqcount.sequence);
}

struct outer {
    u64 hash;
    u64 mount;
    u64 dentry;
};

// Adds the name above to `outer`. Returns whether there are more.
INLINE bool mix_outer_name(struct outer *outer, const struct run *run) {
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
    return outer->mount != run->root_mount || (outer->dentry && parent != run->root_dentry);
}

// The folders above a mount, as far as the root.
GLOBAL u64 mount_print(u32 run_index, u64 hash, u64 mount) {
    struct run *run = item(&runs, run_index);
    struct outer outer = {hash, mount};
    for (int depth = 0; run && depth < OUTER_DEPTH; depth++)
        if (!mix_outer_name(&outer, run))
            return outer.hash;
    return 0;
}

// The launcher's mount whose place a file's path depends on.
INLINE u64 outer_mount(const struct run *run, struct file *file, u64 *hash) {
    u64 inner = (u64)file->f_path.mnt;
    if (inner == run->project_mount + OFFSET(mount, mnt))
        return *(volatile u64 *)&run->project_mount;
    if (inner == run->root_mount + OFFSET(mount, mnt))
        return *(volatile u64 *)&run->root_mount;
    u64 mount = mount_of((void *)address_of(file->f_path.mnt)), namespace = (u64)PEEK(mount, mount, mnt_ns);
    *hash = mix(*hash, namespace);
    if (namespace == run->mount_namespace)
        return mount;
    return PEEK(mount, run->project_mount, mnt.mnt_sb) == file->f_inode->i_sb ? run->project_mount : run->root_mount;
}

// Every name on the way to a file. Within its filesystem the verifier knows the types, and reads are plain loads.
INLINE u64 path_print(u64 hash, const struct domain *domain, const struct run *run, struct file *file) {
    struct dentry *dentry = file->f_path.dentry;
    hash = mix(hash, file->f_inode->i_ino);
    for (int depth = 0; depth < TYPED_DEPTH; depth++) {
        struct dentry *parent = dentry->d_parent;
        if (parent == dentry)
            break;
        hash = mix_dentry(hash, dentry);
        dentry = parent;
    }
    if (dentry->d_parent != dentry)
        return 0;
    u64 mount = outer_mount(run, file, &hash);
    return mount == run->root_mount ? hash : mount_print(domain->run, hash, mount);
}
