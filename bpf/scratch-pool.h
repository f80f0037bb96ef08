// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The pool of scratches: the small functions that work on one, and taking one for a process.
#pragma once
#include "scratch.h"

ARRAY(scratches, struct scratch, SCRATCHES, NOT_INLINED);

u8 zeros[16384];

#define CLEAR(object) bpf_probe_read_kernel(&(object), sizeof(object), zeros)

// Opens a global function. The verifier lets it take no pointer into a map, so it is given the index of the scratch,
// and finds `s` by that.
#define SCRATCH(slot)                                                                                                  \
    struct scratch *s = item(&scratches, slot);                                                                        \
    if (!s)                                                                                                            \
    return 0

// The context of a loop's body, which the verifier wants on the stack. `a` and `b` are two arguments, which each body
// describes.
struct loop {
    struct scratch *s;
    u32 slot;
    u32 a;
    u64 b;
};

#define REPEAT(count, body, ...) LOOP(count, body, &(struct loop){s, slot, __VA_ARGS__})

INLINE void fail(struct scratch *s, u32 fault) {
    s->decision.fault = fault;
}

INLINE bool allowed(const struct scratch *s) {
    return !s->decision.denied && !s->decision.fault;
}

// Whether the same operation on the same path or address will always be allowed, with no effect.
INLINE bool met_nothing(const struct scratch *s) {
    return allowed(s) && !s->decision.stateful;
}

INLINE u8 *text_at(struct scratch *s, u32 start) {
    return s->text + BELOW(TEXT_BYTES, start);
}

INLINE struct text *name_of(struct scratch *s, u32 region) {
    return &s->decision.names[BELOW(REGIONS, region)];
}

INLINE struct key *set_key(struct key *key, const struct scratch *s, u32 layer, u64 id, u64 space) {
    *key = (struct key){s->decision.run_id, layer, id, space};
    return key;
}

INLINE struct key *process_key(struct key *key, const struct scratch *s, u32 layer) {
    return set_key(key, s, layer, s->decision.tgid, SPACE_PROCESS);
}

// A run has arrays of flags, such as `labelled`, that spare most lookups. A clear flag means that no holder whose id
// leads to it has an entry. Flags are never cleared.
INLINE u32 filter_index(u64 id) {
    return (id * 0x9e3779b97f4a7c15ULL >> 40) % MAX_FILTER;
}

// A thread's id can change in an exec, and its task does not.
INLINE struct key *thread_key(struct key *key, u32 run) {
    *key = (struct key){.run = run, .id = bpf_get_current_task(), .space = SPACE_THREAD};
    return key;
}

// As `thread_key`, for an entry that is about to be made. It notes that the thread has one, to be deleted at its exit.
INLINE struct key *new_thread_key(struct scratch *s) {
    struct run *run = run_at(s->decision.run);
    if (run)
        run->recorded[filter_index(bpf_get_current_task())] = true;
    return thread_key(&s->key, s->decision.run_id);
}

// False if the current thread has no entry under its thread key in any map.
INLINE bool has_thread_entry(const struct run *run) {
    return run->recorded[filter_index(bpf_get_current_task())];
}

// Some process, label or gate has changed, so every fingerprint that includes `changes` is now another.
INLINE void note_change(const struct scratch *s) {
    struct run *run = run_at(s->decision.run);
    if (run)
        __sync_fetch_and_add(&run->changes, 1);
}

// Finds an entry, making an empty one if there is none.
INLINE void *obtain(struct scratch *s, void *map, const struct key *key) {
    void *value = find(map, key);
    if (value)
        return value;
    bpf_map_update_elem(map, key, zeros, BPF_NOEXIST);
    value = find(map, key);
    if (!value)
        fail(s, FAULT_FULL);
    return value;
}

INLINE u32 layer_at(const struct scratch *s, u32 position) {
    return s->ruling.layers[BELOW(MAX_STACK, position)];
}

// The labels that the process would have in this layer once the operation is done.
INLINE u64 *labels_at(struct scratch *s, u32 position) {
    return &s->ruling.labels[BELOW(MAX_STACK, position)];
}

INLINE bool try_to_take(struct scratch *s) {
    return !s->busy && !__sync_val_compare_and_swap(&s->busy, 0, 1);
}

struct pool_search {
    u32 first;
    int slot;
};

static long try_next_slot(u32 round, struct pool_search *search) {
    u32 slot = (search->first + round) % SCRATCHES;
    struct scratch *s = item(&scratches, slot);
    if (!s || !try_to_take(s))
        return 0;
    search->slot = slot;
    return 1;
}

// Takes one more layer, going from the process's own domain up to the run's first.
static long stack_one(u32 round, struct loop *loop) {
    struct scratch *s = loop->s;
    struct domain *domain = domain_at(s->stacking.domain - 1);
    if (!domain)
        return 1;
    u32 left = s->stacking.layers_left = s->stacking.layers_left ? s->stacking.layers_left - 1 : domain->count;
    if (!left) {
        s->stacking.domain = domain->parent;
        return stop_if(!s->stacking.domain);
    }
    u32 layer = domain->layers[BELOW(MAX_STACK, left - 1)];
    if (layer && s->decision.depth >= LIMIT_LAYERS)
        fail(s, FAULT_LAYERS);
    else if (layer)
        s->stacking.innermost_first[BELOW(MAX_STACK, s->decision.depth++)] = layer;
    return 0;
}

static long reverse_one(u32 position, struct loop *loop) {
    struct scratch *s = loop->s;
    s->ruling.layers[BELOW(MAX_STACK, position)] =
        s->stacking.innermost_first[BELOW(MAX_STACK, s->decision.depth - 1 - position)];
    s->ruling.labels[BELOW(MAX_STACK, position)] = 0;
    return 0;
}

// Takes a scratch for a process of the domain with this cgroup, and fills in the layers that bind it. Returns its slot,
// or -1 if none came free.
GLOBAL int take_scratch_for(u64 cgroup, u32 tgid) {
    struct pool_search search = {.first = bpf_get_smp_processor_id(), .slot = -1};
    if (search.first && !several_processors)
        several_processors = true;
    LOOP(SCRATCHES * 4096, try_next_slot, &search);
    u32 slot = search.slot;
    struct scratch *s = item(&scratches, slot);
    struct domain *domain = domain_of(cgroup);
    struct run *run = domain ? run_at(domain->run) : NULL;
    if (!s)
        return -1;
    __builtin_memset(&s->decision, 0, sizeof s->decision);
    if (!domain || !run) {
        fail(s, FAULT_LAYERS);
        return slot;
    }
    s->decision.run = domain->run;
    s->decision.run_id = run->id;
    s->decision.uses = run->uses;
    s->decision.changes = run->changes;
    s->decision.policy = policy_fingerprint(domain, run, 0);
    s->decision.tgid = tgid;
    s->decision.flags = process_flags(run, s->decision.tgid);
    s->decision.agent = run->known_agent && s->decision.flags & PROCESS_HARNESS;
    s->decision.fuel = FUEL;
    s->decision.last_action = ACTION_SYNC;
    s->decision.fault = run->broken ? FAULT_FULL : FAULT_NONE;
    s->stacking.domain = domain->cgroup % MAX_DOMAINS + 1;
    s->stacking.layers_left = 0;
    REPEAT(MAX_DOMAINS * MAX_STACK, stack_one);
    REPEAT(s->decision.depth, reverse_one);
    return slot;
}

// The same for the current task, which is in a run.
INLINE int take_scratch(void) {
    return take_scratch_for(bpf_get_current_cgroup_id(), current_tgid());
}

INLINE void release_scratch(struct scratch *s) {
    __sync_lock_test_and_set(&s->busy, 0);
}
