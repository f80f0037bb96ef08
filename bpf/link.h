// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Data can move with no hook at all: into a read that was already waiting, and through shared memory. A link records
// each such path, and labels are pushed along the links whenever one of their ends gains some.
#pragma once
#include "label.h"

#define SETTLE_ROUNDS 256

struct link {
    struct holder reads;
    struct holder writes;
    u32 tgid;
    // For a read: the thread, and how many reads it had finished. One more, and this one is over.
    u64 task;
    u64 finished;
    // It is about to splice from a pipe that has nothing in it yet.
    bool starved;
    // For a mapping: some label would make writing it forbidden.
    bool forbids;
    u8 program[16];
};

// A read is keyed by `{run, thread}` with no holder, and a mapping by `{run, process, its file or memory}`.
struct link_key {
    u32 run;
    u32 task;
    struct holder object;
};

HASH(links, struct link_key, struct link, 1 << 15);

// Kept beside the PROCESS bits: the process has shared mappings.
#define PROCESS_MAPS (1U << 16)

INLINE u64 reads_finished(u64 task) {
    return bpf_core_field_exists(struct task_struct, ioac.syscr) ? PEEK(task_struct, task, ioac.syscr) : 0;
}

INLINE struct link *thread_link(const struct run *run) {
    struct link_key key = {.run = run->id, .task = bpf_get_current_pid_tgid()};
    return bpf_map_lookup_elem(&links, &key);
}

enum link_end { LINK_READS, LINK_STARVED, LINK_WRITES };

// The current thread is about to wait for data from the object, or to splice into it. False if that cannot be recorded.
GLOBAL int link_thread(u32 run_index, u64 id, u64 space, u32 end) {
    struct run *run = item(&runs, run_index);
    struct task_struct *task = bpf_get_current_task_btf();
    if (!run)
        return false;
    struct link *link = thread_link(run);
    if (!link) {
        bpf_map_update_elem(&links, &(struct link_key){.run = run->id, .task = task->pid}, zeros, BPF_NOEXIST);
        link = thread_link(run);
    }
    if (!link)
        return false;
    u64 finished = reads_finished(bpf_get_current_task());
    if (link->finished != finished)
        link->reads.space = link->writes.space = SPACE_NONE;
    link->task = bpf_get_current_task();
    link->tgid = task->tgid;
    read_program_name(&link->program);
    if (end == LINK_WRITES) {
        link->writes = (struct holder){id, space};
        run->linked[filter_index(link->tgid)] = true;
    } else {
        link->reads = (struct holder){id, space};
        link->starved = end == LINK_STARVED;
        run->linked[filter_index(id)] = true;
    }
    // A writer labels and then looks for links; a reader links and then looks for labels. One of them sees the other.
    __sync_lock_test_and_set(&link->finished, finished);
    return true;
}

// The hook's result when a link cannot be recorded.
INLINE int lose_track(u32 op) {
    send_plain(REPORT_KIND_FAULT, op, FAULT_FULL, 0);
    return -EPERM;
}

INLINE void set_flags(struct scratch *s, u32 tgid, u32 flags) {
    set_key(&s->key, s, 0, tgid, SPACE_PROCESS);
    u32 *known = flags ? obtain(s, &processes, &s->key) : NULL;
    if (known)
        *known = flags;
    else
        bpf_map_delete_elem(&processes, &s->key);
}

INLINE struct link *link_mapping(struct scratch *s, struct run *run, struct holder object, bool writable) {
    struct holder mapped = s->is.mapping ? (struct holder){s->is.mapping, SPACE_MAPPING} : object;
    struct link *link = obtain(s, &links, set_key(&s->key, s, s->is.tgid, mapped.id, mapped.space));
    if (!link)
        return NULL;
    link->tgid = s->is.tgid;
    link->reads = object;
    if (writable)
        link->writes = object;
    read_program_name(&link->program);
    run->linked[filter_index(object.id)] = run->linked[filter_index(s->is.tgid)] = true;
    set_flags(s, s->is.tgid, s->is.flags |= PROCESS_MAPS);
    return link;
}

static long push_link(void *map, struct link_key *key, struct link *link, struct loop *loop) {
    struct scratch *s = loop->s;
    if (key->run != s->is.run_id || (link->task && reads_finished(link->task) != link->finished))
        return 0;
    hop_through_program(s, (char *)link->program);
    absorb(s, loop->slot, link->tgid, &link->reads);
    CLEAR(s->hop_name);
    if (link->writes.space)
        spill(s, loop->slot, link->tgid, &link->writes, link->task != 0);
    return 0;
}

static long settle_once(u32 round, struct loop *loop) {
    if (!loop->s->is.settles)
        return 1;
    loop->s->is.settles = false;
    bpf_for_each_map_elem(&links, push_link, loop, 0);
    return 0;
}

// Pushes the labels of the layer being asked along every link, until nothing that has links gains any.
INLINE int settle_links(struct scratch *s, u32 slot) {
    REPEAT(SETTLE_ROUNDS, settle_once);
    if (s->is.settles)
        fail(s, FAULT_FULL);
    return 0;
}

// `a` is the child that inherits the mapping, or 0 to drop it.
static long pass_mapping(void *map, struct link_key *key, struct link *link, struct loop *loop) {
    struct scratch *s = loop->s;
    if (key->run != s->is.run_id || key->task != s->is.tgid || !key->object.space)
        return 0;
    set_key(&s->key, s, loop->a ? loop->a : s->is.tgid, key->object.id, key->object.space);
    struct link *copy = loop->a ? obtain(s, &links, &s->key) : NULL;
    if (copy) {
        COPY(*copy, link);
        copy->tgid = loop->a;
    } else if (!loop->a) {
        bpf_map_delete_elem(&links, &s->key);
    }
    return 0;
}

// Gives the process's mappings to its child, or with no child drops them.
GLOBAL int pass_mappings(u32 slot, u32 child) {
    SCRATCH(slot);
    struct run *run = item(&runs, s->is.run);
    if (!run || !(s->is.flags & PROCESS_MAPS))
        return 0;
    if (child)
        run->linked[filter_index(child)] = true;
    bpf_for_each_map_elem(&links, pass_mapping, &(struct loop){s, slot, child}, 0);
    return 0;
}
