// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Taking a scratch from the pool, and setting it up for one process.
#pragma once
#include "scratch.h"

INLINE bool try_to_take(struct scratch *s) {
    return !s->busy && !__sync_val_compare_and_swap(&s->busy, 0, 1);
}

struct claim {
    u32 first;
    int slot;
};

static long claim_one(u32 round, struct claim *claim) {
    u32 slot = (claim->first + round) % SCRATCHES;
    struct scratch *s = item(&scratches, slot);
    if (!s || !try_to_take(s))
        return 0;
    claim->slot = slot;
    return 1;
}

// Gathers the stack backwards, from the process's own domain upwards. `up.start` is the domain's index plus one, and
// `up.floor` counts down through its layers. What changes in a loop is kept off the stack, where 6.12 would follow it.
static long stack_one(u32 round, struct loop *loop) {
    struct scratch *s = loop->s;
    struct domain *domain = item(&domains, s->up.start - 1);
    if (!domain)
        return 1;
    u32 left = s->up.floor = s->up.floor ? s->up.floor - 1 : domain->count;
    if (!left) {
        s->up.start = domain->parent;
        return stop_if(!s->up.start);
    }
    u32 layer = domain->layers[BELOW(MAX_STACK, left - 1)];
    if (layer && s->is.depth >= LIMIT_LAYERS)
        fail(s, FAULT_LAYERS);
    else if (layer)
        s->before[BELOW(MAX_STACK, s->is.depth++)] = layer;
    return 0;
}

static long reverse_one(u32 position, struct loop *loop) {
    struct scratch *s = loop->s;
    s->ruling.layers[BELOW(MAX_STACK, position)] = s->before[BELOW(MAX_STACK, s->is.depth - 1 - position)];
    s->ruling.labels[BELOW(MAX_STACK, position)] = 0;
    return 0;
}

// Claims a scratch for a process of this domain. Returns its slot, or -1.
GLOBAL int claim_for(u64 cgroup, u32 tgid) {
    struct claim claim = {.first = bpf_get_smp_processor_id(), .slot = -1};
    if (claim.first && !several_processors)
        several_processors = true;
    LOOP(SCRATCHES * 4096, claim_one, &claim);
    u32 slot = claim.slot;
    struct scratch *s = item(&scratches, slot);
    struct domain *domain = domain_of(cgroup);
    struct run *run = domain ? run_of(domain) : NULL;
    if (!s)
        return -1;
    __builtin_memset(&s->is, 0, sizeof s->is);
    if (!domain || !run) {
        fail(s, FAULT_LAYERS);
        return slot;
    }
    s->is.run = domain->run;
    s->is.run_id = run->id;
    s->is.uses = run->uses;
    s->is.tick = run->tick;
    s->is.policy = policy_print(domain, run, 0);
    s->is.tgid = tgid;
    s->is.flags = process_flags(run, s->is.tgid);
    s->is.agent = run->known_agent && s->is.flags & PROCESS_HARNESS;
    s->is.fuel = FUEL;
    s->is.last_action = ACTION_SYNC;
    s->is.fault = run->broken ? FAULT_FULL : FAULT_NONE;
    s->up.start = domain->cgroup % MAX_DOMAINS + 1;
    s->up.floor = 0;
    REPEAT(MAX_DOMAINS * MAX_STACK, stack_one);
    REPEAT(s->is.depth, reverse_one);
    return slot;
}

// The same for the current task, which is in a run.
INLINE int claim(void) {
    return claim_for(bpf_get_current_cgroup_id(), current_tgid());
}

INLINE void release(struct scratch *s) {
    __sync_lock_test_and_set(&s->busy, 0);
}
