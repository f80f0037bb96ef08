// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Reads, writes and mappings of files that are open already. They move labels, make gates stale, and meet the rules
// that depend on labels.
#pragma once
#include "file.h"
#include "network.h"
#include "syscall.h"

#define HELD_WRITE (FACT_WRITE | FACT_CONTENT | FACT_HELD)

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
    u64 dentry = (u64)PEEK(file, file, f_path.dentry);
    if (!facts)
        skip_rules(s);
    if (facts == HELD_READ)
        s->decision.last_action = ACTION_LABEL;
    s->decision.streams = (mode_at(dentry) & S_IFMT) == S_IFIFO;
    describe_file(slot, TARGET, dentry, mount_of(PEEK(file, file, f_path.mnt)), facts == HELD_READ);
    if (reading)
        s->decision.inputs[0] = s->decision.objects[TARGET];
    if (writing)
        s->decision.output = s->decision.objects[TARGET];
    judge_file(s, slot, facts, writing ? ATTEMPT_WRITE : ATTEMPT_READ);
    return 0;
}

// `fingerprint` is the file's `held_fingerprint`, or 0 if the tables need not be asked.
INLINE int transfer(struct domain *domain, struct run *run, struct file *file, struct inode *inode, bool writing,
                    u64 fingerprint) {
    u32 facts = !fingerprint ? 0 : writing ? HELD_WRITE : HELD_READ;
    if (fingerprint && is_folder_moving())
        fingerprint = 0;
    u64 until_change = fingerprint ? until_change_fingerprint(fingerprint, run) : 0;
    if (is_cached(until_change))
        return 0;
    struct file_position seen = {.dentry = file->f_path.dentry};
    if (facts)
        seen = position_of(domain, run, seen.dentry, file->f_path.mnt);
    if (is_match_cached(&seen, facts)) {
        add_to_cache(fingerprint);
        facts = 0;
    }
    facts = hide_value(facts);
    if (!facts &&
        (!run->labelled[filter_index(writing ? current_tgid() : inode->i_ino)] ||
         is_cached(no_flow_fingerprint(policy_fingerprint(domain, run, 0), run->changes, holder_at(inode), writing))))
        return 0;
    BEGIN(writing ? ATTEMPT_WRITE : ATTEMPT_READ);
    judge_transfer(slot, address_of(file), !writing, writing, facts);
    if (facts)
        cache_match(s, slot, &seen, facts);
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
    u32 kind = inode->i_mode & S_IFMT;
    bool writing = mask & MAY_WRITE;
    // splice() and sendfile() can pass the hooks on sockets by.
    if (kind == S_IFSOCK)
        return in_plain_transfer() ? 0 : use_socket(address_of(file->private_data), writing, WAIT_SPINNING);
    if (kind == S_IFIFO && !writing && run->uses & USES_LABELS) {
        struct holder pipe = holder_at(inode);
        if (!open_thread_channel(domain->run, pipe.id, pipe.space, CHANNEL_READS))
            return deny_when_full(ATTEMPT_READ);
    }
    u64 fingerprint = 0;
    if (kind == S_IFREG && (writing ? run->uses & (USES_LABELS | USES_WRITE_GATES) : meets_sources(run, file))) {
        fingerprint = held_fingerprint(domain, run, file->f_path.dentry, inode, writing);
        fingerprint = is_cached(fingerprint) ? 0 : fingerprint;
    }
    if (!fingerprint &&
        (!carries_labels(kind) || !run->labelled[filter_index(writing ? current_tgid() : inode->i_ino)]))
        return 0;
    return file->f_mode & FMODE_NOACCOUNT ? 0 : transfer(domain, run, file, inode, writing, fingerprint);
}

// splice(), tee() and vmsplice() use a pipe with no security hook, but all look it up here.
SEC("fentry/get_pipe_info")
int BPF_PROG(labels__splice, struct file *file, bool for_splice) {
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

// Finds the labels with which a clause would forbid writing the file that is being mapped.
static long forbid_labels(u32 position, struct table_loop *loop) {
    UNPACK(loop);
    if (!begin_layer(loop->slot, position))
        return 0;
    u64 held = *labels_at(s, position), travelling = (u64)WORD(HEADER_FILE_LABELS + 1) << 32 | WORD(HEADER_FILE_LABELS);
    *labels_at(s, position) |= travelling & ~s->shield;
    s->tested = s->decision.firings = 0;
    ask_about_file(loop->slot, 0);
    struct marks *own = s->decision.denied ? own_marks(s) : NULL;
    if (own) {
        own->forbidden |= s->tested & travelling & ~held;
        own->forbidding_clause = s->ruling.firings[0].clause;
    }
    *labels_at(s, position) = held;
    s->decision.denied = s->decision.kills = s->decision.firings = s->decision.effects = 0;
    return 0;
}

GLOBAL int follow_shared_mapping(u32 slot, u64 id, u64 space, u32 writable) {
    SCRATCH(slot);
    ARENA();
    struct run *run = item(&runs, s->decision.run);
    if (!run || !allowed(s))
        return 0;
    struct channel *channel = open_mapping_channel(s, run, (struct holder){id, space}, writable);
    if (!channel)
        return 0;
    if (s->decision.mapping && mapping_count < MOST_MAPPINGS / 2)
        tie_to_mapping(slot, 0, s->decision.tgid);
    if (writable && s->decision.labels_tested && !s->decision.firings) {
        channel->forbids = true;
        REPEAT_IN_TABLES(s->decision.depth, forbid_labels, 0);
    }
    return 0;
}

// The file that a mapping keeps open. On an overlay, that is the one behind it.
INLINE u64 mapped_file(struct file *file) {
    u64 behind = (u64)file->private_data;
    if (file->f_inode->i_sb->s_magic != OVERLAYFS_SUPER_MAGIC)
        return address_of(file);
    return bpf_core_type_exists(struct ovl_file) ? (u64)PEEK(ovl_file, behind, realfile) : behind;
}

#define GCONV_CACHE 0x6f6d2d766e6f6367ULL // "gconv-mo"

// A file of root's that the run cannot write, so that no label will reach it. Most programs map glibc's gconv-
// modules.cache, and a channel is costly to drop.
INLINE bool is_system_file(const struct run *run, struct file *file) {
    struct inode *inode = file->f_inode;
    u64 name;
    COPY(name, file->f_path.dentry->d_name.name);
    return !inode->i_uid.val && !(inode->i_mode & 022) && (run->owner_uid || name == GCONV_CACHE);
}

INLINE int map_file(struct file *file, bool shared, bool writes, enum wait_mode wait_mode) {
    struct domain *domain = current_domain();
    struct run *run = domain ? run_of(domain) : NULL;
    if (!run || !(run->uses & (USES_LABELS | USES_WRITE_GATES)))
        return 0;
    struct inode *inode = file->f_inode;
    if ((inode->i_mode & S_IFMT) != S_IFREG || file->f_mode & FMODE_NOACCOUNT)
        return 0;
    bool writing = shared && writes && file->f_mode & FMODE_WRITE;
    bool needs_channel = shared && run->uses & USES_LABELS && (writing || !is_system_file(run, file));
    bool unseen =
        meets_sources(run, file) && !is_cached(held_fingerprint(domain, run, file->f_path.dentry, inode, false));
    u32 facts = (writing ? HELD_WRITE : 0) | (unseen ? HELD_READ : 0);
    if (!facts && !needs_channel && !run->labelled[filter_index(inode->i_ino)])
        return 0;
    struct holder object = holder_at(inode);
    u64 mapping = mapped_file(file);
    BEGIN(writing ? ATTEMPT_WRITE : ATTEMPT_READ);
    s->decision.mapping = mapping;
    run->has_channel[filter_index(object.id)] |= needs_channel;
    judge_transfer(slot, address_of(file), true, writing, facts);
    commit_labels(slot);
    if (needs_channel)
        follow_shared_mapping(slot, object.id, object.space, writing);
    return conclude(s, slot, wait_mode);
}

// Memory that only a parent and its children share.
INLINE int map_memory(void) {
    struct domain *domain = current_domain();
    struct run *run = domain ? run_of(domain) : NULL;
    if (!run || !(run->uses & USES_LABELS))
        return 0;
    BEGIN(ATTEMPT_WRITE);
    // One holder for all of a process's mappings errs only towards passing a label early.
    follow_shared_mapping(slot,
                          s->decision.tgid ^ PEEK(task_struct, bpf_get_current_task(), group_leader, start_time) << 22,
                          SPACE_MEMORY, true);
    return conclude(s, slot, WAIT_YIELDING);
}

SEC("lsm.s/mmap_file")
int BPF_PROG(labels__write_gates__mmap_file, struct file *file, unsigned long asked, unsigned long protection,
             unsigned long flags) {
    if (!current_domain())
        return 0;
    if (IS_NULL(file))
        return flags & MAP_SHARED ? map_memory() : 0;
    return map_file(file, flags & MAP_SHARED, protection & PROT_WRITE, WAIT_YIELDING);
}

SEC("lsm/file_mprotect")
int BPF_PROG(labels__write_gates__file_mprotect, struct vm_area_struct *area, unsigned long asked,
             unsigned long protection) {
    bool becomes_writable = protection & PROT_WRITE && (area->vm_flags & (VM_SHARED | PROT_WRITE)) == VM_SHARED;
    struct file *file = becomes_writable ? area->vm_file : NULL;
    return file ? map_file(file, true, true, WAIT_SPINNING) : 0;
}
