// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Creating, deleting and changing a file by its name.
#pragma once
#include "file.h"
#include "syscall.h"

// A program or symlink that the run made opens no gate and earns no exemption, so a change that makes one is recorded.
enum change_kind { MAKES_NOTHING, MAKES_PROGRAM, MAKES_SYMLINK, UNLINKS_SYMLINK };

// Judges a change of one file. `mount` is 0 where the hook is not told the mount. `caches` says that the hook looks for
// the match hash in the cache.
INLINE int change(const struct domain *domain, u64 dentry, u64 mount, u32 facts, enum change_kind change_kind,
                  bool caches, enum wait_mode wait_mode) {
    u32 op = facts & FACT_CREATE ? ATTEMPT_CREATE : facts & FACT_UNLINK ? ATTEMPT_UNLINK : ATTEMPT_WRITE;
    if (guarded_filesystem(PEEK(dentry, dentry, d_sb, s_magic)))
        return deny_built_in(domain, ATTEMPT_TAMPER, wait_mode);
    BEGIN(op);
    describe_file(slot, TARGET, dentry, mount, false);
    if (!(facts & FACT_HELD))
        allow_asks(s);
    judge_file(s, slot, facts, op);
    if (!is_answered(s, slot, WAIT_SPINNING))
        return restart_decision(s, domain);
    if (caches)
        cache_match(s, slot, facts);
    commit_gates(slot);
    if (change_kind == UNLINKS_SYMLINK && allowed(s)) {
        rebind_symlink(slot, dentry, TARGET);
    } else if (change_kind != MAKES_NOTHING && allowed(s)) {
        struct holder made =
            change_kind == MAKES_SYMLINK ? symlink_holder(s, slot, dentry) : s->decision.objects[TARGET];
        mark_made(slot, made.id, made.space, change_kind == MAKES_SYMLINK);
    }
    return wait_mode == WAIT_AT_INODE ? conclude_at_inode(s, slot, dentry) : conclude(s, slot, wait_mode);
}

INLINE int change_name(struct domain *domain, struct run *run, struct file_position *seen, u32 facts,
                       enum change_kind change_kind, enum wait_mode wait_mode) {
    if (!(facts & FACT_HELD))
        HOLD_WHILE_PAUSED(ATTEMPT_WRITE, WAIT_SPINNING);
    facts |= FACT_WRITE;
    if (change_kind == MAKES_NOTHING && !guarded_filesystem(seen->parent->d_sb->s_magic)) {
        fingerprint_folder(domain, run, seen);
        if (is_match_cached(seen, facts))
            return wait_mode == WAIT_AT_INODE ? allow_at_inode(run) : 0;
    }
    return change(domain, address_of(seen->dentry), mount_at(seen), facts, change_kind, change_kind != MAKES_SYMLINK,
                  wait_mode);
}

// Judges a new or a deleted entry of a folder.
INLINE int change_entry(const struct path *folder, struct dentry *dentry, u32 facts, enum change_kind change_kind,
                        enum wait_mode wait_mode) {
    GOVERNED();
    struct file_position seen = position_of(dentry, BPF_CORE_READ(folder, mnt));
    return change_name(domain, run, &seen, facts, change_kind, wait_mode);
}

// Judges a change of a file that exists. The result counts as a program of the run's making if this changes a program's
// `content`, or if the new `mode` lets the file run.
INLINE int change_file(const struct path *path, u32 facts, bool content, u32 mode) {
    GOVERNED();
    struct file_position seen = position_of(LOAD_ONCE(path->dentry), BPF_CORE_READ(path, mnt));
    struct inode *inode = seen.dentry->d_inode;
    u32 before = inode->i_mode, program = hide_value(may_run(before) ? content : may_run(before | mode));
    return is_harmless_device(inode) ? 0 : change_name(domain, run, &seen, facts, program != 0, WAIT_SPINNING);
}

// Judges the creation afresh. Returns whether it is denied.
GLOBAL int judge_creation(u32 slot, u32 facts) {
    SCRATCH(slot);
    reset_verdict(s);
    judge_file(s, slot, facts, ATTEMPT_CREATE);
    return s->decision.denied;
}

SEC("lsm/path_mknod")
int BPF_PROG(path_mknod, const struct path *folder, struct dentry *dentry, u16 mode) {
    GOVERNED();
    struct file_position seen = position_of(dentry, BPF_CORE_READ(folder, mnt));
    unsigned long magic = seen.parent->d_sb->s_magic;
    if (magic == PROC_SUPER_MAGIC)
        return 0;
    if (guarded_filesystem(magic))
        return deny_built_in(domain, ATTEMPT_TAMPER, WAIT_SPINNING);
    int held = run->paused ? hold_operation(domain, UNTIL_RESUMED, ATTEMPT_CREATE, WAIT_SPINNING) : 0;
    if (held) {
        note_restarted_create(run, address_of(dentry));
        return held;
    }
    fingerprint_folder(domain, run, &seen);
    if (is_match_cached(&seen, FACT_CREATE | FACT_WRITE))
        return allow_at_inode(run);
    struct pending_create pending = {address_of(dentry), mount_at(&seen)};
    bool may_exist = may_exist_unseen(pending.dentry, magic, mode), regular = (mode & S_IFMT) == S_IFREG;
    BEGIN(ATTEMPT_CREATE);
    describe_file(slot, TARGET, pending.dentry, pending.mount, false);
    allow_asks(s);
    pending.verdict = judge_creation(slot, FACT_CREATE | FACT_WRITE) ? CREATE_DENIED : CREATE_ALLOWED;
    if (!is_answered(s, slot, WAIT_SPINNING)) {
        note_restarted_create(run, pending.dentry);
        return restart_decision(s, domain);
    }
    // The supervisor has given its own reason for a refusal.
    if (pending.verdict == CREATE_ALLOWED && s->decision.denied)
        may_exist = false;
    cache_match(s, slot, FACT_CREATE | FACT_WRITE);
    // A file that may not be written is denied whether or not it exists.
    if (may_exist && s->decision.denied && !s->decision.kills) {
        may_exist = !judge_creation(slot, FACT_WRITE | FACT_CONTENT);
        judge_creation(slot, FACT_CREATE | FACT_WRITE);
    }
    if (may_exist) {
        if ((s->decision.firings || s->decision.effects) &&
            bpf_map_update_elem(&pending_creates, new_thread_key(s), &pending, BPF_ANY)) {
            fail(s, FAULT_FULL);
            s->decision.denied = false;
        }
        s->decision.firings = s->decision.effects = s->decision.kills = 0;
    }
    commit_gates(slot);
    return regular ? conclude_at_inode(s, slot, pending.dentry) : conclude(s, slot, WAIT_SPINNING);
}

// Reports a creation that `path_mknod` denied before the file was looked up. A filesystem ends its lookup here. With no
// inode, the file does not exist and the denial stands.
SEC("?fentry/d_splice_alias")
int BPF_PROG(report_denied_creation, struct inode *inode, struct dentry *dentry) {
    GOVERNED();
    if (!has_thread_entry(run))
        return 0;
    u64 name = address_of(dentry), mount = take_pending_create(run, name, CREATE_DENIED);
    if (take_pending_create(run, name, CREATE_RESTARTS))
        mark_signal_pending();
    u32 slot = mount && !address_of(inode) ? take_scratch() : -1;
    SCRATCH(slot);
    describe_file(slot, TARGET, name, mount, false);
    judge_creation(slot, FACT_CREATE | FACT_WRITE);
    conclude(s, slot, WAIT_SPINNING);
    return 0;
}

SEC("lsm/path_mkdir")
int BPF_PROG(path_mkdir, const struct path *folder, struct dentry *dentry) {
    return change_entry(folder, dentry, FACT_CREATE | FACT_FOLDER, MAKES_NOTHING, WAIT_SPINNING);
}

SEC("lsm/path_symlink")
int BPF_PROG(path_symlink, const struct path *folder, struct dentry *dentry) {
    return change_entry(folder, dentry, FACT_CREATE, MAKES_SYMLINK, WAIT_AT_INODE);
}

SEC("lsm/path_unlink")
int BPF_PROG(path_unlink, const struct path *folder, struct dentry *dentry) {
    GOVERNED();
    struct file_position seen = position_of(dentry, LOAD_ONCE(folder->mnt));
    struct inode *inode = dentry->d_inode;
    bool symlink = inode && (inode->i_mode & S_IFMT) == S_IFLNK;
    return change_name(domain, run, &seen, FACT_UNLINK, symlink ? UNLINKS_SYMLINK : MAKES_NOTHING, WAIT_AT_INODE);
}

SEC("lsm/path_rmdir")
int BPF_PROG(path_rmdir, const struct path *folder, struct dentry *dentry) {
    return change_entry(folder, dentry, FACT_UNLINK, MAKES_NOTHING, WAIT_AT_INODE);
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
GLOBAL u32 truncation_facts(u64 path) {
    bool by_name = path - (u64)PEEK(task_struct, bpf_get_current_task(), stack) < KERNEL_STACK_BYTES;
    return by_name ? 0 : FACT_CONTENT | FACT_HELD;
}

SEC("lsm/path_truncate")
int BPF_PROG(path_truncate, const struct path *path) {
    return current_domain() ? change_file(path, truncation_facts(address_of(path)), true, 0) : 0;
}

SEC("?lsm/file_truncate")
int BPF_PROG(file_truncate, struct file *file) {
    return change_file(&file->f_path, FACT_CONTENT | FACT_HELD, false, 0);
}

// The hooks for times and attributes are given a dentry and no mount. An overlay filesystem repeats each change on the
// file behind it, with borrowed credentials, and that is judged again only where the run has mounted an overlay itself.
INLINE int change_dentry(u64 dentry, bool attribute, enum wait_mode wait_mode) {
    STILL_GOVERNED();
    bool worker = PEEK(task_struct, bpf_get_current_task(), flags) & PF_IO_WORKER;
    if (has_borrowed_credentials() && !worker && run->overlays != OVERLAYS_JUDGED)
        return 0;
    HOLD_WHILE_PAUSED(ATTEMPT_WRITE, WAIT_SPINNING);
    u32 mode = mode_at(dentry);
    // An access control list can make a file executable.
    bool program = attribute && (mode & S_IFMT) == S_IFREG && !may_run(mode);
    return (mode & S_IFMT) == S_IFCHR ? 0 : change(domain, dentry, 0, FACT_WRITE, program, false, wait_mode);
}

// The hook has gained a first argument since 6.1. The word before the arguments says how many there are.
SEC("lsm.s/inode_setattr")
int inode_setattr(u64 *arguments) {
    GOVERNED();
    u64 first = address_of(arguments), count, last[2];
    COPY(count, (void *)first - sizeof count);
    COPY(last, (void *)first + (count - 2) * sizeof count);
    u32 valid = PEEK(iattr, last[1], ia_valid);
    // The hooks on paths have seen any other change, except behind an overlay.
    bool behind_overlay = run->overlays == OVERLAYS_JUDGED && has_borrowed_credentials();
    bool unseen = valid & ATTR_NOT_TIMES ? behind_overlay : valid & ATTR_TIMES;
    return unseen ? change_dentry(last[0], valid & ATTR_MODE, WAIT_YIELDING) : 0;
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
