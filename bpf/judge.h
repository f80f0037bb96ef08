// SPDX-License-Identifier: MIT OR GPL-2.0-only
// What each layer makes of an operation, as in src/evaluate/ruling.ts. This only collects the clauses that fire and the
// effects. Nothing changes until commit.h applies them.
#pragma once
#include "gate.h"
#include "label.h"

INLINE void load_marks(struct scratch *s) {
    struct marks *own = find(&marks, process_key(&s->key, s, s->layer));
    if (own)
        COPY(s->marks, own);
    else
        __builtin_memset(&s->marks, 0, sizeof s->marks);
    s->shield = double_word(s->marks.words + MARK_SHIELD);
}

// A layer may test the labels of any other, so those of all are gathered before the first is asked.
static long gather_labels(u32 position, struct loop *loop) {
    struct scratch *s = loop->s;
    s->layer = layer_at(s, position);
    load_marks(s);
    u64 held = labels_of(process_key(&s->key, s, s->layer));
    if (s->decision.executing)
        held &= ~double_word(s->marks.words + MARK_FRESH);
    u64 brought = held_by_folders(loop->slot, s->layer, s->decision.input_dentry);
    for (int at = 0; at < 2; at++)
        if (s->decision.inputs[at].space)
            brought |= labels_of(holder_key(&s->key, s, s->layer, &s->decision.inputs[at]));
    *labels_at(s, position) = (held | brought) & ~s->shield;
    return 0;
}

INLINE void add_probe(struct scratch *s, u32 facts, u32 op, u32 name, u32 compared, enum probe_kind kind) {
    s->probes[BELOW(MOST_PROBES, s->decision.probes++)] = (struct probe){facts, op, kind, name, compared};
}

// Drops what the layers have said, so that they can be asked again.
INLINE void reset_verdict(struct scratch *s) {
    s->decision.probes = s->decision.firings = s->decision.effects = s->decision.asks = s->decision.awaited_asks = 0;
    s->decision.denied = s->decision.kills = false;
}

// Starts a probe afresh.
INLINE void begin_probe(struct scratch *s, struct arena *tables, u32 slot, u32 probe) {
    u32 flags = s->decision.flags;
    s->probe = s->probes[BELOW(MOST_PROBES, probe)];
    s->target_hash = s->decision.agent ? target_hash(s, slot, s->probe.name) : 0;
    fill_facts(s, tables, s->facts, zeros, 0);
    s->facts[0] = s->probe.facts | (flags & PROCESS_HARNESS ? FACT_HARNESS : 0) |
                  (flags & PROCESS_HARNESS_CHILD ? FACT_HARNESS_CHILD : 0) |
                  (flags & PROCESS_INSTALLER ? FACT_INSTALLER : 0);
    s->emitted = false;
    s->step = 0;
}

// Notes an action, to be applied if no layer denies the operation. Later conditions already see a label or a shield.
GLOBAL int add_effect(u32 slot, u32 action, u32 argument, u32 detail) {
    SCRATCH(slot);
    // In a rename, a label goes to the file that moves and not to the process. If this probe is of the new name, that
    // file is still under the other one.
    bool only_object = s->probe.facts & (FACT_MOVED | FACT_BENEATH);
    bool arriving = action == ACTION_LABEL && only_object && s->probe.facts & FACT_CREATE;
    u64 label = 1ULL << (argument & 63), *would_have = labels_at(s, s->position);
    if (action == ACTION_SHIELD)
        s->shield |= label;
    if (action == ACTION_LABEL && !only_object)
        *would_have |= label;
    *would_have &= ~s->shield;
    s->decision.stateful = true;
    if (s->decision.effects >= MOST_EFFECTS)
        fail(s, FAULT_FULL);
    else
        s->effects[BELOW(MOST_EFFECTS, s->decision.effects++)] =
            (struct effect){argument,
                            detail,
                            action,
                            s->position,
                            s->probe.op,
                            s->probe.name ^ arriving,
                            only_object || s->decision.only_object_gains};
    return 0;
}

static long find_firing(u32 at, struct scratch **scratch) {
    struct scratch *s = *scratch;
    struct firing *firing = &s->ruling.firings[BELOW(MAX_FIRINGS, at)];
    s->found = firing->clause == s->sought_clause && firing->layer == s->layer;
    return stop_if(s->found);
}

// Adds a clause to the report, once, and denies the operation if the clause does.
GLOBAL int fire(u32 slot, u32 clause, u32 detail) {
    SCRATCH(slot);
    bool denies = detail & CLAUSE_DENIES;
    u32 at = s->decision.firings;
    s->decision.stateful = true;
    s->sought_clause = clause;
    s->found = false;
    LOOP(at < MAX_FIRINGS ? at : MAX_FIRINGS, find_firing, &(struct scratch *){s});
    if (s->found)
        return 0;
    // When the report is full, the first rule that denies still gets into it.
    if (at >= MAX_FIRINGS && denies && !s->decision.denied)
        at = MAX_FIRINGS - 1;
    if (at < MAX_FIRINGS)
        s->ruling.firings[BELOW(MAX_FIRINGS, at)] =
            (struct firing){s->layer, clause, (detail & 0xff) | s->probe.op << 8 | s->probe.name << 16};
    s->decision.firings++;
    s->decision.denied |= denies;
    s->decision.kills |= denies && (detail & CLAUSE_EFFECT_MASK) == CLAUSE_KILL && !s->decision.agent;
    return 0;
}

// The first verdict on an exec commits nothing, so of the asks it needs only those that it must wait for.
INLINE bool is_tried(const struct scratch *s, u32 action, u32 detail) {
    if (action != ACTION_ASK)
        return action <= s->decision.last_action;
    return s->decision.may_ask &&
           (s->decision.last_action != ACTION_CLAUSE || !(detail & (DETAIL_AT_EXIT | DETAIL_UNAWAITED)));
}

static long try_trigger(u32 round, struct table_loop *loop) {
    UNPACK(loop);
    if (s->next_fact >= loop->a || !burn(s, 1))
        return 1;
    u32 fact = next_fact(s), trigger = TRIGGER_OF(fact);
    if (!fact || !is_tried(s, WORD(trigger + TRIGGER_ACTION), WORD(trigger + TRIGGER_DETAIL)) ||
        (s->probe.kind == PROBE_EXCUSED && has_fact(s->excused, fact)) || !holds(s, tables, loop->slot, trigger, false))
        return 0;
    u32 action = WORD(trigger + TRIGGER_ACTION), argument = WORD(trigger + TRIGGER_ARGUMENT),
        wanted = s->unspent_approval;
    if (action == ACTION_EMIT)
        emit_list(s, tables, loop->slot, argument);
    else if (s->probe.kind == PROBE_EXCUSES)
        set_fact(s->excused, fact);
    else if (action == ACTION_ASK && !(WORD(trigger + TRIGGER_DETAIL) & DETAIL_AT_EXIT))
        add_ask(loop->slot, argument, WORD(trigger + TRIGGER_DETAIL));
    else if (action != ACTION_CLAUSE)
        add_effect(loop->slot, action, argument, WORD(trigger + TRIGGER_DETAIL));
    else if (wanted && !holds(s, tables, loop->slot, trigger, true))
        add_effect(loop->slot, ACTION_SPEND, wanted - 1, 0);
    else
        fire(loop->slot, argument, WORD(trigger + TRIGGER_DETAIL));
    return 0;
}

// Tries the triggers whose facts are set in these words.
GLOBAL int try_triggers(u32 slot, u32 from_word, u32 to_word) {
    SCRATCH(slot);
    ARENA();
    if (s->probe.kind == PROBE_EXCUSES)
        fill_facts(s, tables, s->excused, zeros, 0);
    s->next_fact = from_word * 32;
    if (s->emitted)
        REPEAT_IN_TABLES(2 * LIMIT_FACTS, try_trigger, to_word * 32);
    return 0;
}

// Enters a layer for judging. False if there is nothing to ask.
GLOBAL int begin_layer(u32 slot, u32 position) {
    SCRATCH(slot);
    if (!position && s->decision.uses & USES_LABELS)
        REPEAT(s->decision.depth, gather_labels);
    s->chains[BELOW(MAX_STACK, position)] = false;
    if (s->decision.fault || !enter_layer(slot, position))
        return false;
    load_marks(s);
    return true;
}
