// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Reads and writes of files that are open already. They move labels, make gates stale, and meet the rules
// that depend on labels.
#pragma once
#include "file.h"
#include "network.h"
#include "syscall.h"

// A file that was opened before a layer was added has not been tried against that layer's label sources. A read does
// that, and no rule denies it.
#define HELD_READ (FACT_READ | FACT_HELD)

// The kernel's reading of a program is part of an exec, which brings labels in its own way.
INLINE bool meets_sources(const struct run *run, struct file *file) {
    return (run->uses & (USES_LABELS | USES_READS)) == (USES_LABELS | USES_READS) && !(file->f_flags & O_EXECVE);
}

// Moves labels. With `facts`, a write also moves gates and meets the rules on labels.
GLOBAL int judge_transfer(u32 slot, u64 file, u32 reading, u32 writing, u32 facts) {
    SCRATCH(slot);
    u64 dentry = dentry_of(file);
    if (!facts)
        skip_rules(s);
    if (facts == HELD_READ)
        s->decision.last_action = ACTION_LABEL;
    s->decision.streams = (mode_at(dentry) & S_IFMT) == S_IFIFO;
    describe_file(slot, TARGET, dentry, mount_of_file(file), facts == HELD_READ);
    if (reading)
        s->decision.inputs[0] = s->decision.objects[TARGET];
    if (writing)
        s->decision.output = s->decision.objects[TARGET];
    judge_file(s, slot, facts, writing ? ATTEMPT_WRITE : ATTEMPT_READ);
    return 0;
}

// `fingerprint` is the file's `held_fingerprint`, or 0 if the tables need not be asked.
INLINE int transfer(struct domain *domain, struct run *run, struct file *file, struct dentry *dentry, bool writing,
                    u64 fingerprint) {
    u32 facts = !fingerprint ? 0 : writing ? HELD_WRITE : HELD_READ;
    if (fingerprint && is_folder_moving())
        fingerprint = 0;
    u64 until_change = fingerprint ? until_change_fingerprint(fingerprint, run) : 0;
    if (is_cached(until_change))
        return 0;
    if (facts) {
        struct file_position seen = position_of(dentry, BPF_CORE_READ(file, f_path.mnt));
        fingerprint_folder(domain, run, &seen);
        if (is_match_cached(&seen, facts)) {
            add_to_cache(fingerprint);
            facts = 0;
        }
    }
    facts = hide_value(facts);
    if (!facts && (!run->labelled[filter_index(writing ? current_tgid() : dentry->d_inode->i_ino)] ||
                   is_cached(no_flow_fingerprint(policy_fingerprint(domain, run, 0), run->changes,
                                                 holder_at(dentry->d_inode), writing))))
        return 0;
    BEGIN(writing ? ATTEMPT_WRITE : ATTEMPT_READ);
    judge_transfer(slot, address_of(file), !writing, writing, facts);
    if (facts)
        cache_match(s, slot, facts);
    bool followed = commit_transfer(s, slot, run, writing);
    if (facts && (writing ? met_nothing(s) : allowed(s)))
        add_to_cache(fingerprint);
    cache_no_flow(slot);
    return conclude_transfer(s, slot, until_change, followed, WAIT_SPINNING);
}

SEC("lsm/file_permission")
int BPF_PROG(labels__write_gates__network__file_permission, struct file *file, int mask) {
    GOVERNED();
    struct inode *inode = file->f_inode;
    struct dentry *dentry = LOAD_ONCE(file->f_path.dentry);
    u32 kind = inode->i_mode & S_IFMT;
    bool writing = mask & MAY_WRITE;
    // splice() and sendfile() can pass the hooks on sockets by.
    if (kind == S_IFSOCK)
        return in_plain_transfer() ? 0 : use_socket(address_of(file->private_data), writing, WAIT_SPINNING);
    if (kind == S_IFIFO && !writing && run->uses & USES_LABELS) {
        struct holder pipe = holder_at(dentry->d_inode);
        if (!open_thread_channel(domain->run, pipe.id, pipe.space, CHANNEL_READS))
            return deny_when_full(ATTEMPT_READ);
    }
    u64 fingerprint = 0;
    if (kind == S_IFREG && (writing ? run->uses & (USES_LABELS | USES_WRITE_GATES) : meets_sources(run, file))) {
        fingerprint = held_fingerprint(domain, run, dentry, inode, writing);
        fingerprint = is_cached(fingerprint) ? 0 : fingerprint;
    }
    if (!fingerprint &&
        (!carries_labels(kind) || !run->labelled[filter_index(writing ? current_tgid() : inode->i_ino)]))
        return 0;
    return file->f_mode & FMODE_NOACCOUNT ? 0 : transfer(domain, run, file, dentry, writing, fingerprint);
}

// splice(), tee() and vmsplice() use a pipe with no security hook, but all look it up in get_pipe_info().
INLINE int follow_splice(struct file *file, bool for_splice) {
    struct domain *domain = for_splice ? current_domain() : NULL;
    struct run *run = domain ? run_of(domain) : NULL;
    if (!run || !(run->uses & USES_LABELS) || (file->f_inode->i_mode & S_IFMT) != S_IFIFO)
        return 0;
    struct holder pipe = holder_at(file->f_inode);
    bool reading = file->f_mode & FMODE_READ, writing = file->f_mode & FMODE_WRITE, recorded = true;
    u64 ring = (u64)file->private_data;
    bool empty = PEEK(pipe_inode_info, ring, head) == PEEK(pipe_inode_info, ring, tail);
    if (reading)
        recorded &= open_thread_channel(domain->run, pipe.id, pipe.space, empty ? CHANNEL_AWAITS_DATA : CHANNEL_READS);
    if (writing)
        recorded &= open_thread_channel(domain->run, pipe.id, pipe.space, CHANNEL_WRITES);
    // The write that follows must take no fast path.
    if (reading && empty) {
        run->labelled[filter_index(current_tgid())] = true;
        __sync_fetch_and_add(&run->changes, 1);
    }
    if (recorded && !run->labelled[filter_index(pipe.id)] && !run->labelled[filter_index(current_tgid())])
        return 0;
    u32 slot = recorded ? take_scratch() : -1;
    struct scratch *s = item(&scratches, slot);
    if (s) {
        judge_transfer(slot, address_of(file), reading, writing, 0);
        commit_labels(slot);
    }
    // Nothing can be denied from here.
    if (!s || conclude(s, slot, WAIT_SPINNING))
        bpf_send_signal(SIGKILL);
    return 0;
}

// The kernel skips a tracing program while another task is preempted inside it on the same processor, and no part of a
// splice runs with preemption off. So there are three, and all are skipped only if a task is preempted inside each.
#define FOLLOW_SPLICE(name)                                                                                            \
    SEC("fentry/get_pipe_info") int BPF_PROG(labels__##name, struct file *file, bool for_splice) {                     \
        return follow_splice(file, for_splice);                                                                        \
    }

FOLLOW_SPLICE(splice_first)
FOLLOW_SPLICE(splice_second)
FOLLOW_SPLICE(splice_third)
