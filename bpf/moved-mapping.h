// SPDX-License-Identifier: MIT OR GPL-2.0-only
// A shared mapping is judged when it is made, by the name that its file has then. When the file or a folder above it is
// renamed, what the new name brings is added: gates that it keeps closed, and labels that its process may not gain.
#pragma once
#include "beneath.h"

// Whether it is a writable mapping of what is being renamed, or of a file beneath that.
INLINE bool is_moved(struct scratch *s, u32 slot, const struct mapping *mapping) {
    if (!mapping || !mapping->dentry || mapping->run != s->decision.run_id)
        return false;
    s->climb.dentry = mapping->dentry;
    REPEAT(MOST_DEPTH, climb_towards, 0, s->moved.dentry);
    return s->climb.arrived;
}

static long find_moved(void *map, u64 *file, struct mapping *mapping, struct table_loop *loop) {
    loop->s->found = is_moved(loop->s, loop->slot, mapping);
    return stop_if(loop->s->found);
}

static long close_gate_if_moved(void *map, u64 *file, struct mapping *mapping, struct loop *loop) {
    struct scratch *s = loop->s;
    struct gate *gate = is_moved(s, loop->slot, mapping) ? find_gate(s, s->moved.gate) : NULL;
    s->decision.mapping = *file;
    if (gate)
        hold_closed(s, loop->slot, gate, s->moved.gate);
    s->decision.mapping = 0;
    return 0;
}

// Whether the process belongs to a command that can open the gate, whose own writes do not count against it.
GLOBAL int works_for_gate(u32 slot, u32 gate) {
    SCRATCH(slot);
    for (int at = 0; at < JOB_DEPTH; at++) {
        struct job *job = find_job(s, s->marks.jobs[at]);
        if (job && job->bases[BELOW(RESERVED_GATE_SLOTS, gate)])
            return true;
    }
    return false;
}

// `a` is the first of the effects that a write under the new name would have.
static long close_stale_gate(u32 at, struct loop *loop) {
    struct scratch *s = loop->s;
    struct effect *effect = &s->effects[BELOW(MOST_EFFECTS, loop->a + at)];
    s->moved.gate = effect->argument;
    if (effect->action == ACTION_STALE && !works_for_gate(loop->slot, effect->argument))
        bpf_for_each_map_elem(&mappings, close_gate_if_moved, loop, 0);
    return 0;
}

// Keeps the channel's process from gaining the forbidding labels. If it has one already, the rename is denied.
static long forbid_if_moved(void *map, struct channel_key *key, struct channel *channel, struct loop *loop) {
    struct scratch *s = loop->s;
    if (key->run != s->decision.run_id || key->object.space != SPACE_MAPPING || !channel->writes.space ||
        !is_moved(s, loop->slot, find(&mappings, &key->object.id)))
        return 0;
    set_key(&s->key, s, s->layer, channel->tgid, SPACE_PROCESS);
    if (labels_of(&s->key) & s->moved.forbidding_labels) {
        fire(loop->slot, s->forbidding_clause, CLAUSE_BLOCK | CLAUSE_DENIES);
        return 1;
    }
    struct marks *owner = obtain_marks(s);
    if (!owner)
        return 1;
    owner->forbidden |= s->moved.forbidding_labels;
    owner->forbidding_clause = s->forbidding_clause;
    channel->forbids = true;
    return 0;
}

// `a` is the probe of a write under the new name.
static long follow_in_layer(u32 position, struct table_loop *loop) {
    UNPACK(loop);
    u32 slot = loop->slot, effects = s->decision.effects;
    if (!allowed(s) || !begin_layer(slot, position))
        return 0;
    s->moved.forbidding_labels = s->probes[BELOW(MOST_PROBES, loop->a)].facts & FACT_BENEATH
                                     ? find_forbidding_labels(s, tables, slot, loop->a, ask_about_folder)
                                     : find_forbidding_labels(s, tables, slot, loop->a, ask_about_file);
    struct loop each = {s, slot, effects};
    LOOP(s->decision.effects - effects, close_stale_gate, &each);
    s->decision.effects = effects;
    if (s->moved.forbidding_labels)
        bpf_for_each_map_elem(&channels, forbid_if_moved, &each, 0);
    return 0;
}

// For a rename that the layers have allowed. `region` holds the name that the dentry is about to get.
GLOBAL int follow_moved_mappings(u32 slot, u64 dentry, u32 region) {
    SCRATCH(slot);
    ARENA();
    struct table_loop loop = {s, tables, slot, s->decision.probes};
    s->moved.dentry = dentry;
    s->found = false;
    if (allowed(s) && (s->decision.effects || s->decision.labels_tested))
        bpf_for_each_map_elem(&mappings, find_moved, &loop, 0);
    if (!s->found)
        return 0;
    u32 beneath = (mode_at(dentry) & S_IFMT) == S_IFDIR ? FACT_BENEATH : 0;
    s->decision.may_ask = false;
    add_probe(s, HELD_WRITE | beneath, ATTEMPT_WRITE, region, !region, PROBE_PLAIN);
    LOOP(s->decision.depth, follow_in_layer, &loop);
    return 0;
}
