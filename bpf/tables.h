// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Walks one layer's automata and conditions, as src/evaluate/walker.ts does. src/compile/layout.ts describes the
// tables. Automata read the bytes of an operation and set facts, which are bits. Some facts stand for triggers, each
// with a condition and an action.
//
// The helper has proved that every walk stays inside its tables. Every loop also draws on the decision's `fuel`, so no
// tables can keep a hook running.
#pragma once
#include "path.h"

#define ARENA()                                                                                                        \
    struct arena *tables = item(&arena, 0);                                                                            \
    if (!tables)                                                                                                       \
    return 0

#define WORD(offset) word_at(s, tables, offset)
#define MOST_ROUNDS (1 << 23)

INLINE u32 word_at(const struct scratch *s, const struct arena *tables, u32 offset) {
    return tables->words[BELOW(MAX_ARENA_WORDS, s->base + offset)];
}

// The body of a loop that reads tables.
struct table_loop {
    struct scratch *s;
    struct arena *tables;
    u32 slot;
    u32 a;
};

#define REPEAT_IN_TABLES(count, body, a) LOOP(count, body, &(struct table_loop){s, tables, slot, a})
#define UNPACK(loop)                                                                                                   \
    struct scratch *s = loop->s;                                                                                       \
    struct arena *tables = loop->tables

// Pays for a loop before it starts, and returns how many rounds it may make.
INLINE u32 burn(struct scratch *s, u32 rounds) {
    if (rounds <= s->decision.fuel && rounds <= MOST_ROUNDS) {
        s->decision.fuel -= rounds;
        return rounds;
    }
    fail(s, FAULT_TABLES);
    return 0;
}

#define LENGTH(list) (list ? burn(s, WORD(list)) : 0)

INLINE struct key *current_layer_key(struct scratch *s) {
    return set_key(&s->key, s, s->layer, 0, 0);
}

INLINE struct layer *layer_state(struct scratch *s) {
    return find(&layers, current_layer_key(s));
}

// Makes the layer at this position of the stack the one being asked. False if it has just been retired.
GLOBAL int enter_layer(u32 slot, u32 position) {
    SCRATCH(slot);
    s->position = position;
    s->layer = layer_at(s, position);
    struct layer *layer = layer_state(s);
    s->base = layer ? *(volatile u64 *)&layer->range : 0;
    return layer != NULL;
}

// Copies or clears the fact words from `first` to the layer's last.
INLINE void fill_facts(struct scratch *s, struct arena *tables, u32 *to, const void *from, u32 first) {
    // What follows each array of facts is scratch too, so the verifier accepts this. `last` keeps it inside.
    u32 last = BELOW(FACT_WORDS + 1, WORD(HEADER_FACT_WORDS));
    if (first >= last)
        return;
    // The verifier would cut out a second test of the same bound, and it goes through the whole program for each cut.
    u64 words = __builtin_constant_p(first) && first == 0 ? last : BELOW(FACT_WORDS + 1, last - first);
    bpf_probe_read_kernel(to + BELOW(FACT_WORDS, first), words * 4, from);
}

INLINE bool has_fact(const u32 *facts, u32 fact) {
    return facts[BELOW(FACT_WORDS, fact >> 5)] >> (fact & 31) & 1;
}

INLINE void set_fact(u32 *facts, u32 fact) {
    facts[BELOW(FACT_WORDS, fact >> 5)] |= 1U << (fact & 31);
}

INLINE void emit(struct scratch *s, u32 item) {
    u32 fact = item & 0xffff, needs = item >> 16;
    if (needs == EMIT_STEP)
        s->step = fact > s->step ? fact : s->step;
    else if (!needs || has_fact(s->earlier_facts, needs))
        set_fact(s->facts, fact);
}

static long emit_one(u32 at, struct table_loop *loop) {
    UNPACK(loop);
    emit(s, WORD(loop->a + 1 + at));
    return 0;
}

INLINE void emit_list(struct scratch *s, struct arena *tables, u32 slot, u32 list) {
    s->emitted = true;
    REPEAT_IN_TABLES(LENGTH(list), emit_one, list);
}

// A step says how to read one argument of a command. Returns the offset of the one that an automaton has chosen since
// the last call, or 0.
INLINE u32 take_step(struct scratch *s, struct arena *tables) {
    u32 step = s->step;
    s->step = 0;
    return step ? WORD(HEADER_SIZE + step) : 0;
}

// Reads a region's worth of a string in the process's memory into CHUNK, and returns its size with the NUL. The helper
// gives 0 for an empty string.
INLINE u32 read_chunk(struct scratch *s, u64 address) {
    long size = bpf_probe_read_user_str(s->text + CHUNK * REGION_BYTES, REGION_BYTES, (void *)address);
    if (size < 0)
        fail(s, FAULT_UNREADABLE);
    return size > 0 ? size : 1;
}

// Reads the next part of the string at `more`.
INLINE void refill(struct scratch *s) {
    u32 size = read_chunk(s, s->more);
    s->input = (struct text){CHUNK * REGION_BYTES, burn(s, size - 1)};
    s->more = size == REGION_BYTES && !s->decision.fault ? s->more + REGION_BYTES - 1 : 0;
}

INLINE void start_automaton(struct scratch *s, struct arena *tables) {
    u32 automaton = WORD(s->automaton);
    s->more = s->user_input;
    s->input = (struct text){s->whole.start, s->more ? 0 : burn(s, s->whole.length)};
    s->at_last_byte = false;
    s->columns = automaton + AUTOMATON_COLUMNS;
    s->state = WORD(automaton + AUTOMATON_START);
}

#define STRIDE_BYTES 8

// Reads a few bytes of the input, stopping early at a state that emits or is dead. Returns what it emits.
INLINE u32 stride(struct scratch *s, struct arena *tables) {
    const u8 *text = text_at(s, s->input.start);
    u32 base = s->base, left = s->input.length, state = s->state, emits = 0, done = 0;
    const u32 *columns = tables->words + BELOW(MAX_ARENA_WORDS, base + s->columns);
    const u32 *row = tables->words + BELOW(MAX_ARENA_WORDS, base + state);
#pragma unroll
    while (done < STRIDE_BYTES && done < left && !emits) {
        state = row[BELOW(ROW_WORDS, columns[text[done++]])];
        if (!state)
            break;
        row = tables->words + BELOW(MAX_ARENA_WORDS, base + state);
        emits = row[STATE_EMITS];
    }
    s->state = state;
    s->input = (struct text){s->input.start + done, left - done};
    return emits;
}

// Each round does one thing, since a loop within it would take a frame of the call stack.
static long walk_on(u32 round, struct table_loop *loop) {
    UNPACK(loop);
    if (s->emits_left) {
        emit(s, WORD(s->emit_list + s->emits_left--));
        return 0;
    }
    if (!s->state || s->at_last_byte) {
        if (s->automaton++ == s->last_automaton)
            return 1;
        start_automaton(s, tables);
        return 0;
    }
    if (!s->input.length && s->more) {
        refill(s);
        return stop_if(s->decision.fault != 0);
    }
    if (!s->input.length) {
        s->text[SPARE * REGION_BYTES] = s->last_byte;
        s->input = (struct text){SPARE * REGION_BYTES, 1};
        s->at_last_byte = true;
    }
    u32 emits = stride(s, tables);
    if (emits && s->emitting) {
        s->emitted = true;
        s->emit_list = emits;
        s->emits_left = burn(s, WORD(emits));
    }
    return 0;
}

// Feeds `whole`, or the string at `user_input`, and then `last_byte` to the automata that are listed at these
// offsets. Returns the state of the last. It overwrites SPARE.
GLOBAL u32 walk(u32 slot, u32 first, u32 last) {
    SCRATCH(slot);
    s->automaton = first;
    s->last_automaton = last;
    s->emits_left = 0;
    ARENA();
    start_automaton(s, tables);
    if (bpf_loop(MOST_ROUNDS, walk_on, &(struct table_loop){s, tables, slot}, 0) == MOST_ROUNDS)
        fail(s, FAULT_TABLES);
    return s->state;
}

// Runs every automaton of a machine over the whole of the input that was chosen.
INLINE void run_machine(struct scratch *s, struct arena *tables, u32 slot, u32 machine) {
    u32 count = LENGTH(machine);
    s->last_byte = 0;
    s->emitting = true;
    if (count)
        walk(slot, machine + 1, machine + count);
}

INLINE void choose_input(struct scratch *s, u32 region) {
    s->whole = *name_of(s, region);
    s->user_input = 0;
}

INLINE void run_on(struct scratch *s, struct arena *tables, u32 slot, u32 header_field, u32 region) {
    choose_input(s, region);
    run_machine(s, tables, slot, WORD(header_field));
}

INLINE bool is_open(const struct gate *gate) {
    return gate->passed == gate->writes + 1 && !gate->mapped;
}

INLINE u64 target_hash(struct scratch *s, u32 slot, u32 region) {
    return hash_text(slot, name_of(s, region)->start, name_of(s, region)->length);
}

INLINE bool is_approved(struct scratch *s, struct layer *layer, u32 index) {
    if (s->marks.words[MARK_APPROVED + BELOW(LIMIT_APPROVALS / 32, index >> 5)] >> (index & 31) & 1)
        return true;
    struct approval *approval = &layer->approvals[BELOW(LIMIT_APPROVALS, index)];
    bool for_now = bpf_ktime_get_boot_ns() < approval->until_ns;
    s->decision.expires |= for_now;
    if (for_now || (s->decision.agent && approval->target == s->target_hash))
        return true;
    if (approval->tokens > 0)
        s->unspent_approval = index + 1;
    return s->unspent_approval == index + 1 && s->assume_approved;
}

// Answers a test that is about state rather than about the operation.
GLOBAL u32 read_state(u32 slot, u32 test, u32 index, u32 mask) {
    SCRATCH(slot);
    // The marks from MARK_CALLER on say which command started this one. Every exec tests them, but they bear on a
    // verdict only if its arguments are read too, and that keeps it out of the cache anyway.
    s->decision.stateful |= test != TEST_MARKS || index < MARK_CALLER;
    if (test == TEST_APPROVED || test == TEST_GATE) {
        struct layer *layer = find_in_last_frame(&layers, current_layer_key(s));
        if (!layer)
            return false;
        return test == TEST_GATE ? is_open(&layer->gates[BELOW(RESERVED_GATE_SLOTS, index)])
                                 : is_approved(s, layer, index);
    }
    if (test == TEST_MARKS && index >= MARK_SHIELD)
        return s->marks.words[BELOW(MARK_SIZE, index)];
    u32 shift = (index & 1) * 32;
    s->decision.labels_tested = true;
    if (test == TEST_MARKS) {
        s->tested |= (u64)mask << shift;
        return *labels_at(s, s->position) >> shift;
    }
    for (u32 position = 0; position < LIMIT_LAYERS && position < s->decision.depth; position++)
        if (s->ruling.layers[position] == index >> 1)
            return s->ruling.labels[position] >> shift;
    return 0;
}

#define PROCESS_FACTS (FACT_HARNESS | FACT_HARNESS_CHILD | FACT_INSTALLER)

static long test_node(u32 round, struct table_loop *loop) {
    UNPACK(loop);
    u32 node = s->node;
    if (node <= 1)
        return 1;
    u32 test = WORD(node + NODE_TEST), index = WORD(node + NODE_INDEX), mask = WORD(node + NODE_MASK);
    u32 word = test == TEST_FACTS ? s->facts[BELOW(FACT_WORDS, index)] : read_state(loop->slot, test, index, mask);
    if (test == TEST_FACTS && !index && mask & PROCESS_FACTS)
        s->decision.stateful = true;
    s->node = WORD(node + ((word & mask) == WORD(node + NODE_WANT) ? NODE_YES : NODE_NO));
    return stop_if(!burn(s, 1));
}

// Whether a trigger's condition holds. With `assume_approved`, a `--once` approval that is on hand counts as given.
INLINE bool holds(struct scratch *s, struct arena *tables, u32 slot, u32 trigger, bool assume_approved) {
    s->unspent_approval = 0;
    s->assume_approved = assume_approved;
    s->node = WORD(trigger + TRIGGER_CONDITION);
    REPEAT_IN_TABLES(MOST_ROUNDS, test_node, 0);
    return s->node == 1;
}

INLINE u32 lowest_bit(u32 bits) {
    u32 ones = (bits & -bits) - 1;
    ones -= ones >> 1 & 0x55555555;
    ones = (ones & 0x33333333) + (ones >> 2 & 0x33333333);
    return ((ones + (ones >> 4)) & 0x0f0f0f0f) * 0x01010101 >> 24;
}

// Takes the next fact that is set at or after `next_fact`, looking at one word. Returns 0 if that word has none.
INLINE u32 next_fact(struct scratch *s) {
    u32 first = s->next_fact, bits = s->facts[BELOW(FACT_WORDS, first >> 5)] >> (first & 31);
    u32 found = bits ? first + lowest_bit(bits) : 0;
    s->next_fact = bits ? found + 1 : (first | 31) + 1;
    return found;
}

#define TRIGGER_OF(fact) (WORD(HEADER_TRIGGERS) + ((fact) - 32) * TRIGGER_SIZE)
