// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The checks on a submitted layer that bear on authority. The helper has proved that every walk stays inside it.
#pragma once
#include "submission.h"

struct inspection {
    u32 base;
    u32 list;
    // The launch policy alone says which process is the harness.
    bool sets_flags;
};

static long check_page(u32 index, struct inspection *tables) {
    struct page *page = item(&pages, tables->base / PAGE_WORDS + index);
    return page && page->owner == checker.slot + 1 ? 0 : reject(REJECTION_TABLES);
}

static long check_trigger(u32 index, struct inspection *tables) {
    u32 trigger = tables->base + tables->list + index * TRIGGER_SIZE;
    u32 action = table_word(trigger + TRIGGER_ACTION), argument = table_word(trigger + TRIGGER_ARGUMENT);
    if (action > ACTION_ASK)
        return reject(REJECTION_TABLES);
    // A label is a slot of the layer itself. No number names another layer's, and no flag but the built-in ones.
    bool labels = action == ACTION_LABEL || action == ACTION_SHIELD;
    if ((labels && argument >= LIMIT_LABELS) || (action == ACTION_FLAG && !tables->sets_flags))
        return reject(REJECTION_INHERITED_LABEL);
    return 0;
}

static long find_in_stack(u32 index, u32 *id) {
    if (checker.stack[BELOW(MAX_STACK, index)] != *id)
        return 0;
    checker.found_at = index + 1;
    return 1;
}

static long check_import(u32 index, struct inspection *tables) {
    u32 id = table_word(tables->base + tables->list + 1 + index);
    checker.found_at = 0;
    LOOP(checker.depth, find_in_stack, &id);
    return checker.found_at ? 0 : reject(REJECTION_FOREIGN_LABEL);
}

GLOBAL u32 check_tables(u32 base, u32 words, u32 sets_flags) {
    struct inspection tables = {.base = base, .sets_flags = sets_flags};
    if (base % PAGE_WORDS || words < HEADER_SIZE || (u64)base + words > MAX_ARENA_WORDS)
        return REJECTION_TABLES;
    LOOP((words + PAGE_WORDS - 1) / PAGE_WORDS, check_page, &tables);
    if (checker.verdict || table_word(base + HEADER_MAGIC) != TABLE_MAGIC || table_word(base + HEADER_WORDS) != words)
        return REJECTION_TABLES;
    u32 trigger_words = table_word(base + HEADER_VIEW_TRIGGER_END), fact_words = table_word(base + HEADER_FACT_WORDS);
    u32 triggers = (trigger_words - 1) * 32, imports = table_word(base + HEADER_IMPORTS);
    tables.list = table_word(base + HEADER_TRIGGERS);
    if (!trigger_words || trigger_words > fact_words || fact_words > LIMIT_FACTS / 32 ||
        (u64)tables.list + triggers * TRIGGER_SIZE > words || imports >= words)
        return REJECTION_TABLES;
    LOOP(triggers, check_trigger, &tables);
    return checker.verdict;
}

GLOBAL u32 check_imports(u32 base, u32 words) {
    struct inspection tables = {.base = base, .list = table_word(base + HEADER_IMPORTS)};
    u32 count = tables.list ? table_word(base + tables.list) : 0;
    if (count > LIMIT_LAYERS || tables.list + count >= words)
        return REJECTION_TABLES;
    LOOP(count, check_import, &tables);
    return checker.verdict;
}

static long check_layer(u32 index, void *unused) {
    struct placement *layer = submitted(index);
    struct key key = layer_key(layer->id);
    u32 id = layer->id;
    if (!id || id > MOST_LAYER_ID)
        return reject(REJECTION_MALFORMED);
    checker.found_at = 0;
    LOOP(checker.depth, find_in_stack, &id);
    if (checker.found_at || find(&layers, &key))
        return reject(REJECTION_DUPLICATE);
    if (checker.depth >= LIMIT_LAYERS)
        return reject(REJECTION_TOO_MANY);
    u32 cause = check_tables(layer->base, layer->words, checker.submission.kind == SUBMIT_LAUNCH);
    if (cause || (cause = check_imports(layer->base, layer->words)))
        return reject(cause);
    checker.stack[BELOW(MAX_STACK, checker.depth++)] = id;
    return 0;
}
