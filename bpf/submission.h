// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The state of the authority checker, which admits or rejects each new layer and domain (see authority.h). Helpers take
// turns under a lock, so one copy does.
#pragma once
#include "maps.h"

#define ARENA_PAGES (MAX_ARENA_WORDS / PAGE_WORDS)
#define MOST_LAYER_ID (1 << 22)

// A page of the arena, the array that holds all tables.
struct page {
    // The run's slot plus one.
    u32 owner;
    // The uptime in seconds before which it is not used again, since a hook may still be reading it.
    u32 rests_until;
};

ARRAY(pages, struct page, ARENA_PAGES, BPF_F_MMAPABLE);
HASH(requests, struct key, struct request_record, MAX_RUNS *OPEN_REQUESTS);

struct {
    __uint(type, BPF_MAP_TYPE_USER_RINGBUF);
    __uint(max_entries, 1 << 16);
} submissions SEC(".maps");

// The submission that is being judged, and what is known of it so far.
static struct {
    struct submission submission;
    u32 slot;
    u32 verdict;
    // The layers that bind the target domain, and then those of the submission that have passed.
    u32 stack[MAX_STACK];
    u32 depth;
    u32 ancestors;
    // While that stack is collected: the next domain's index plus one.
    u32 next_domain;
    // The place, plus one, at which the last search found a layer, or 0.
    u32 found_at;
    // The state that a new layer starts with.
    struct layer blank;
} checker;

INLINE u32 table_word(u32 index) {
    struct arena *tables = item(&arena, 0);
    return tables ? tables->words[BELOW(MAX_ARENA_WORDS, index)] : 0;
}

INLINE struct placement *submitted(u32 index) {
    return &checker.submission.layers[BELOW(LIMIT_LAYERS, index)];
}

INLINE struct key layer_key(u32 id) {
    return (struct key){.run = checker.submission.run, .layer = id};
}

INLINE struct key request_key(u32 run, u32 request) {
    return (struct key){.run = run, .id = request % OPEN_REQUESTS};
}

// Ends a loop with a verdict.
INLINE long reject(u32 cause) {
    checker.verdict = cause;
    return 1;
}
