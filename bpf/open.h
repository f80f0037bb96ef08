// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Opening a file.
#pragma once
#include "file.h"

// The part of an open that no fast path could answer. `facts` are what the rules see of it, and `quiet` says
// that they are known to have nothing to say.
GLOBAL int judge_open(u32 slot, u64 file, u32 facts, u32 quiet) {
    SCRATCH(slot);
    u64 dentry = (u64)PEEK(file, file, f_path.dentry);
    u32 access = PEEK(file, file, f_mode), mode = mode_at(dentry);
    if (quiet)
        skip_rules(s);
    describe_file(slot, TARGET, dentry, mount_of(PEEK(file, file, f_path.mnt)), facts & FACT_READ);
    struct holder *object = &s->is.objects[TARGET];
    if (access & FMODE_CREATED)
        forget(slot, object->id, object->space);
    if (!carries_labels(mode))
        *object = (struct holder){};
    if (access & FMODE_READ) {
        s->is.inputs[0] = *object;
        s->is.input_dentry = dentry;
    }
    if (access & (FMODE_WRITE | FMODE_CREATED))
        s->is.output = *object;
    s->is.streams = (mode & S_IFMT) == S_IFIFO;
    judge_file(s, slot, quiet ? 0 : facts,
               facts & FACT_CREATE  ? ATTEMPT_CREATE
               : facts & FACT_WRITE ? ATTEMPT_WRITE
                                    : ATTEMPT_READ);
    if (allowed(s) && may_run(mode) && (facts & FACT_WRITE || access & FMODE_CREATED))
        mark_made(slot, object->id, object->space, true);
    return 0;
}

SEC("lsm.s/file_open")
int BPF_PROG(file_open, struct file *file) {
    GOVERNED();
    struct inode *inode = file->f_inode;
    u32 access = file->f_mode, flags = file->f_flags, mode = inode->i_mode;
    // The second kind is the kernel's own: the file behind an overlay.
    if ((mode & S_IFMT) == S_IFDIR || access & FMODE_NOACCOUNT || flags & O_EXECVE)
        return 0;
    bool reading = access & FMODE_READ, writing = access & FMODE_WRITE || flags & O_TRUNC,
         created = access & FMODE_CREATED;
    u32 facts = reading && run->uses & USES_READS ? FACT_READ : 0;
    if (writing) {
        if (guarded_filesystem(inode->i_sb->s_magic))
            return guard(domain, ATTEMPT_TAMPER, WAIT_YIELDING);
        // A file that this open made was judged before it existed.
        if (!created && (mode & S_IFMT) != S_IFIFO && !is_harmless_device(inode))
            facts |= FACT_WRITE | FACT_CONTENT;
    }
    u32 acts = may_flow(run, inode, reading, writing) || (may_run(mode) && (writing || created));
    if (created) {
        acts |= run->labelled[filter_index(inode->i_ino)] | run->made[filter_index(inode->i_ino)];
        remember_quiet(creator_print(run, holder_at(inode)));
        if (settle_doubt(run, address_of(file->f_path.dentry), false))
            facts |= FACT_CREATE | FACT_WRITE;
    }
    facts = blur(facts);
    acts = blur(acts);
    if (!acts && !facts && !run->paused)
        return 0;
    u64 policy = policy_print(domain, run, 0);
    struct sighting seen = sight(domain, run, file->f_path.dentry, file->f_path.mnt);
    u64 fingerprint = refine(seen.folder, mix_dentry(inode->i_ino ^ (u64)facts << 48, seen.dentry));
    u32 quiet = !facts || is_quiet(fingerprint);
    u64 sourced = 0;
    if (!quiet) {
        sourced = facts & FACT_READ ? held_print(domain, run, seen.dentry, inode, false) : 0;
        quiet = is_familiar(run, &seen, facts);
        remember_quiet(quiet ? fingerprint : 0);
        remember_quiet(quiet ? sourced : 0);
    }
    quiet = blur(quiet);
    if (quiet && !acts && !run->paused)
        return 0;
    BEGIN(domain, run, access & FMODE_WRITE ? ATTEMPT_WRITE : ATTEMPT_READ, WAIT_YIELDING);
    // A pause ends with a change of policy.
    quiet &= s->is.policy == policy;
    judge_open(slot, address_of(file), facts, quiet);
    if (!quiet && met_nothing(s)) {
        remember_quiet(fingerprint);
        make_familiar(s, slot, &seen, facts);
    }
    commit_labels(slot);
    remember_quiet(allowed(s) ? sourced : 0);
    remember_settled(slot);
    return conclude(s, slot, WAIT_YIELDING);
}
