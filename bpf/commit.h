// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Applies the effects of an operation that was allowed, as `commit` in src/evaluate/monitor.ts does.
#pragma once
#include "judge.h"
#include "channel.h"

// A layer's effects are applied in rounds: marks before the labels that they shield, and staleness before opening,
// so that an operation never counts against itself.
enum round { ROUND_MARKS, ROUND_STALE, ROUND_OPEN };

// Finds or makes the marks of the process whose key is in `key`.
INLINE struct marks *obtain_marks(struct scratch *s) {
    struct run *run = run_at(s->decision.run);
    if (run)
        run->marked[filter_index(s->key.id)] = true;
    return obtain(s, &marks, &s->key);
}

INLINE struct marks *own_marks(struct scratch *s) {
    process_key(&s->key, s, s->layer);
    return obtain_marks(s);
}

INLINE void set_mark(struct scratch *s, u32 bit) {
    struct marks *own = own_marks(s);
    if (own)
        __sync_fetch_and_or(&own->words[BELOW(MARK_SIZE, bit >> 5)], 1U << (bit & 31));
}

// Returns the job that this exec starts in the layer, making it the first time. With `deferred`, it is the job that
// holds what a `#!/usr/bin/env` script grants, until the next exec shows which interpreter runs it.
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
    // A process is part of at most JOB_DEPTH jobs. If it goes on exec'ing commands that move gates, the oldest job is
    // dropped, and opens nothing.
    if (own->owned >> (JOB_DEPTH - 1) & 1)
        bpf_map_delete_elem(&jobs, job_key(s, own->jobs[JOB_DEPTH - 1]));
    for (int at = JOB_DEPTH - 1; at > 0; at--)
        own->jobs[at] = own->jobs[at - 1];
    own->jobs[0] = *known;
    own->owned = own->owned << 1 | 1;
    return *known;
}

GLOBAL int apply_label(u32 slot, u32 label, u32 name, u32 only_object) {
    SCRATCH(slot);
    u64 mask = 1ULL << (label & 63);
    s->from.space = SPACE_NONE;
    CLEAR(s->source_name);
    CLEAR(s->hop_name);
    if (!s->decision.executing) {
        take_base_name(slot, name, true);
        holder_key(&s->to, s, s->layer, &s->decision.objects[name & 1]);
        gain(slot, mask);
    }
    hop_through_program(s, program_name());
    process_key(&s->to, s, s->layer);
    return only_object ? 0 : gain(slot, mask & ~s->shield);
}

// Of two processes that were both judged on one approval, the second is denied here.
GLOBAL int apply_spend(u32 slot, u32 index, u32 name) {
    SCRATCH(slot);
    u64 target = s->decision.agent ? target_hash(s, slot, name) : 0;
    struct layer *layer = layer_state(s);
    if (!layer || s->spent[BELOW(LIMIT_APPROVALS / 32, index >> 5)] >> (index & 31) & 1)
        return 0;
    s->spent[BELOW(LIMIT_APPROVALS / 32, index >> 5)] |= 1U << (index & 31);
    struct approval *approval = &layer->approvals[BELOW(LIMIT_APPROVALS, index)];
    if (__sync_fetch_and_add(&approval->tokens, -1) <= 0) {
        __sync_fetch_and_add(&approval->tokens, 1);
        fail(s, FAULT_SPENT);
    } else if (s->decision.agent) {
        approval->target = target;
    } else {
        set_mark(s, MARK_APPROVED * 32 + index);
    }
    return 0;
}

// How much of committing a hook can need. The kernel verifies and keeps a copy of the code for each hook, so those
// that need less are given less.
enum scope {
    // Gates and approvals.
    COMMIT_GATES,
    COMMIT_LABELS,
    COMMIT_EXEC,
};

// Puts off an exec's effect if it belongs to the command's exit, or to the interpreter that `env` will start, and
// returns whether it did. For a gate that the command can open, it also notes how many writes there have been so far.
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

INLINE long apply_effect(u32 at, struct loop *loop, enum scope scope) {
    struct scratch *s = loop->s;
    struct effect *effect = &s->effects[BELOW(MOST_EFFECTS, at)];
    u32 slot = loop->slot, action = effect->action, argument = effect->argument;
    u32 round = action == ACTION_OPEN                              ? ROUND_OPEN
                : action == ACTION_STALE || action == ACTION_LABEL ? ROUND_STALE
                                                                   : ROUND_MARKS;
    if (effect->position != s->position || round != s->round || s->decision.fault)
        return 0;
    take_note(slot, effect->op, effect->name);
    if (scope == COMMIT_EXEC && postpone(s, slot, effect))
        return 0;
    struct gate *gate = action == ACTION_OPEN ? find_gate(s, argument) : NULL;
    if (gate)
        settle_gate(slot, argument, gate->writes + 1, s->job);
    else if (action == ACTION_STALE)
        make_stale(slot, argument);
    else if (action == ACTION_SPEND)
        apply_spend(slot, argument, effect->name);
    else if (action == ACTION_LABEL && scope != COMMIT_GATES)
        apply_label(slot, argument, effect->name, effect->only_object);
    else if (scope != COMMIT_EXEC)
        return 0;
    else if (action == ACTION_REFUSE)
        keep_note(s, argument, NOTE_KIND_REFUSED, BPF_ANY);
    else if (action == ACTION_FLAG)
        s->decision.flags |= argument & (PROCESS_HARNESS | PROCESS_INSTALLER);
    else if (action == ACTION_SHIELD || action == ACTION_MARK)
        set_mark(s, action == ACTION_SHIELD ? MARK_SHIELD * 32 + (argument & 63) : argument);
    return 0;
}

// At an exec: clears the marks and the `fresh` labels that belonged to the old program, and adds the new program to the
// trails of the labels that remain.
GLOBAL int commit_new_program(u32 slot) {
    SCRATCH(slot);
    struct marks *own = find(&marks, process_key(&s->to, s, s->layer));
    if (own) {
        lose(slot, double_word(own->words + MARK_FRESH));
        __builtin_memset(own->words + MARK_FRESH, 0, (MARK_SIZE - MARK_FRESH) * 4);
        if (own->deferred)
            bpf_map_delete_elem(&jobs, job_key(s, own->deferred));
        own->deferred = 0;
        own->forbidden = 0;
    }
    u64 held = s->decision.uses & USES_LABELS ? labels_of(process_key(&s->from, s, s->layer)) : 0;
    if (held) {
        hop_through_program(s, program_name());
        pass_trails(slot, held);
    }
    return 0;
}

// Moves labels from the operation's inputs to the process, from there to its output, and then along every channel.
GLOBAL int commit_flow(u32 slot) {
    SCRATCH(slot);
    process_key(&s->to, s, s->layer);
    lose(slot, s->decision.executing ? s->shield : 0);
    hop_through_program(s, program_name());
    take_labels(s, slot, s->decision.tgid, &s->decision.inputs[0]);
    take_labels(s, slot, s->decision.tgid, &s->decision.inputs[1]);
    if (held_by_folders(slot, s->layer, s->decision.input_dentry)) {
        s->ancestors.dentry = s->decision.input_dentry;
        REPEAT(MOST_DEPTH, take_folder_labels);
    }
    struct run *run = run_at(s->decision.run);
    if (!run)
        return 0;
    __sync_fetch_and_add(&run->propagating, 1);
    if (s->decision.output.space) {
        take_base_name(slot, TARGET, false);
        give_labels(s, slot, s->decision.tgid, &s->decision.output, s->decision.streams);
        // Another writer may have labelled the output and not yet pushed the label to its readers. This write must not
        // get ahead of that.
        u32 index = filter_index(s->decision.output.id);
        s->decision.must_propagate |= run->propagating > 1 && run->has_channel[index] && run->labelled[index];
    }
    propagate_labels(s, slot);
    __sync_fetch_and_add(&run->propagating, -1);
    return 0;
}

INLINE long commit_layer(u32 position, struct loop *loop, enum scope scope, void *apply) {
    struct scratch *s = loop->s;
    u32 slot = loop->slot;
    if (!enter_layer(slot, position))
        return 0;
    s->job = s->deferred_job = 0;
    s->shield = 0;
    if (scope == COMMIT_EXEC)
        commit_new_program(slot);
    if (s->decision.effects) {
        CLEAR(s->spent);
        s->round = ROUND_MARKS;
        LOOP(s->decision.effects, apply, loop);
        load_marks(s);
        s->round = ROUND_STALE;
        LOOP(s->decision.effects, apply, loop);
        s->round = ROUND_OPEN;
        LOOP(s->decision.effects, apply, loop);
    }
    if (scope != COMMIT_GATES && s->decision.uses & USES_LABELS)
        commit_flow(slot);
    return 0;
}

static long find_forbidding(void *map, struct channel_key *key, struct channel *channel, struct loop *loop) {
    struct scratch *s = loop->s;
    s->found = key->run == s->decision.run_id && key->task == s->decision.tgid && channel->forbids;
    return stop_if(s->found);
}

// No hook could stop a write through a shared mapping, so what would bring a label that forbids it is denied.
static long check_mappings(u32 position, struct loop *loop) {
    struct scratch *s = loop->s;
    s->layer = layer_at(s, position);
    load_marks(s);
    s->probe = s->probes[0];
    s->found = false;
    if (*labels_at(s, position) & s->marks.forbidden & ~labels_of(process_key(&s->key, s, s->layer)))
        bpf_for_each_map_elem(&channels, find_forbidding, loop, 0);
    if (s->found)
        fire(loop->slot, s->marks.forbidding_clause, CLAUSE_BLOCK | CLAUSE_DENIES);
    return 0;
}

INLINE int commit(u32 slot, enum scope scope, void *in_layer) {
    SCRATCH(slot);
    struct loop loop = {s, slot};
    if (scope == COMMIT_LABELS && s->decision.flags & PROCESS_MAPS)
        LOOP(s->decision.depth, check_mappings, &loop);
    bool needed =
        s->decision.effects || scope == COMMIT_EXEC || (scope == COMMIT_LABELS && s->decision.uses & USES_LABELS);
    if (allowed(s) && needed)
        LOOP(s->decision.depth, in_layer, &loop);
    return 0;
}

#define DEFINE_COMMIT(linkage, name, scope)                                                                            \
    static long name##_effect(u32 at, struct loop *loop) {                                                             \
        return apply_effect(at, loop, scope);                                                                          \
    }                                                                                                                  \
    static long name##_layer(u32 position, struct loop *loop) {                                                        \
        return commit_layer(position, loop, scope, name##_effect);                                                     \
    }                                                                                                                  \
    linkage int name(u32 slot) {                                                                                       \
        return commit(slot, scope, name##_layer);                                                                      \
    }

DEFINE_COMMIT(GLOBAL, commit_gates, COMMIT_GATES)
DEFINE_COMMIT(GLOBAL, commit_labels, COMMIT_LABELS)
DEFINE_COMMIT(INLINE, commit_command, COMMIT_EXEC)
