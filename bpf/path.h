// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Spells a file's path as the launcher sees it, and takes such texts apart.
#pragma once
#include "claim.h"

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
    s->key.id = mix_chosen(s->key.id, left < 8 ? word << (64 - left * 8) : word);
    return 0;
}

GLOBAL u64 hash_text(u32 slot, u32 start, u32 length) {
    SCRATCH(slot);
    s->key.id = mix(secret, length);
    REPEAT((length + 7) / 8, hash_word, start, length);
    return s->key.id;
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

static long climb_to_root(u32 round, struct loop *loop) {
    struct scratch *s = loop->s;
    u64 dentry = s->up.dentry;
    s->up.done = dentry == loop->b;
    s->up.dentry = (u64)PEEK(dentry, dentry, d_parent);
    return stop_if(s->up.done || s->up.dentry == dentry);
}

// Whether the dentry can be reached through the mount.
GLOBAL int shows(u32 slot, u64 mount, u64 dentry) {
    SCRATCH(slot);
    if (PEEK(mount, mount, mnt.mnt_sb) != PEEK(dentry, dentry, d_sb))
        return false;
    s->up.dentry = dentry;
    REPEAT(MOST_DEPTH, climb_to_root, 0, (u64)PEEK(mount, mount, mnt.mnt_root));
    return s->up.done;
}

// Visits the launcher's mounts depth first. `up.mount` is the last one, and `up.floor` says that its children are done.
static long search_mounts(u32 round, struct loop *loop) {
    struct scratch *s = loop->s;
    u64 mount = s->up.mount, parent = mount, next = (u64)PEEK(mount, mount, mnt_mounts.next);
    if (s->up.floor) {
        parent = (u64)PEEK(mount, mount, mnt_parent);
        next = (u64)PEEK(mount, mount, mnt_child.next);
        if (mount == s->up.mount_root)
            return 1;
    }
    s->up.floor = next == parent + OFFSET(mount, mnt_mounts);
    s->up.mount = s->up.floor ? parent : next - OFFSET(mount, mnt_child);
    if (!s->up.floor && shows(loop->slot, s->up.mount, loop->b))
        s->up.found = s->up.mount;
    return stop_if(s->up.found != 0);
}

// The launcher's mount that shows a dentry, or 0. A mount in a nested namespace only renames what is there.
GLOBAL u64 launcher_mount(u32 slot, u64 dentry, u64 mount) {
    SCRATCH(slot);
    struct run *run = item(&runs, s->is.run);
    u64 namespace = mount ? (u64)PEEK(mount, mount, mnt_ns) : 0;
    if (!run || namespace == MNT_NS_INTERNAL)
        return 0;
    if (namespace == run->mount_namespace)
        return mount;
    if (shows(slot, run->project_mount, dentry))
        return run->project_mount;
    // The cache of verdicts watches only the project's mount on behalf of a nested one, or else the root's.
    if (PEEK(mount, run->project_mount, mnt.mnt_sb) == PEEK(dentry, dentry, d_sb))
        s->is.stateful = true;
    if (shows(slot, run->root_mount, dentry))
        return run->root_mount;
    s->is.stateful = true;
    s->up.mount = s->up.mount_root = run->root_mount;
    s->up.found = s->up.floor = 0;
    // The tree can change under the search, and a search that loses its way must not pass for a file with no name.
    if (REPEAT(MOST_MOUNTS, search_mounts, 0, dentry) == MOST_MOUNTS)
        fail(s, FAULT_UNREADABLE);
    return s->up.found;
}

// Puts one more name in front. `b` is the launcher's root dentry.
static long prepend_name(u32 round, struct loop *loop) {
    struct scratch *s = loop->s;
    u64 dentry = s->up.dentry, mount = s->up.mount;
    if (dentry == loop->b && mount == s->up.found) {
        s->up.done = true;
        return 1;
    }
    if (dentry == s->up.mount_root) {
        s->up.dentry = (u64)PEEK(mount, mount, mnt_mountpoint);
        s->up.mount = (u64)PEEK(mount, mount, mnt_parent);
        s->up.mount_root = (u64)PEEK(mount, s->up.mount, mnt.mnt_root);
        s->up.done = s->up.mount == mount;
        return stop_if(s->up.done);
    }
    struct head head;
    COPY(head, (void *)dentry);
    u32 sequence = HEAD(head, u32, dentry, d_seq), length = HEAD(head, u32, dentry, d_name.len);
    if (HEAD(head, u64, dentry, d_parent) == dentry) {
        s->up.done = true;
        return 1;
    }
    if (length >= NAME_BYTES || length + 1 > s->up.start - s->up.floor) {
        fail(s, FAULT_PATH_TOO_LONG);
        return 1;
    }
    u32 start = s->up.start - length;
    bpf_probe_read_kernel(text_at(s, start), BELOW(NAME_BYTES, length), HEAD(head, void *, dentry, d_name.name));
    // A rename was under way, so the name may be half of each: read it again.
    if (sequence & 1 || PEEK(dentry, dentry, d_seq.seqcount.sequence) != sequence)
        return 0;
    s->up.start = start - 1;
    *text_at(s, start - 1) = '/';
    s->up.dentry = HEAD(head, u64, dentry, d_parent);
    return 0;
}

// Spells the path into a region. Without a mount, it is the path within its filesystem.
GLOBAL int spell_path(u32 slot, u32 region, u64 dentry, u64 mount) {
    SCRATCH(slot);
    struct run *run = item(&runs, s->is.run);
    if (!run)
        return 0;
    u32 end = (region + 1) * REGION_BYTES;
    s->up.dentry = dentry;
    s->up.mount = mount;
    s->up.mount_root = mount ? (u64)PEEK(mount, mount, mnt.mnt_root) : 0;
    s->up.found = run->root_mount;
    // Its name does not follow from its folder's, as likeness.h assumes.
    if (dentry == s->up.mount_root || dentry == run->root_dentry)
        s->is.stateful = true;
    s->up.start = end;
    s->up.floor = end - REGION_BYTES;
    s->up.done = false;
    REPEAT(s->is.brief ? 1 : MOST_DEPTH, prepend_name, 0, run->root_dentry);
    if (!s->up.done && !s->is.fault && !s->is.brief)
        fail(s, FAULT_UNREADABLE);
    if (s->up.start == end)
        *text_at(s, --s->up.start) = '/';
    s->up.start += s->is.brief;
    *name_of(s, region) = (struct text){s->up.start, end - s->up.start};
    return 0;
}

// Leaves the region empty for a file that the launcher has no name for.
INLINE void name_file(u32 slot, u32 region, u64 dentry, u64 mount) {
    u64 visible = launcher_mount(slot, dentry, mount);
    if (visible)
        spell_path(slot, region, dentry, visible);
}

// Finds where the last name of a text starts. `up.start` is the candidate.
static long back_to_slash(u32 round, struct loop *loop) {
    struct scratch *s = loop->s;
    if (*text_at(s, s->up.start - 1) == '/')
        return 1;
    s->up.start--;
    return 0;
}

// Returns the length of a region's last name, which starts at `up.start`.
GLOBAL u32 find_base_name(u32 slot, u32 region) {
    SCRATCH(slot);
    struct text text = *name_of(s, region);
    s->up.start = text.start + text.length;
    REPEAT(text.length, back_to_slash);
    return text.start + text.length - s->up.start;
}

// Copies the last name of a region's text for a trail.
GLOBAL int take_base_name(u32 slot, u32 region, u32 as_source) {
    SCRATCH(slot);
    u8 *name = as_source ? s->source_name : s->hop_name;
    u32 length = find_base_name(slot, region);
    __builtin_memset(name, 0, TRAIL_NAME_BYTES);
    length = length < TRAIL_NAME_BYTES ? length : TRAIL_NAME_BYTES - 1;
    bpf_probe_read_kernel(name, BELOW(TRAIL_NAME_BYTES, length), text_at(s, s->up.start));
    return 0;
}
