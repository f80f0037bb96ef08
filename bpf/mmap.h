// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Mapping a file or shared memory. It counts as a read, and if it is shared and writable as a write too. No hook sees
// the accesses that follow, so mapping.h and channel.h stand in for those.
#pragma once
#include "transfer.h"

// Finds the labels with which a clause would forbid writing the file that is being mapped.
static long forbid_labels(u32 position, struct table_loop *loop) {
    UNPACK(loop);
    if (!begin_layer(loop->slot, position))
        return 0;
    u64 forbidding = find_forbidding_labels(s, tables, loop->slot, 0, ask_about_file) & ~*labels_at(s, position);
    struct marks *own = forbidding ? own_marks(s) : NULL;
    if (own) {
        own->forbidden |= forbidding;
        own->forbidding_clause = s->forbidding_clause;
    }
    s->decision.effects = 0;
    return 0;
}

GLOBAL int follow_shared_mapping(u32 slot, u64 id, u64 space, u32 writable) {
    SCRATCH(slot);
    ARENA();
    struct run *run = run_at(s->decision.run);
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
    if (PEEK(file, address_of(file), f_inode, i_sb, s_magic) != OVERLAYFS_SUPER_MAGIC)
        return address_of(file);
    return bpf_core_type_exists(struct ovl_file) ? (u64)PEEK(ovl_file, behind, realfile) : behind;
}

#define GCONV_CACHE 0x6f6d2d766e6f6367ULL // "gconv-mo"

// A file of root's that the run cannot write, so that no label will reach it. Most programs map glibc's gconv-
// modules.cache, and a channel is costly to drop.
INLINE bool is_system_file(const struct run *run, struct dentry *dentry) {
    struct inode *inode = dentry->d_inode;
    u64 name;
    COPY(name, dentry->d_name.name);
    return !inode->i_uid.val && !(inode->i_mode & 022) && (run->owner_uid || name == GCONV_CACHE);
}

// `file` is the one that is judged, and `mapping` the one that the mapping keeps open.
INLINE int judge_mapping(struct run *run, u64 file, u64 mapping, u32 facts, bool needs_channel,
                         enum wait_mode wait_mode) {
    bool writing = facts & FACT_WRITE;
    BEGIN(writing ? ATTEMPT_WRITE : ATTEMPT_READ);
    struct holder *object = &s->decision.objects[TARGET];
    s->decision.mapping = mapping;
    judge_transfer(slot, file, true, writing, facts);
    run->has_channel[filter_index(object->id)] |= needs_channel;
    if (writing)
        note_writable_mapping(slot, dentry_of(file));
    commit_labels(slot);
    if (needs_channel)
        follow_shared_mapping(slot, object->id, object->space, writing);
    return conclude(s, slot, wait_mode);
}

INLINE int map_file(struct file *file, bool shared, bool writes, enum wait_mode wait_mode) {
    struct domain *domain = current_domain();
    struct run *run = domain ? run_of(domain) : NULL;
    if (!run || !(run->uses & (USES_LABELS | USES_WRITE_GATES)))
        return 0;
    struct inode *inode = file->f_inode;
    if ((inode->i_mode & S_IFMT) != S_IFREG || file->f_mode & FMODE_NOACCOUNT)
        return 0;
    struct dentry *dentry = LOAD_ONCE(file->f_path.dentry);
    bool writing = shared && writes && file->f_mode & FMODE_WRITE;
    bool needs_channel = shared && run->uses & USES_LABELS && (writing || !is_system_file(run, dentry));
    bool unseen = meets_sources(run, file) && !is_cached(held_fingerprint(domain, run, dentry, inode, false));
    u32 facts = (writing ? HELD_WRITE : 0) | (unseen ? HELD_READ : 0);
    if (!facts && !needs_channel && !run->labelled[filter_index(inode->i_ino)])
        return 0;
    return judge_mapping(run, address_of(file), mapped_file(file), facts, needs_channel, wait_mode);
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
