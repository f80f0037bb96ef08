// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Data can move with no hook at all: into a read that was already waiting, through a splice, and through shared memory.
// A channel records each such way, and labels are pushed along the channels whenever one of their ends gains some.
#pragma once
#include "label.h"

#define PROPAGATION_ROUNDS 256

// The process `tgid` receives data from `reads` and sends data to `writes`. Either may be nothing.
struct channel {
    struct holder reads;
    struct holder writes;
    u32 tgid;
    // For a read: the thread, and how many reads it had finished. One more, and this one is over.
    u64 task;
    u64 finished;
    // It is about to splice from a pipe that has nothing in it yet.
    bool awaits_data;
    // For a mapping: some label would make writing it forbidden.
    bool forbids;
    u8 program[16];
};

// A read is keyed by `{run, thread}` with no holder, and a mapping by `{run, process, its file or memory}`.
struct channel_key {
    u32 run;
    u32 task;
    struct holder object;
};

HASH(channels, struct channel_key, struct channel, 1 << 15);

// Kept beside the PROCESS bits: the process has shared mappings.
#define PROCESS_MAPS (1U << 16)

INLINE u64 reads_finished(u64 task) {
    return bpf_core_field_exists(struct task_struct, ioac.syscr) ? PEEK(task_struct, task, ioac.syscr) : 0;
}

INLINE struct channel *thread_channel(const struct run *run) {
    struct channel_key key = {.run = run->id, .task = bpf_get_current_pid_tgid()};
    return find(&channels, &key);
}

enum channel_end { CHANNEL_READS, CHANNEL_AWAITS_DATA, CHANNEL_WRITES };

// The current thread is about to wait for data from the object, or to splice into it. False if that cannot be recorded.
GLOBAL int open_thread_channel(u32 run_index, u64 id, u64 space, u32 end) {
    struct run *run = run_at(run_index);
    struct task_struct *task = bpf_get_current_task_btf();
    if (!run)
        return false;
    struct channel *channel = thread_channel(run);
    if (!channel) {
        bpf_map_update_elem(&channels, &(struct channel_key){.run = run->id, .task = task->pid}, zeros, BPF_NOEXIST);
        channel = thread_channel(run);
    }
    if (!channel)
        return false;
    u64 finished = reads_finished(bpf_get_current_task());
    if (channel->finished != finished)
        channel->reads.space = channel->writes.space = SPACE_NONE;
    channel->task = bpf_get_current_task();
    channel->tgid = task->tgid;
    read_program_name(&channel->program);
    if (end == CHANNEL_WRITES) {
        channel->writes = (struct holder){id, space};
        run->has_channel[filter_index(channel->tgid)] = true;
    } else {
        channel->reads = (struct holder){id, space};
        channel->awaits_data = end == CHANNEL_AWAITS_DATA;
        run->has_channel[filter_index(id)] = true;
    }
    // A writer adds labels and then looks for channels. A reader adds a channel and then looks for labels. With this
    // barrier between the two steps, at least one sees the other.
    __sync_lock_test_and_set(&channel->finished, finished);
    return true;
}

// Reports that a map is full, and gives the hook's result.
INLINE int deny_when_full(u32 op) {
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

INLINE struct channel *open_mapping_channel(struct scratch *s, struct run *run, struct holder object, bool writable) {
    struct holder mapped = s->decision.mapping ? (struct holder){s->decision.mapping, SPACE_MAPPING} : object;
    struct channel *channel = obtain(s, &channels, set_key(&s->key, s, s->decision.tgid, mapped.id, mapped.space));
    if (!channel)
        return NULL;
    channel->tgid = s->decision.tgid;
    channel->reads = object;
    if (writable)
        channel->writes = object;
    read_program_name(&channel->program);
    run->has_channel[filter_index(object.id)] = run->has_channel[filter_index(s->decision.tgid)] = true;
    set_flags(s, s->decision.tgid, s->decision.flags |= PROCESS_MAPS);
    return channel;
}

static long push_along_channel(void *map, struct channel_key *key, struct channel *channel, struct loop *loop) {
    struct scratch *s = loop->s;
    if (key->run != s->decision.run_id || (channel->task && reads_finished(channel->task) != channel->finished))
        return 0;
    hop_through_program(s, (char *)channel->program);
    take_labels(s, loop->slot, channel->tgid, &channel->reads);
    CLEAR(s->hop_name);
    if (channel->writes.space)
        give_labels(s, loop->slot, channel->tgid, &channel->writes, channel->task != 0);
    return 0;
}

static long propagate_once(u32 round, struct loop *loop) {
    if (!loop->s->decision.must_propagate)
        return 1;
    loop->s->decision.must_propagate = false;
    bpf_for_each_map_elem(&channels, push_along_channel, loop, 0);
    return 0;
}

// Pushes the labels of the layer being asked along every channel, until no end of one gains any.
INLINE int propagate_labels(struct scratch *s, u32 slot) {
    REPEAT(PROPAGATION_ROUNDS, propagate_once);
    if (s->decision.must_propagate)
        fail(s, FAULT_FULL);
    return 0;
}

// `a` is the child that inherits the mapping, or 0 to drop it.
static long pass_mapping(void *map, struct channel_key *key, struct channel *channel, struct loop *loop) {
    struct scratch *s = loop->s;
    if (key->run != s->decision.run_id || key->task != s->decision.tgid || !key->object.space)
        return 0;
    set_key(&s->key, s, loop->a ? loop->a : s->decision.tgid, key->object.id, key->object.space);
    struct channel *copy = loop->a ? obtain(s, &channels, &s->key) : NULL;
    if (copy) {
        COPY(*copy, channel);
        copy->tgid = loop->a;
    } else if (!loop->a) {
        bpf_map_delete_elem(&channels, &s->key);
    }
    return 0;
}

// Gives the process's mappings to its child, or with no child drops them.
GLOBAL int pass_mappings(u32 slot, u32 child) {
    SCRATCH(slot);
    struct run *run = run_at(s->decision.run);
    if (!run || !(s->decision.flags & PROCESS_MAPS))
        return 0;
    if (child)
        run->has_channel[filter_index(child)] = true;
    bpf_for_each_map_elem(&channels, pass_mapping, &(struct loop){s, slot, child}, 0);
    return 0;
}
