// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Overlay filesystems that a run mounts. An overlay shows files under names that no rule knows, and repeats each
// operation on the real file behind it, with the credentials of whoever mounted it. Those repeats pass none of the
// `path_*` hooks, so the programs here judge them. The helper loads these only when a run first mounts an overlay.
#pragma once
#include "change.h"
#include "mmap.h"
#include "move.h"
#include "open.h"

// With any of these, mount(2) makes no filesystem: remount, bind, move, and the kinds of propagation.
#define MS_NO_FILESYSTEM (0x20 | 0x1000 | 0x2000 | 0xf << 17)
#define OVERLAY_NAME 0x79616c7265766fULL // "overlay"

// Mounting an overlay already empties its work folder, so the call waits before the filesystem exists.
INLINE int prepare_mount(u64 type) {
    GOVERNED();
    u64 name[2] = {};
    bpf_probe_read_kernel_str(name, sizeof name, (void *)type);
    if (name[0] != OVERLAY_NAME || run->overlays == OVERLAYS_JUDGED)
        return 0;
    if (run->overlays == OVERLAYS_REFUSED)
        return deny_built_in(domain, ATTEMPT_MOUNT, WAIT_SPINNING);
    if (__sync_val_compare_and_swap(&run->overlays, OVERLAYS_NONE, OVERLAYS_REQUESTED) == OVERLAYS_NONE &&
        !send_plain(REPORT_KIND_OVERLAY, ATTEMPT_MOUNT, 0, 0))
        run->overlays = OVERLAYS_NONE;
    return hold_operation(domain, UNTIL_TIMEOUT, ATTEMPT_MOUNT, WAIT_SPINNING);
}

// Since Linux 6.5 an overlay's options also pass the next hook, so a kernel that drops this one needs no other.
SEC("?lsm/sb_mount")
int BPF_PROG(mount_by_name, void *source, void *path, void *type, u64 flags) {
    // The kernel discards this old magic number, whose bits would read as flags.
    if ((flags & 0xffff0000) == 0xc0ed0000)
        flags &= 0xffff;
    return !current_domain() || flags & MS_NO_FILESYSTEM ? 0 : prepare_mount(address_of(type));
}

SEC("lsm/fs_context_parse_param")
int BPF_PROG(mount_option, struct fs_context *context) {
    return current_domain() ? prepare_mount((u64)PEEK(fs_context, context, fs_type, name)) : 0;
}

// Opens a hook that is only for runs with overlays of their own.
#define WITH_OVERLAYS()                                                                                                \
    GOVERNED();                                                                                                        \
    if (run->overlays != OVERLAYS_JUDGED)                                                                              \
    return 0

// Opens a hook on an inode, which goes on only if an overlay is repeating an operation or is being mounted.
#define BEHIND_OVERLAY()                                                                                               \
    WITH_OVERLAYS();                                                                                                   \
    if (!has_borrowed_credentials() && !in_mount())                                                                    \
    return 0

INLINE int change_behind(struct dentry *dentry, u32 facts, enum change_kind kind) {
    BEHIND_OVERLAY();
    return change(domain, address_of(dentry), 0, facts | FACT_WRITE, kind, false, WAIT_SPINNING);
}

#define ON_ENTRY(hook, facts, kind)                                                                                    \
    SEC("lsm/inode_" #hook) int BPF_PROG(overlays__##hook, struct inode *folder, struct dentry *dentry) {              \
        return change_behind(dentry, facts, kind);                                                                     \
    }

ON_ENTRY(create, FACT_CREATE, MAKES_NOTHING)
ON_ENTRY(mknod, FACT_CREATE, MAKES_NOTHING)
ON_ENTRY(mkdir, FACT_CREATE | FACT_FOLDER, MAKES_NOTHING)
ON_ENTRY(symlink, FACT_CREATE, MAKES_SYMLINK)
ON_ENTRY(unlink, FACT_UNLINK, MAKES_NOTHING)
ON_ENTRY(rmdir, FACT_UNLINK, MAKES_NOTHING)

INLINE int move_behind(struct dentry *from, struct dentry *to, enum move move) {
    BEHIND_OVERLAY();
    note_folder_move();
    BEGIN(ATTEMPT_WRITE);
    allow_asks(s)->flags = move == MOVE_LINK ? 0 : QUESTION_FLAG_RENAMES;
    if (!judge_move(slot, address_of(from), address_of(to), 0, move))
        return restart_decision(s, domain);
    if (move != MOVE_LINK && run->maps_for_writing)
        follow_moved_mappings(slot, address_of(from), OTHER);
    commit_labels(slot);
    return conclude(s, slot, WAIT_SPINNING);
}

SEC("lsm/inode_link")
int BPF_PROG(overlays__link, struct dentry *from, struct inode *folder, struct dentry *to) {
    return move_behind(from, to, MOVE_LINK);
}

// For an exchange, the kernel calls it once in each direction.
SEC("lsm/inode_rename")
int BPF_PROG(overlays__rename, struct inode *from_folder, struct dentry *from, struct inode *folder,
             struct dentry *to) {
    return move_behind(from, to, MOVE_RENAME);
}

INLINE bool is_backing_file(struct file *file) {
    return file->f_mode & FMODE_NOACCOUNT && (file->f_inode->i_mode & S_IFMT) == S_IFREG && !(file->f_flags & O_EXECVE);
}

SEC("lsm.s/file_open")
int BPF_PROG(overlays__open, struct file *file) {
    WITH_OVERLAYS();
    if (!is_backing_file(file))
        return 0;
    u32 facts =
        (file->f_mode & FMODE_READ ? FACT_READ : 0) | (file->f_mode & FMODE_WRITE ? FACT_WRITE | FACT_CONTENT : 0);
    BEGIN(facts & FACT_WRITE ? ATTEMPT_WRITE : ATTEMPT_READ);
    if (!judge_open(slot, address_of(file), facts, false))
        return restart_decision(s, domain);
    commit_labels(slot);
    return conclude(s, slot, WAIT_YIELDING);
}

SEC("lsm/file_permission")
int BPF_PROG(overlays__transfer, struct file *file, int mask) {
    WITH_OVERLAYS();
    bool writing = mask & MAY_WRITE;
    if (!(run->uses & (USES_LABELS | USES_WRITE_GATES)) || !is_backing_file(file))
        return 0;
    BEGIN(writing ? ATTEMPT_WRITE : ATTEMPT_READ);
    judge_transfer(slot, address_of(file), !writing, writing, writing ? HELD_WRITE : HELD_READ);
    return conclude_transfer(s, slot, 0, commit_transfer(s, slot, run, writing), WAIT_SPINNING);
}

// A shared mapping of a file that is open for writing counts as writable, since mprotect() could make it so.
SEC("lsm.s/mmap_file")
int BPF_PROG(overlays__mmap, struct file *file, unsigned long asked, unsigned long protection, unsigned long flags) {
    WITH_OVERLAYS();
    if (!(run->uses & (USES_LABELS | USES_WRITE_GATES)) || IS_NULL(file) ||
        file->f_inode->i_sb->s_magic != OVERLAYFS_SUPER_MAGIC)
        return 0;
    bool writing = flags & MAP_SHARED && file->f_mode & FMODE_WRITE;
    u64 behind = mapped_file(file);
    return judge_mapping(run, behind, behind, writing ? HELD_WRITE | HELD_READ : HELD_READ,
                         flags & MAP_SHARED && run->uses & USES_LABELS, WAIT_YIELDING);
}
