// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Remembers which programs, symlinks and folders the run made. Running such a program opens no gate and earns no
// exemption, or an agent could write its own `pytest`. The origin is FACT_FORGED, or FACT_INSTALLED if a package
// manager made it, and is kept in layer 0 of `labels`.
#pragma once
#include "label.h"

// Records that the current process made the object. `replacing` says that it wrote all of it, so that a package
// manager's work no longer counts as forged.
GLOBAL int mark_made(u32 slot, u64 id, u64 space, u32 replacing) {
    SCRATCH(slot);
    struct run *run = run_at(s->decision.run);
    u64 *origin = run && space ? obtain_entry(s, run, set_key(&s->key, s, 0, id, space)) : NULL;
    if (!run || !origin)
        return 0;
    run->made[filter_index(id)] = true;
    if (!(s->decision.flags & PROCESS_INSTALLER))
        *origin = FACT_FORGED;
    else if (replacing || !*origin)
        *origin = FACT_INSTALLED;
    return 0;
}

INLINE u32 origin_of(struct scratch *s, struct holder holder) {
    return labels_of(holder_key(&s->key, s, 0, &holder));
}

// A symlink has no inode yet when its hook runs, so it is known by its folder and its name.
INLINE struct holder symlink_holder(struct scratch *s, u32 slot, u64 dentry) {
    struct holder folder = holder_of((u64)PEEK(dentry, dentry, d_parent, d_inode));
    return (struct holder){folder.id,
                           mix(folder.space, hash_string(s, slot, PEEK(dentry, dentry, d_name.name))) | 1ULL << 63};
}

// A symlink is about to lose its name, so what is known of it passes to its inode, and ends with that.
GLOBAL int rebind_symlink(u32 slot, u64 dentry, u32 region) {
    SCRATCH(slot);
    struct run *run = run_at(s->decision.run);
    struct holder name = symlink_holder(s, slot, dentry), *inode = &s->decision.objects[region & 1];
    u64 origin = labels_of(holder_key(&s->from, s, 0, &name));
    u64 *kept = run && origin ? obtain_entry(s, run, holder_key(&s->key, s, 0, inode)) : NULL;
    if (!run || !kept)
        return 0;
    run->made[filter_index(inode->id)] = true;
    __sync_fetch_and_or(kept, origin);
    if (!bpf_map_delete_elem(&labels, &s->from))
        __sync_fetch_and_add(&run->entries, -1);
    return 0;
}

INLINE bool may_run(u32 mode) {
    return (mode & S_IFMT) == S_IFREG && mode & S_IXUGO;
}
