// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Asking a layer about a folder that is renamed. Its files cannot be visited, so the question is about whatever could
// lie beneath it. The state of an automaton after a folder's `/` lists the groups of patterns that can still match.
#pragma once
#include "file.h"

// Looks for `beneath.group` in the list `a`.
static long find_group(u32 at, struct table_loop *loop) {
    UNPACK(loop);
    s->found = WORD(loop->a + 1 + at) == s->beneath.group;
    return stop_if(s->found);
}

// Sets the facts of one group in the list `a`, unless it can match below the folder's other name too.
static long emit_changed_group(u32 at, struct table_loop *loop) {
    UNPACK(loop);
    u32 slot = loop->slot, unchanged = s->beneath.other_list;
    s->beneath.group = WORD(loop->a + 1 + at);
    s->found = false;
    REPEAT_IN_TABLES(LENGTH(unchanged), find_group, unchanged);
    if (!s->found && s->beneath.group)
        emit_list(s, tables, slot, s->beneath.group);
    return 0;
}

INLINE u32 groups_beneath(struct scratch *s, struct arena *tables, u32 slot, u32 automaton, u32 region, bool emitting) {
    choose_input(s, region);
    s->last_byte = '/';
    s->emitting = emitting;
    u32 state = s->whole.length ? walk(slot, automaton, automaton) : 0;
    return state ? WORD(state + STATE_BENEATH) : 0;
}

// Asks about whatever could lie under a folder, by the patterns that can match there and not under its other name.
GLOBAL int walk_beneath(u32 slot, u32 automaton) {
    SCRATCH(slot);
    ARENA();
    s->beneath.other_list = groups_beneath(s, tables, slot, automaton, s->probe.compared, false);
    u32 groups = groups_beneath(s, tables, slot, automaton, s->probe.name, true);
    REPEAT_IN_TABLES(LENGTH(groups), emit_changed_group, groups);
    return 0;
}

GLOBAL int ask_about_folder(u32 slot, u32 probe) {
    SCRATCH(slot);
    ARENA();
    u32 machine = WORD(HEADER_FILES), count = LENGTH(machine);
    begin_probe(s, tables, slot, probe);
    for (u32 at = 0; at < LIMIT_SHARDS && at < count; at++)
        walk_beneath(slot, machine + 1 + at);
    return try_triggers(slot, 1, WORD(HEADER_TRIGGER_END));
}
