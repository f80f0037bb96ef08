// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Creating, deleting and changing a file by its name.
#pragma once
#include "file.h"

// What a change makes of a file as a program.
enum making { MAKES_NOTHING, MAKES_PROGRAM, MAKES_SYMLINK, UNLINKS_SYMLINK };

// `seen` has no folder where a hook has no mount.
INLINE int change(const struct domain *domain, const struct sighting *seen, u64 dentry, u64 mount, u32 facts,
                  enum making making, enum patience patience) {
    struct run *run = run_of(domain);
    u32 op = facts & FACT_CREATE ? ATTEMPT_CREATE : facts & FACT_UNLINK ? ATTEMPT_UNLINK : ATTEMPT_WRITE;
    if (!run)
        return 0;
    if (guarded_filesystem(PEEK(dentry, dentry, d_sb, s_magic)))
        return guard(domain, ATTEMPT_TAMPER, patience);
    if (making == MAKES_NOTHING && is_familiar(run, seen, facts))
        return patience == WAIT_AT_INODE ? allow_at_inode(run) : 0;
    BEGIN(domain, run, op, patience);
    describe_file(slot, TARGET, dentry, mount, false);
    judge_file(s, slot, facts, op);
    make_familiar(s, slot, seen, facts);
    commit_gates(slot);
    if (making == UNLINKS_SYMLINK && allowed(s)) {
        rebind_symlink(slot, dentry, TARGET);
    } else if (making != MAKES_NOTHING && allowed(s)) {
        struct holder made = making == MAKES_SYMLINK ? symlink_holder(s, slot, dentry) : s->is.objects[TARGET];
        mark_made(slot, made.id, made.space, making == MAKES_SYMLINK);
    }
    return patience == WAIT_AT_INODE ? conclude_at_inode(s, slot, dentry) : conclude(s, slot, patience);
}

INLINE int change_name(const struct path *through, struct dentry *dentry, u32 facts, enum making making,
                       enum patience patience) {
    GOVERNED();
    struct sighting seen = making == MAKES_SYMLINK ? (struct sighting){} : sight(domain, run, dentry, through->mnt);
    return change(domain, &seen, address_of(dentry), mount_at(through), facts | FACT_WRITE, making, patience);
}

// It makes a program if it is of a program's `content`, or if `mode` lets the file run.
INLINE int change_file(const struct path *path, u32 facts, bool content, u32 mode) {
    if (!current_domain())
        return 0;
    struct dentry *dentry = path->dentry;
    u32 before = dentry->d_inode->i_mode;
    bool program = may_run(before) ? content : may_run(before | mode);
    return is_harmless_device(dentry->d_inode) ? 0 : change_name(path, dentry, facts, program, WAIT_SPINNING);
}

// Judges the creation afresh. Returns whether it is denied.
GLOBAL int judge_creation(u32 slot, u32 facts) {
    SCRATCH(slot);
    s->is.probes = s->is.firings = s->is.effects = s->is.denied = s->is.kills = 0;
    judge_file(s, slot, facts, ATTEMPT_CREATE);
    return s->is.denied;
}

SEC("lsm/path_mknod")
int BPF_PROG(path_mknod, const struct path *folder, struct dentry *dentry, u16 mode) {
    struct domain *domain = current_domain();
    struct run *run = domain ? run_of(domain) : NULL;
    unsigned long magic = run ? dentry->d_sb->s_magic : 0;
    if (!run || magic == PROC_SUPER_MAGIC)
        return 0;
    if (guarded_filesystem(magic))
        return guard(domain, ATTEMPT_TAMPER, WAIT_SPINNING);
    struct sighting seen = sight(domain, run, dentry, folder->mnt);
    if (is_familiar(run, &seen, FACT_CREATE | FACT_WRITE))
        return allow_at_inode(run);
    struct doubt doubt = {address_of(dentry), mount_at(folder)};
    bool doubtful = is_doubtful(doubt.dentry, magic, mode), regular = (mode & S_IFMT) == S_IFREG;
    BEGIN(domain, run, ATTEMPT_CREATE, WAIT_SPINNING);
    describe_file(slot, TARGET, doubt.dentry, doubt.mount, false);
    doubt.denied = judge_creation(slot, FACT_CREATE | FACT_WRITE);
    make_familiar(s, slot, &seen, FACT_CREATE | FACT_WRITE);
    // A file that may not be written is denied whether or not it exists.
    if (doubtful && doubt.denied && !s->is.kills) {
        doubtful = !judge_creation(slot, FACT_WRITE | FACT_CONTENT);
        judge_creation(slot, FACT_CREATE | FACT_WRITE);
    }
    if (doubtful) {
        if ((s->is.firings || s->is.effects) && bpf_map_update_elem(&doubts, new_thread_key(s), &doubt, BPF_ANY)) {
            fail(s, FAULT_FULL);
            s->is.denied = false;
        }
        s->is.firings = s->is.effects = s->is.kills = 0;
    }
    commit_gates(slot);
    return regular ? conclude_at_inode(s, slot, doubt.dentry) : conclude(s, slot, WAIT_SPINNING);
}

// A filesystem ends its lookup here. With no inode, the file does not exist and the denial stands.
SEC("?fentry/d_splice_alias")
int BPF_PROG(report_denied_creation, struct inode *inode, struct dentry *dentry) {
    struct domain *domain = current_domain();
    struct run *run = domain ? run_of(domain) : NULL;
    u64 name = run ? address_of(dentry) : 0, mount = run ? settle_doubt(run, name, true) : 0;
    u32 slot = mount && !address_of(inode) ? claim() : -1;
    SCRATCH(slot);
    describe_file(slot, TARGET, name, mount, false);
    judge_creation(slot, FACT_CREATE | FACT_WRITE);
    conclude(s, slot, WAIT_SPINNING);
    return 0;
}

SEC("lsm/path_mkdir")
int BPF_PROG(path_mkdir, const struct path *folder, struct dentry *dentry) {
    return change_name(folder, dentry, FACT_CREATE, MAKES_NOTHING, WAIT_SPINNING);
}

SEC("lsm/path_symlink")
int BPF_PROG(path_symlink, const struct path *folder, struct dentry *dentry) {
    return change_name(folder, dentry, FACT_CREATE, MAKES_SYMLINK, WAIT_AT_INODE);
}

SEC("lsm/path_unlink")
int BPF_PROG(path_unlink, const struct path *folder, struct dentry *dentry) {
    if (!current_domain())
        return 0;
    bool symlink = (mode_at(address_of(dentry)) & S_IFMT) == S_IFLNK;
    return change_name(folder, dentry, FACT_UNLINK, symlink ? UNLINKS_SYMLINK : MAKES_NOTHING, WAIT_AT_INODE);
}

SEC("lsm/path_rmdir")
int BPF_PROG(path_rmdir, const struct path *folder, struct dentry *dentry) {
    return change_name(folder, dentry, FACT_UNLINK, MAKES_NOTHING, WAIT_AT_INODE);
}

SEC("lsm/path_chmod")
int BPF_PROG(path_chmod, const struct path *path, u16 mode) {
    return change_file(path, 0, false, mode);
}

SEC("lsm/path_chown")
int BPF_PROG(path_chown, const struct path *path) {
    return change_file(path, 0, false, 0);
}

#define KERNEL_STACK_BYTES (1 << 16)

// truncate() has its path on the stack. On 6.1 ftruncate() and O_TRUNC come here too, with that of an open file.
SEC("lsm/path_truncate")
int BPF_PROG(path_truncate, const struct path *path) {
    if (!current_domain())
        return 0;
    bool by_name = address_of(path) - (u64)PEEK(task_struct, bpf_get_current_task(), stack) < KERNEL_STACK_BYTES;
    return change_file(path, by_name ? 0 : FACT_CONTENT | FACT_HELD, true, 0);
}

SEC("?lsm/file_truncate")
int BPF_PROG(file_truncate, struct file *file) {
    return change_file(&file->f_path, FACT_CONTENT | FACT_HELD, false, 0);
}

// Times and attributes have hooks only on dentries. An overlay repeats each on its own layer, as someone else.
INLINE int change_dentry(u64 dentry, bool attribute, enum patience patience) {
    struct domain *domain = current_domain();
    u64 task = bpf_get_current_task();
    bool borrowed = PEEK(task_struct, task, cred) != PEEK(task_struct, task, real_cred);
    if (!domain || (borrowed && !(PEEK(task_struct, task, flags) & PF_IO_WORKER)))
        return 0;
    u32 mode = mode_at(dentry);
    // An access control list can make a file executable.
    bool program = attribute && (mode & S_IFMT) == S_IFREG && !may_run(mode);
    return (mode & S_IFMT) == S_IFCHR ? 0
                                      : change(domain, &(struct sighting){}, dentry, 0, FACT_WRITE, program, patience);
}

// The hook has gained a first argument since 6.1. The word before the arguments says how many there are.
SEC("lsm.s/inode_setattr")
int inode_setattr(u64 *arguments) {
    if (!current_domain())
        return 0;
    u64 first = address_of(arguments), count, last[2];
    COPY(count, (void *)first - sizeof count);
    COPY(last, (void *)first + (count - 2) * sizeof count);
    u32 valid = PEEK(iattr, last[1], ia_valid);
    return valid & ATTR_NOT_TIMES || !(valid & ATTR_TIMES) ? 0 : change_dentry(last[0], false, WAIT_YIELDING);
}

SEC("lsm.s/inode_setxattr")
int BPF_PROG(inode_setxattr, void *idmap, struct dentry *dentry) {
    return current_domain() ? change_dentry(address_of(dentry), true, WAIT_YIELDING) : 0;
}

SEC("?lsm/inode_set_acl")
int BPF_PROG(inode_set_acl, void *idmap, struct dentry *dentry) {
    return current_domain() ? change_dentry(address_of(dentry), true, WAIT_SPINNING) : 0;
}

SEC("?lsm/inode_remove_acl")
int BPF_PROG(inode_remove_acl, void *idmap, struct dentry *dentry) {
    return current_domain() ? change_dentry(address_of(dentry), false, WAIT_SPINNING) : 0;
}

// chattr(1) and file_setattr(2).
SEC("?lsm/inode_file_setattr")
int BPF_PROG(inode_file_setattr, struct dentry *dentry) {
    return current_domain() ? change_dentry(address_of(dentry), false, WAIT_SPINNING) : 0;
}

SEC("lsm/inode_removexattr")
int BPF_PROG(inode_removexattr, void *idmap, struct dentry *dentry) {
    return current_domain() ? change_dentry(address_of(dentry), false, WAIT_SPINNING) : 0;
}
