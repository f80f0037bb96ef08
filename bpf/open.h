// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Opening a file.
#pragma once
#include "file.h"

#define NAME_WORD(name) (*(const u64 *)(const char[8]){name})

// For a file of /proc that shows a process's memory, that process's tgid. Otherwise 0.
GLOBAL u32 process_shown_by(u64 file) {
    u64 inode = (u64)PEEK(file, file, f_inode), name = 0;
    if (PEEK(inode, inode, i_sb, s_magic) != PROC_SUPER_MAGIC || PEEK(file, file, f_path.dentry, d_name.len) > 7)
        return 0;
    bpf_probe_read_kernel_str(&name, sizeof name, PEEK(file, file, f_path.dentry, d_name.name));
    if (name != NAME_WORD("cmdline") && name != NAME_WORD("environ") && name != NAME_WORD("mem"))
        return 0;
    u64 link = (u64)PEEK(proc_inode, inode - OFFSET(proc_inode, vfs_inode), pid, tasks[PIDTYPE_PID].first);
    return link ? PEEK(task_struct, link - OFFSET(task_struct, pid_links), tgid) : 0;
}

// Reading such a file brings the labels of its process.
GLOBAL int add_shown_process(u32 slot, u64 file) {
    SCRATCH(slot);
    u32 tgid = process_shown_by(file);
    if (tgid)
        s->decision.inputs[1] = (struct holder){tgid, SPACE_PROCESS};
    return 0;
}

// The part of an open that the cache could not answer. `facts` say what kind of access it is. `no_rule` says that no
// rule applies, so that only labels and origins are left to record. False if the call must be restarted.
GLOBAL int judge_open(u32 slot, u64 file, u32 facts, u32 no_rule) {
    SCRATCH(slot);
    u64 dentry = dentry_of(file);
    u32 access = PEEK(file, file, f_mode), mode = mode_at(dentry);
    allow_asks(s);
    if (no_rule)
        skip_rules(s);
    describe_file(slot, TARGET, dentry, mount_of_file(file), facts & FACT_READ);
    struct holder *object = &s->decision.objects[TARGET];
    if (access & FMODE_CREATED)
        forget(slot, object->id, object->space);
    if (!carries_labels(mode))
        *object = (struct holder){};
    if (access & FMODE_READ) {
        s->decision.inputs[0] = *object;
        s->decision.input_dentry = dentry;
        add_shown_process(slot, file);
    }
    if (access & (FMODE_WRITE | FMODE_CREATED))
        s->decision.output = *object;
    s->decision.streams = (mode & S_IFMT) == S_IFIFO;
    judge_file(s, slot, no_rule ? 0 : facts,
               facts & FACT_CREATE  ? ATTEMPT_CREATE
               : facts & FACT_WRITE ? ATTEMPT_WRITE
                                    : ATTEMPT_READ);
    // The supervisor has been asked about a new file before it was made.
    if (!(access & FMODE_CREATED) && !is_answered(s, slot, WAIT_YIELDING))
        return false;
    if (allowed(s) && may_run(mode) && (facts & FACT_WRITE || access & FMODE_CREATED))
        mark_made(slot, object->id, object->space, true);
    return true;
}

SEC("lsm.s/file_open")
int BPF_PROG(file_open, struct file *file) {
    GOVERNED();
    struct inode *inode = file->f_inode;
    u32 access = file->f_mode, flags = file->f_flags, mode = inode->i_mode;
    // FMODE_NOACCOUNT marks the kernel's own open of the file behind an overlay. An exec is judged by its own hooks.
    if ((mode & S_IFMT) == S_IFDIR || access & FMODE_NOACCOUNT || flags & O_EXECVE)
        return 0;
    struct file_position seen = position_of(LOAD_ONCE(file->f_path.dentry), LOAD_ONCE(file->f_path.mnt));
    bool reading = access & FMODE_READ, writing = access & FMODE_WRITE || flags & O_TRUNC,
         created = access & FMODE_CREATED;
    if (!created)
        HOLD_WHILE_PAUSED(writing ? ATTEMPT_WRITE : ATTEMPT_READ, WAIT_YIELDING);
    u32 facts = reading && run->uses & USES_READS ? FACT_READ : 0;
    if (writing) {
        if (guarded_filesystem(seen.dentry->d_sb->s_magic))
            return deny_built_in(domain, ATTEMPT_TAMPER, WAIT_YIELDING);
        // A file that this open made was judged before it existed.
        if (!created && (mode & S_IFMT) != S_IFIFO && !is_harmless_device(inode))
            facts |= FACT_WRITE | FACT_CONTENT;
    }
    u32 has_effects = may_flow(run, inode, reading, writing) || (may_run(mode) && (writing || created));
    if (reading && run->uses & USES_LABELS && seen.dentry->d_sb->s_magic == PROC_SUPER_MAGIC)
        has_effects |= run->labelled[filter_index(process_shown_by(address_of(file)))];
    if (created) {
        has_effects |= run->labelled[filter_index(inode->i_ino)] | run->made[filter_index(inode->i_ino)];
        add_to_cache(creator_fingerprint(run, holder_at(seen.dentry->d_inode)));
        if (take_pending_create(run, address_of(seen.dentry), CREATE_ALLOWED))
            facts |= FACT_CREATE | FACT_WRITE;
    }
    facts = hide_value(facts);
    has_effects = hide_value(has_effects);
    if (!has_effects && !facts)
        return 0;
    fingerprint_folder(domain, run, &seen);
    u64 fingerprint = refine(seen.folder, mix_dentry(inode->i_ino ^ (u64)facts << 48, seen.dentry));
    u32 no_rule = !facts || is_cached(fingerprint);
    u64 for_reads = 0;
    if (!no_rule) {
        for_reads = facts & FACT_READ ? held_fingerprint(domain, run, seen.dentry, inode, false) : 0;
        no_rule = is_match_cached(&seen, facts);
        add_to_cache(no_rule ? fingerprint : 0);
        add_to_cache(no_rule ? for_reads : 0);
    }
    no_rule = hide_value(no_rule);
    if (no_rule && !has_effects)
        return 0;
    BEGIN(access & FMODE_WRITE ? ATTEMPT_WRITE : ATTEMPT_READ);
    if (!judge_open(slot, address_of(file), facts, no_rule))
        return restart_decision(s, domain);
    if (!no_rule && met_nothing(s)) {
        add_to_cache(fingerprint);
        cache_match(s, slot, facts);
    }
    commit_labels(slot);
    add_to_cache(allowed(s) ? for_reads : 0);
    cache_no_flow(slot);
    return conclude(s, slot, WAIT_YIELDING);
}
