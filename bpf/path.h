// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Spells a file's path as the launcher sees it, and takes such texts apart. Rules are written in the launcher's paths,
// and a process can give a file other names with its own mounts or root.
#pragma once
#include "scratch-pool.h"

#define MOST_DEPTH (1 << 16)
#define MOST_MOUNTS (1 << 18)
#define NAME_BYTES 1024

INLINE u64 mount_of(const struct vfsmount *vfsmount) {
    return vfsmount ? (u64)vfsmount - OFFSET(mount, mnt) : 0;
}

// `a` is where the text starts, and `b` its length.
static long hash_word(u32 round, struct loop *loop) {
    struct scratch *s = loop->s;
    u64 word = *(u64 *)text_at(s, loop->a + round * 8), left = loop->b - round * 8;
    s->text_hash = mix_chosen(s->text_hash, left < 8 ? word << (64 - left * 8) : word);
    return 0;
}

GLOBAL u64 hash_text(u32 slot, u32 start, u32 length) {
    SCRATCH(slot);
    s->text_hash = mix(secret, length);
    REPEAT((length + 7) / 8, hash_word, start, length);
    return s->text_hash;
}

// Reads a kernel string into a region, and returns its hash.
INLINE u64 hash_string(struct scratch *s, u32 slot, const void *string) {
    long size = bpf_probe_read_kernel_str(text_at(s, SPARE * REGION_BYTES), REGION_BYTES, string);
    return hash_text(slot, SPARE * REGION_BYTES, size > 0 ? size : 0);
}

INLINE struct holder holder_of(u64 inode) {
    if (!inode)
        return (struct holder){};
    u64 device = PEEK(inode, inode, i_sb, s_dev);
    return (struct holder){PEEK(inode, inode, i_ino), device << 32 | PEEK(inode, inode, i_generation)};
}

// The start of a dentry or a mount, which holds all that a walk needs and is cheaper to read at once.
struct head {
    u64 words[6];
};

#define HEAD(head, type, owner, field) (*(type *)((u8 *)&(head) + OFFSET(owner, field)))

// Goes up one folder, until the dentry `b` or the top of the filesystem.
static long climb_towards(u32 round, struct loop *loop) {
    struct scratch *s = loop->s;
    u64 dentry = s->climb.dentry;
    s->climb.arrived = dentry == loop->b;
    s->climb.dentry = (u64)PEEK(dentry, dentry, d_parent);
    return stop_if(s->climb.arrived || s->climb.dentry == dentry);
}

// Whether the dentry can be reached through the mount.
GLOBAL int shows(u32 slot, u64 mount, u64 dentry) {
    SCRATCH(slot);
    if (PEEK(mount, mount, mnt.mnt_sb) != PEEK(dentry, dentry, d_sb))
        return false;
    s->climb.dentry = dentry;
    REPEAT(MOST_DEPTH, climb_towards, 0, (u64)PEEK(mount, mount, mnt.mnt_root));
    return s->climb.arrived;
}

// One step of a depth-first search of the launcher's mounts, for one that shows the dentry `b`.
static long search_mounts(u32 round, struct loop *loop) {
    struct scratch *s = loop->s;
    u64 mount = s->mount_search.mount, parent = mount, next = (u64)PEEK(mount, mount, mnt_mounts.next);
    if (s->mount_search.children_done) {
        parent = (u64)PEEK(mount, mount, mnt_parent);
        next = (u64)PEEK(mount, mount, mnt_child.next);
        if (mount == s->mount_search.top)
            return 1;
    }
    s->mount_search.children_done = next == parent + OFFSET(mount, mnt_mounts);
    s->mount_search.mount = s->mount_search.children_done ? parent : next - OFFSET(mount, mnt_child);
    if (!s->mount_search.children_done && shows(loop->slot, s->mount_search.mount, loop->b))
        s->mount_search.found = s->mount_search.mount;
    return stop_if(s->mount_search.found != 0);
}

// The launcher's mount that shows a dentry, or 0. A mount in a nested namespace only renames what is there.
GLOBAL u64 launcher_mount(u32 slot, u64 dentry, u64 mount) {
    SCRATCH(slot);
    struct run *run = run_at(s->decision.run);
    u64 namespace = mount ? (u64)PEEK(mount, mount, mnt_ns) : 0;
    if (!run)
        return 0;
    // The kernel's own mounts hold pipes and the like, which have no folder, and the files behind overlays.
    if (namespace == MNT_NS_INTERNAL &&
        (run->overlays != OVERLAYS_JUDGED || (u64)PEEK(dentry, dentry, d_parent) == dentry))
        return 0;
    if (namespace == run->mount_namespace)
        return mount;
    if (shows(slot, run->project_mount, dentry))
        return run->project_mount;
    // For a file under a mount of the run's own, a fingerprint covers the names above the project's mount if the file
    // is on that filesystem, and otherwise those above the root's. Any other name must not be cached.
    if (PEEK(mount, run->project_mount, mnt.mnt_sb) == PEEK(dentry, dentry, d_sb))
        s->decision.stateful = true;
    if (shows(slot, run->root_mount, dentry))
        return run->root_mount;
    s->decision.stateful = true;
    s->mount_search.mount = s->mount_search.top = run->root_mount;
    s->mount_search.found = 0;
    s->mount_search.children_done = false;
    // The tree can change under the search, and a search that loses its way must not pass for a file with no name.
    if (REPEAT(MOST_MOUNTS, search_mounts, 0, dentry) == MOST_MOUNTS)
        fail(s, FAULT_UNREADABLE);
    return s->mount_search.found;
}

// Puts one more name in front. `b` is the launcher's root dentry.
static long prepend_name(u32 round, struct loop *loop) {
    struct scratch *s = loop->s;
    u64 dentry = s->spelling.dentry, mount = s->spelling.mount;
    if (dentry == loop->b && mount == s->spelling.root_mount) {
        s->spelling.complete = true;
        return 1;
    }
    if (dentry == s->spelling.mount_root) {
        s->spelling.dentry = (u64)PEEK(mount, mount, mnt_mountpoint);
        s->spelling.mount = (u64)PEEK(mount, mount, mnt_parent);
        s->spelling.mount_root = (u64)PEEK(mount, s->spelling.mount, mnt.mnt_root);
        s->spelling.complete = s->spelling.mount == mount;
        return stop_if(s->spelling.complete);
    }
    struct head head;
    COPY(head, (void *)dentry);
    u32 sequence = HEAD(head, u32, dentry, d_seq), length = HEAD(head, u32, dentry, d_name.len);
    if (HEAD(head, u64, dentry, d_parent) == dentry) {
        s->spelling.complete = true;
        return 1;
    }
    if (length >= NAME_BYTES || length + 1 > s->spelling.start - s->spelling.floor) {
        fail(s, FAULT_PATH_TOO_LONG);
        return 1;
    }
    u32 start = s->spelling.start - length;
    bpf_probe_read_kernel(text_at(s, start), BELOW(NAME_BYTES, length), HEAD(head, void *, dentry, d_name.name));
    // A rename was under way, so the name may be half of each: read it again.
    if (sequence & 1 || PEEK(dentry, dentry, d_seq.seqcount.sequence) != sequence)
        return 0;
    s->spelling.start = start - 1;
    *text_at(s, start - 1) = '/';
    s->spelling.dentry = HEAD(head, u64, dentry, d_parent);
    return 0;
}

// Spells the path into a region. Without a mount, it is the path within its filesystem.
GLOBAL int spell_path(u32 slot, u32 region, u64 dentry, u64 mount) {
    SCRATCH(slot);
    struct run *run = run_at(s->decision.run);
    if (!run)
        return 0;
    u32 end = (region + 1) * REGION_BYTES;
    s->spelling.dentry = dentry;
    s->spelling.mount = mount;
    s->spelling.mount_root = mount ? (u64)PEEK(mount, mount, mnt.mnt_root) : 0;
    s->spelling.root_mount = run->root_mount;
    // A mount's root is not named by its folder's path and its own name, as a match hash assumes.
    if (dentry == s->spelling.mount_root || dentry == run->root_dentry)
        s->decision.stateful = true;
    s->spelling.start = end;
    s->spelling.floor = end - REGION_BYTES;
    s->spelling.complete = false;
    REPEAT(s->decision.labels_only ? 1 : MOST_DEPTH, prepend_name, 0, run->root_dentry);
    if (!s->spelling.complete && !s->decision.fault && !s->decision.labels_only)
        fail(s, FAULT_UNREADABLE);
    if (s->spelling.start == end)
        *text_at(s, --s->spelling.start) = '/';
    s->spelling.start += s->decision.labels_only;
    *name_of(s, region) = (struct text){s->spelling.start, end - s->spelling.start};
    return 0;
}

// Leaves the region empty for a file that the launcher has no name for.
INLINE void name_file(u32 slot, u32 region, u64 dentry, u64 mount) {
    u64 visible = launcher_mount(slot, dentry, mount);
    if (visible)
        spell_path(slot, region, dentry, visible);
}

// Moves `base_name` back by a byte, unless a slash is before it.
static long back_to_slash(u32 round, struct loop *loop) {
    struct scratch *s = loop->s;
    if (*text_at(s, s->base_name - 1) == '/')
        return 1;
    s->base_name--;
    return 0;
}

// Returns the length of a region's last name, which starts at `base_name`.
GLOBAL u32 find_base_name(u32 slot, u32 region) {
    SCRATCH(slot);
    struct text text = *name_of(s, region);
    s->base_name = text.start + text.length;
    REPEAT(text.length, back_to_slash);
    return text.start + text.length - s->base_name;
}

// Copies the last name of a region's text into `source_name`, or else `hop_name`, for the trail of a label.
GLOBAL int take_base_name(u32 slot, u32 region, u32 as_source) {
    SCRATCH(slot);
    u8 *name = as_source ? s->source_name : s->hop_name;
    u32 length = find_base_name(slot, region);
    __builtin_memset(name, 0, TRAIL_NAME_BYTES);
    length = length < TRAIL_NAME_BYTES ? length : TRAIL_NAME_BYTES - 1;
    bpf_probe_read_kernel(name, BELOW(TRAIL_NAME_BYTES, length), text_at(s, s->base_name));
    return 0;
}
