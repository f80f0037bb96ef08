// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Records an operation that was allowed, as `commit` in src/evaluate/monitor.ts does, and reports what fired.
#pragma once
#include "judge.h"
#include "link.h"

// A layer's effects are applied in rounds: marks before the labels that they shield, and staleness before opening,
// so that an operation never counts against itself.
enum round { ROUND_MARKS, ROUND_STALE, ROUND_OPEN };

INLINE struct marks *own_marks(struct scratch *s) {
    return obtain(s, &marks, process_key(&s->key, s, s->layer));
}

INLINE void set_mark(struct scratch *s, u32 bit) {
    struct marks *own = own_marks(s);
    if (own)
        __sync_fetch_and_or(&own->words[BELOW(MARK_SIZE, bit >> 5)], 1U << (bit & 31));
}

// Returns the job that this exec starts in the layer, making it the first time. `deferred`: the one for its chain.
GLOBAL u32 job_for(u32 slot, u32 deferred) {
    SCRATCH(slot);
    u32 *known = deferred ? &s->deferred_job : &s->job;
    if (*known)
        return *known;
    struct marks *own = own_marks(s);
    if (!own)
        return 0;
    *known = start_job(slot);
    if (deferred) {
        own->deferred = *known;
        return *known;
    }
    // A process that goes on exec'ing gate commands has a job too many: the oldest is dropped, and opens nothing.
    if (own->owned >> (JOB_DEPTH - 1) & 1)
        bpf_map_delete_elem(&jobs, job_key(s, own->jobs[JOB_DEPTH - 1]));
    for (int at = JOB_DEPTH - 1; at > 0; at--)
        own->jobs[at] = own->jobs[at - 1];
    own->jobs[0] = *known;
    own->owned = own->owned << 1 | 1;
    return *known;
}

GLOBAL int apply_label(u32 slot, u32 label, u32 name, u32 alone) {
    SCRATCH(slot);
    u64 mask = 1ULL << (label & 63);
    s->from.space = SPACE_NONE;
    CLEAR(s->source_name);
    CLEAR(s->hop_name);
    if (!s->is.executing) {
        take_base_name(slot, name, true);
        holder_key(&s->to, s, s->layer, &s->is.objects[name & 1]);
        gain(slot, mask);
    }
    hop_through_program(s, program_name());
    process_key(&s->to, s, s->layer);
    return alone ? 0 : gain(slot, mask & ~s->shield);
}

// Of two processes that were both judged on one approval, the second is denied here.
GLOBAL int apply_spend(u32 slot, u32 index, u32 name) {
    SCRATCH(slot);
    u64 target = s->is.agent ? target_hash(s, slot, name) : 0;
    struct layer *layer = layer_state(s);
    if (!layer || has_fact(s->excused, index))
        return 0;
    set_fact(s->excused, index);
    struct approval *approval = &layer->approvals[BELOW(LIMIT_APPROVALS, index)];
    if (__sync_fetch_and_add(&approval->tokens, -1) <= 0) {
        __sync_fetch_and_add(&approval->tokens, 1);
        fail(s, FAULT_SPENT);
    } else if (s->is.agent) {
        approval->target = target;
    } else {
        set_mark(s, MARK_APPROVED * 32 + index);
    }
    return 0;
}

// How much of committing a hook can need. The kernel verifies and keeps a copy of the code for each hook, so those
// that need less are given less.
enum reach {
    // Gates and approvals.
    REACH_GATES,
    REACH_LABELS,
    REACH_EXEC,
};

// Whether an exec's effect waits: for the rest of an `env` chain, or for the exit. A gate also notes the start.
INLINE bool postpone(struct scratch *s, u32 slot, const struct effect *effect) {
    bool deferred = s->chains[BELOW(MAX_STACK, s->position)] && effect->detail & DETAIL_RELAXES;
    bool waits = deferred || effect->detail & DETAIL_AT_EXIT, opens = !deferred && effect->action == ACTION_OPEN;
    struct job *job = waits || opens ? find_job(s, job_for(slot, deferred)) : NULL;
    if (!job)
        return waits;
    if (waits)
        add_to_job(s, job, effect);
    struct gate *gate = opens ? find_gate(s, effect->argument) : NULL;
    if (gate)
        job->bases[BELOW(RESERVED_GATE_SLOTS, effect->argument)] = gate->writes + 1;
    return waits;
}

INLINE long apply_effect(u32 at, struct loop *loop, enum reach reach) {
    struct scratch *s = loop->s;
    struct effect *effect = &s->effects[BELOW(MOST_EFFECTS, at)];
    u32 slot = loop->slot, action = effect->action, argument = effect->argument;
    u32 round = action == ACTION_OPEN                              ? ROUND_OPEN
                : action == ACTION_STALE || action == ACTION_LABEL ? ROUND_STALE
                                                                   : ROUND_MARKS;
    if (effect->position != s->position || round != s->round || s->is.fault)
        return 0;
    take_note(slot, effect->op, effect->name);
    if (reach == REACH_EXEC && postpone(s, slot, effect))
        return 0;
    struct gate *gate = action == ACTION_OPEN ? find_gate(s, argument) : NULL;
    if (gate)
        settle_gate(slot, argument, gate->writes + 1, s->job);
    else if (action == ACTION_STALE)
        make_stale(slot, argument);
    else if (action == ACTION_SPEND)
        apply_spend(slot, argument, effect->name);
    else if (action == ACTION_LABEL && reach != REACH_GATES)
        apply_label(slot, argument, effect->name, effect->alone);
    else if (reach != REACH_EXEC)
        return 0;
    else if (action == ACTION_REFUSE)
        keep_note(s, argument, NOTE_KIND_REFUSED, BPF_ANY);
    else if (action == ACTION_FLAG)
        s->is.flags |= argument & (PROCESS_HARNESS | PROCESS_INSTALLER);
    else if (action == ACTION_SHIELD || action == ACTION_MARK)
        set_mark(s, action == ACTION_SHIELD ? MARK_SHIELD * 32 + (argument & 63) : argument);
    return 0;
}

// What lasts until the next exec ends, and the trails of the labels that remain go through the new program.
GLOBAL int commit_new_program(u32 slot) {
    SCRATCH(slot);
    struct marks *own = bpf_map_lookup_elem(&marks, process_key(&s->to, s, s->layer));
    if (own) {
        lose(slot, double_word(own->words + MARK_FRESH));
        __builtin_memset(own->words + MARK_FRESH, 0, (MARK_SIZE - MARK_FRESH) * 4);
        if (own->deferred)
            bpf_map_delete_elem(&jobs, job_key(s, own->deferred));
        own->deferred = 0;
        own->forbidden = 0;
    }
    u64 held = s->is.uses & USES_LABELS ? labels_of(process_key(&s->from, s, s->layer)) : 0;
    if (held) {
        hop_through_program(s, program_name());
        pass_trails(slot, held);
    }
    return 0;
}

// The process reads its inputs, and writes `output`.
GLOBAL int commit_flow(u32 slot) {
    SCRATCH(slot);
    process_key(&s->to, s, s->layer);
    lose(slot, s->is.executing ? s->shield : 0);
    hop_through_program(s, program_name());
    absorb(s, slot, s->is.tgid, &s->is.inputs[0]);
    absorb(s, slot, s->is.tgid, &s->is.inputs[1]);
    if (held_by_folders(slot, s->layer, s->is.input_dentry)) {
        s->up.dentry = s->is.input_dentry;
        REPEAT(MOST_DEPTH, absorb_folder);
    }
    struct run *run = item(&runs, s->is.run);
    if (!run)
        return 0;
    __sync_fetch_and_add(&run->settling, 1);
    if (s->is.output.space) {
        take_base_name(slot, TARGET, false);
        spill(s, slot, s->is.tgid, &s->is.output, s->is.streams);
        // Another writer may have labelled the output, and have yet to reach its readers.
        u32 index = filter_index(s->is.output.id);
        s->is.settles |= run->settling > 1 && run->linked[index] && run->labelled[index];
    }
    settle_links(s, slot);
    __sync_fetch_and_add(&run->settling, -1);
    return 0;
}

INLINE long commit_layer(u32 position, struct loop *loop, enum reach reach, void *apply) {
    struct scratch *s = loop->s;
    u32 slot = loop->slot;
    if (!enter_layer(slot, position))
        return 0;
    s->job = s->deferred_job = 0;
    s->shield = 0;
    if (reach == REACH_EXEC)
        commit_new_program(slot);
    if (s->is.effects) {
        bpf_probe_read_kernel(s->excused, LIMIT_APPROVALS / 8, zeros);
        s->round = ROUND_MARKS;
        LOOP(s->is.effects, apply, loop);
        load_marks(s);
        s->round = ROUND_STALE;
        LOOP(s->is.effects, apply, loop);
        s->round = ROUND_OPEN;
        LOOP(s->is.effects, apply, loop);
    }
    if (reach != REACH_GATES && s->is.uses & USES_LABELS)
        commit_flow(slot);
    return 0;
}

static long find_forbidding(void *map, struct link_key *key, struct link *link, struct loop *loop) {
    struct scratch *s = loop->s;
    s->up.done = key->run == s->is.run_id && key->task == s->is.tgid && link->forbids;
    return stop_if(s->up.done);
}

// No hook could stop a write through a shared mapping, so what would bring a label that forbids it is denied.
static long check_mappings(u32 position, struct loop *loop) {
    struct scratch *s = loop->s;
    s->layer = layer_at(s, position);
    load_marks(s);
    s->probe = s->probes[0];
    s->up.done = false;
    if (*labels_at(s, position) & s->marks.forbidden & ~labels_of(process_key(&s->key, s, s->layer)))
        bpf_for_each_map_elem(&links, find_forbidding, loop, 0);
    if (s->up.done)
        fire(loop->slot, s->marks.forbidding_clause, CLAUSE_BLOCK | CLAUSE_DENIES);
    return 0;
}

INLINE int commit(u32 slot, enum reach reach, void *in_layer) {
    SCRATCH(slot);
    struct loop loop = {s, slot};
    if (reach == REACH_LABELS && s->is.flags & PROCESS_MAPS)
        LOOP(s->is.depth, check_mappings, &loop);
    bool needed = s->is.effects || reach == REACH_EXEC || (reach == REACH_LABELS && s->is.uses & USES_LABELS);
    if (allowed(s) && needed)
        LOOP(s->is.depth, in_layer, &loop);
    return 0;
}

#define DEFINE_COMMIT(linkage, name, reach)                                                                            \
    static long name##_effect(u32 at, struct loop *loop) {                                                             \
        return apply_effect(at, loop, reach);                                                                          \
    }                                                                                                                  \
    static long name##_layer(u32 position, struct loop *loop) {                                                        \
        return commit_layer(position, loop, reach, name##_effect);                                                     \
    }                                                                                                                  \
    linkage int name(u32 slot) {                                                                                       \
        return commit(slot, reach, name##_layer);                                                                      \
    }

DEFINE_COMMIT(GLOBAL, commit_gates, REACH_GATES)
DEFINE_COMMIT(GLOBAL, commit_labels, REACH_LABELS)
DEFINE_COMMIT(INLINE, commit_command, REACH_EXEC)

#define SPOKEN 4096
// The clauses that each process has been told of. A repeat is still reported, but nothing waits for it.
u64 spoken[SPOKEN];

static long note_spoken(u32 at, struct loop *loop) {
    struct scratch *s = loop->s;
    struct firing *firing = &s->ruling.firings[BELOW(MAX_FIRINGS, at)];
    u64 hash = mix(mix(loop->b, firing->layer), firing->clause), *known = &spoken[hash % SPOKEN];
    s->is.waits |= *known != hash;
    *known = hash;
    return 0;
}

// Returns the position in the ring to wait for, or 0.
GLOBAL u64 send_ruling(u32 slot) {
    SCRATCH(slot);
    struct domain *domain = current_domain();
    struct run *run = domain ? run_of(domain) : NULL;
    void *ring = item(&rings, s->is.run);
    if (!domain || !run || !ring)
        return 0;
    struct ruling *ruling = &s->ruling;
    bool faulted = s->is.fault && !s->is.denied;
    ruling->head = (struct report){faulted ? REPORT_KIND_FAULT : REPORT_KIND_RULES, s->probes[0].op, s->is.fault};
    ruling->head.kills = s->is.kills;
    describe_actor(&ruling->head, domain->run, domain->id);
    ruling->depth = s->is.depth;
    ruling->count = s->is.firings < MAX_FIRINGS ? s->is.firings : MAX_FIRINGS;
    __sync_fetch_and_add(&run->lost, s->is.firings - ruling->count);

    u64 first = BELOW(REGION_BYTES + 1, s->is.names[TARGET].length),
        second = BELOW(REGION_BYTES + 1, s->is.names[OTHER].length);
    ruling->lengths[0] = first;
    ruling->lengths[1] = second;
    bpf_probe_read_kernel(ruling->targets, first, text_at(s, s->is.names[TARGET].start));
    bpf_probe_read_kernel(ruling->targets + first, second, text_at(s, s->is.names[OTHER].start));

    // The agent's own process has many tool calls in one session, and a crowded ring must drain.
    s->is.waits =
        faulted || s->is.kills || s->is.agent || bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA) > MAX_RING_BYTES / 4;
    u64 process = mix(PEEK(task_struct, bpf_get_current_task(), group_leader, start_time), s->is.tgid);
    REPEAT(ruling->count, note_spoken, 0, mix(process, ruling->head.session));
    u64 position = send(domain, run, ruling, __builtin_offsetof(struct ruling, targets) + first + second);
    return s->is.waits ? position : 0;
}

// Claims a scratch for a decision, once the run is not paused. Returns its slot, or -1 after reporting why not.
INLINE int begin(const struct domain *domain, const struct run *run, u32 op, enum patience patience) {
    bool stalled = run->paused && !wait_for(domain->run, 0, patience);
    int slot = stalled ? -1 : claim();
    if (slot < 0)
        send_plain(REPORT_KIND_FAULT, op, stalled ? FAULT_STALLED : FAULT_BUSY, 0);
    return slot;
}

// Opens a hook's decision, with its scratch `s` in `slot`.
#define BEGIN(domain, run, op, patience)                                                                               \
    u32 slot = begin(domain, run, op, patience);                                                                       \
    struct scratch *s = item(&scratches, slot);                                                                        \
    if (!s)                                                                                                            \
    return -EPERM

INLINE u64 report_ruling(struct scratch *s, u32 slot) {
    return s->is.firings || s->is.fault ? send_ruling(slot) : 0;
}

// Releases the scratch, waits until the reason is out, and gives the hook's result.
INLINE int answer(struct scratch *s, u64 position, enum patience patience) {
    bool denied = !allowed(s), kills = s->is.kills;
    u32 run = s->is.run;
    release(s);
    if (position)
        wait_for(run, position, patience);
    if (kills)
        bpf_send_signal(SIGKILL);
    return deny_if(denied);
}

INLINE int conclude(struct scratch *s, u32 slot, enum patience patience) {
    return answer(s, report_ruling(s, slot), patience);
}
