// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The authority checker. Every layer and domain arrives through the `submissions` ring, and is admitted only if the
// domain from which the request really came may make that change. Helpers take turns, so one copy of each record does.
#pragma once
#include "maps.h"

#define ARENA_PAGES (MAX_ARENA_WORDS / PAGE_WORDS)
#define MOST_LAYER_ID (1 << 22)

struct page {
    // The run's slot plus one.
    u32 owner;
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
    u64 cursor;
    struct layer blank;
} docket;

INLINE u32 table_word(u32 index) {
    struct arena *tables = item(&arena, 0);
    return tables ? tables->words[BELOW(MAX_ARENA_WORDS, index)] : 0;
}

INLINE struct placement *submitted(u32 index) {
    return &docket.submission.layers[BELOW(LIMIT_LAYERS, index)];
}

INLINE struct key layer_key(u32 id) {
    return (struct key){.run = docket.submission.run, .layer = id};
}

INLINE struct key request_key(u32 run, u32 request) {
    return (struct key){.run = run, .id = request % OPEN_REQUESTS};
}

// Ends a loop with a verdict.
INLINE long reject(u32 cause) {
    docket.verdict = cause;
    return 1;
}

// Judging the tables. The helper proves that every walk stays inside them; what bears on authority is checked here.

struct inspection {
    u32 base;
    u32 list;
    // The launch policy alone says which process is the harness.
    bool sets_flags;
};

static long check_page(u32 index, struct inspection *tables) {
    struct page *page = item(&pages, tables->base / PAGE_WORDS + index);
    return page && page->owner == docket.slot + 1 ? 0 : reject(REJECTION_TABLES);
}

static long check_trigger(u32 index, struct inspection *tables) {
    u32 trigger = tables->base + tables->list + index * TRIGGER_SIZE;
    u32 action = table_word(trigger + TRIGGER_ACTION), argument = table_word(trigger + TRIGGER_ARGUMENT);
    if (action > ACTION_SYNC)
        return reject(REJECTION_TABLES);
    // A label is a slot of the layer itself. No number names another layer's, and no flag but the built-in ones.
    bool labels = action == ACTION_LABEL || action == ACTION_SHIELD;
    if ((labels && argument >= LIMIT_LABELS) || (action == ACTION_FLAG && !tables->sets_flags))
        return reject(REJECTION_INHERITED_LABEL);
    return 0;
}

static long find_in_stack(u32 index, u32 *id) {
    if (docket.stack[BELOW(MAX_STACK, index)] != *id)
        return 0;
    docket.cursor = index + 1;
    return 1;
}

static long check_import(u32 index, struct inspection *tables) {
    u32 id = table_word(tables->base + tables->list + 1 + index);
    docket.cursor = 0;
    LOOP(docket.depth, find_in_stack, &id);
    return docket.cursor ? 0 : reject(REJECTION_FOREIGN_LABEL);
}

GLOBAL u32 check_tables(u32 base, u32 words, u32 sets_flags) {
    struct inspection tables = {.base = base, .sets_flags = sets_flags};
    if (base % PAGE_WORDS || words < HEADER_SIZE || (u64)base + words > MAX_ARENA_WORDS)
        return REJECTION_TABLES;
    LOOP((words + PAGE_WORDS - 1) / PAGE_WORDS, check_page, &tables);
    if (docket.verdict || table_word(base + HEADER_MAGIC) != TABLE_MAGIC || table_word(base + HEADER_WORDS) != words)
        return REJECTION_TABLES;
    u32 trigger_words = table_word(base + HEADER_VIEW_TRIGGER_END), fact_words = table_word(base + HEADER_FACT_WORDS);
    u32 triggers = (trigger_words - 1) * 32, imports = table_word(base + HEADER_IMPORTS);
    tables.list = table_word(base + HEADER_TRIGGERS);
    if (!trigger_words || trigger_words > fact_words || fact_words > LIMIT_FACTS / 32 ||
        (u64)tables.list + triggers * TRIGGER_SIZE > words || imports >= words)
        return REJECTION_TABLES;
    LOOP(triggers, check_trigger, &tables);
    return docket.verdict;
}

GLOBAL u32 check_imports(u32 base, u32 words) {
    struct inspection tables = {.base = base, .list = table_word(base + HEADER_IMPORTS)};
    u32 count = tables.list ? table_word(base + tables.list) : 0;
    if (count > LIMIT_LAYERS || tables.list + count >= words)
        return REJECTION_TABLES;
    LOOP(count, check_import, &tables);
    return docket.verdict;
}

static long check_layer(u32 index, void *unused) {
    struct placement *layer = submitted(index);
    struct key key = layer_key(layer->id);
    u32 id = layer->id;
    if (!id || id > MOST_LAYER_ID)
        return reject(REJECTION_MALFORMED);
    docket.cursor = 0;
    LOOP(docket.depth, find_in_stack, &id);
    if (docket.cursor || bpf_map_lookup_elem(&layers, &key))
        return reject(REJECTION_DUPLICATE);
    if (docket.depth >= LIMIT_LAYERS)
        return reject(REJECTION_TOO_MANY);
    u32 cause = check_tables(layer->base, layer->words, docket.submission.kind == SUBMIT_LAUNCH);
    if (cause || (cause = check_imports(layer->base, layer->words)))
        return reject(cause);
    docket.stack[BELOW(MAX_STACK, docket.depth++)] = id;
    return 0;
}

// Judging who asks.

static long collect_layer(u32 index, u32 *domain_index) {
    struct domain *domain = item(&domains, *domain_index);
    u32 id = domain ? domain->layers[BELOW(MAX_STACK, index)] : 0;
    if (id && docket.depth < MAX_STACK)
        docket.stack[BELOW(MAX_STACK, docket.depth++)] = id;
    return 0;
}

// Climbs one step from the domain at `cursor`, which is an index plus one.
static long collect_domain(u32 round, void *unused) {
    u32 index = docket.cursor - 1;
    struct domain *domain = item(&domains, index);
    if (!domain)
        return 1;
    LOOP(domain->count, collect_layer, &index);
    docket.ancestors++;
    docket.cursor = domain->parent;
    return 0;
}

struct climb {
    u64 ancestor;
    // An index into `domains`, plus one.
    u32 at;
    bool found;
};

static long climb(u32 round, struct climb *climb) {
    struct domain *domain = item(&domains, climb->at - 1);
    if (!domain)
        return 1;
    climb->at = domain->parent;
    climb->found |= domain->cgroup == climb->ancestor;
    return 0;
}

// Whether the first cgroup's domain is the second's, or lies below it.
GLOBAL u32 is_within(u64 cgroup, u64 ancestor) {
    struct climb from = {.ancestor = ancestor, .at = domain_of(cgroup) ? cgroup % MAX_DOMAINS + 1 : 0};
    LOOP(DOMAIN_DEPTH + 1, climb, &from);
    return from.found;
}

// The target must be the very domain that the prctl hook saw.
GLOBAL u32 check_requester(void) {
    struct submission *submission = &docket.submission;
    struct key key = request_key(submission->run, submission->request);
    struct request_record *request = bpf_map_lookup_elem(&requests, &key);
    if (!request || request->id != submission->request)
        return REJECTION_NO_REQUEST;
    struct domain *target = submission->target ? domain_of(submission->target) : NULL;
    if (!target)
        return REJECTION_MALFORMED;
    if (target->run != docket.slot)
        return REJECTION_OTHER_RUN;
    if (submission->target != request->cgroup)
        return is_within(request->cgroup, submission->target) ? REJECTION_PARENT : REJECTION_OTHER_DOMAIN;
    return REJECTION_NONE;
}

// A reload may bring a new layer for the whole run.
INLINE u32 check_imposition(void) {
    struct domain *target = docket.submission.target ? domain_of(docket.submission.target) : NULL;
    if (!target || target->parent)
        return REJECTION_MALFORMED;
    return target->run == docket.slot ? REJECTION_NONE : REJECTION_OTHER_RUN;
}

// Making the change, once nothing but a full map can stop it.

INLINE u64 range_of(const struct placement *layer) {
    return (u64)layer->words << 32 | layer->base;
}

static long insert_layer(u32 index, void *unused) {
    struct key key = layer_key(submitted(index)->id);
    docket.blank.range = range_of(submitted(index));
    return bpf_map_update_elem(&layers, &key, &docket.blank, BPF_NOEXIST) ? reject(REJECTION_FULL) : 0;
}

static long remove_layer(u32 index, void *unused) {
    struct key key = layer_key(submitted(index)->id);
    bpf_map_delete_elem(&layers, &key);
    return 0;
}

static long note_uses(u32 index, void *unused) {
    struct run *run = item(&runs, docket.slot);
    if (run)
        __sync_fetch_and_or(&run->uses, table_word(submitted(index)->base + HEADER_USES));
    return 0;
}

// Checks the submitted layers and gives them their state, all or none. No domain lists them yet.
GLOBAL u32 admit_layers(u32 domain_index) {
    LOOP(docket.submission.count, check_layer, NULL);
    if (docket.verdict)
        return docket.verdict;
    docket.blank.domain = domain_index;
    docket.blank.imposed = docket.submission.kind == SUBMIT_IMPOSE;
    LOOP(docket.submission.count, insert_layer, NULL);
    if (docket.verdict)
        LOOP(docket.submission.count, remove_layer, NULL);
    else
        LOOP(docket.submission.count, note_uses, NULL);
    return docket.verdict;
}

static long list_layer(u32 index, u32 *domain_index) {
    struct domain *domain = item(&domains, *domain_index);
    if (domain)
        domain->layers[BELOW(MAX_STACK, index)] = index < docket.submission.count ? submitted(index)->id : 0;
    return 0;
}

GLOBAL u32 create_domain(u32 parent) {
    struct submission *submission = &docket.submission;
    u32 index = submission->cgroup % MAX_DOMAINS;
    struct domain *domain = item(&domains, index);
    struct run *run = item(&runs, docket.slot);
    if (!domain || !run || !submission->cgroup)
        return REJECTION_MALFORMED;
    if (domain->cgroup || (!parent && run->domains))
        return REJECTION_DUPLICATE;
    if (docket.ancestors > DOMAIN_DEPTH)
        return REJECTION_TOO_MANY;
    if (admit_layers(index))
        return docket.verdict;
    LOOP(MAX_STACK, list_layer, &index);
    domain->run = docket.slot;
    domain->id = run->domains++;
    domain->parent = parent;
    domain->count = domain->launched = submission->count;
    __sync_lock_test_and_set(&domain->cgroup, submission->cgroup);
    return REJECTION_NONE;
}

// Leaves in `cursor` the place, plus one, of the last layer with this id that the target domain added.
static long find_added(u32 index, u32 *id) {
    struct domain *domain = domain_of(docket.submission.target);
    if (domain && index >= domain->launched && domain->layers[BELOW(MAX_STACK, index)] == *id)
        docket.cursor = index + 1;
    return 0;
}

GLOBAL u32 add_layer(void) {
    struct domain *domain = domain_of(docket.submission.target);
    if (!domain)
        return REJECTION_MALFORMED;
    // Only when the list has reached its end is a retired layer's place used again.
    u32 place = domain->count, hole = 0;
    if (place >= MAX_STACK) {
        docket.cursor = 0;
        LOOP(MAX_STACK, find_added, &hole);
        place = docket.cursor - 1;
    }
    if (place >= MAX_STACK)
        return REJECTION_TOO_MANY;
    if (admit_layers(docket.submission.target % MAX_DOMAINS))
        return docket.verdict;
    domain->layers[BELOW(MAX_STACK, place)] = submitted(0)->id;
    if (place == domain->count)
        __sync_lock_test_and_set(&domain->count, place + 1);
    return REJECTION_NONE;
}

static long trim_layers(u32 round, void *unused) {
    struct domain *domain = domain_of(docket.submission.target);
    if (!domain || domain->count <= domain->launched || domain->layers[BELOW(MAX_STACK, domain->count - 1)])
        return 1;
    domain->count--;
    return 0;
}

GLOBAL u32 retire_layer(void) {
    struct domain *domain = domain_of(docket.submission.target);
    u32 id = submitted(0)->id;
    if (!domain || !id)
        return REJECTION_MALFORMED;
    docket.cursor = 0;
    LOOP(domain->count, find_added, &id);
    struct key key = layer_key(id);
    struct layer *layer = bpf_map_lookup_elem(&layers, &key);
    if (!docket.cursor || !layer || layer->imposed)
        return REJECTION_INHERITED_LAYER;
    domain->layers[BELOW(MAX_STACK, docket.cursor - 1)] = 0;
    LOOP(MAX_STACK, trim_layers, NULL);
    remove_layer(0, NULL);
    return REJECTION_NONE;
}

// A reload comes from a person outside the run, by way of its supervisor, and so never with a request.
GLOBAL u32 replace_layer(void) {
    struct key key = layer_key(submitted(0)->id);
    struct layer *layer = bpf_map_lookup_elem(&layers, &key);
    struct domain *domain = layer ? item(&domains, layer->domain) : NULL;
    if (docket.submission.request)
        return REJECTION_INHERITED_LAYER;
    if (!layer || !domain)
        return REJECTION_MALFORMED;
    u32 cause = check_tables(submitted(0)->base, submitted(0)->words, !domain->parent);
    if (cause)
        return cause;
    note_uses(0, NULL);
    __sync_lock_test_and_set(&layer->range, range_of(submitted(0)));
    return REJECTION_NONE;
}

INLINE u32 decide(void) {
    struct submission *submission = &docket.submission;
    u32 kind = submission->kind;
    if (submission->count > LIMIT_LAYERS || (kind != SUBMIT_LAUNCH && kind != SUBMIT_CHILD && submission->count != 1))
        return REJECTION_MALFORMED;
    if (kind == SUBMIT_LAUNCH)
        return create_domain(0);
    if (kind == SUBMIT_REPLACE)
        return replace_layer();
    u32 cause = kind == SUBMIT_IMPOSE ? check_imposition() : check_requester();
    if (cause)
        return cause;
    docket.cursor = submission->target % MAX_DOMAINS + 1;
    LOOP(DOMAIN_DEPTH + 1, collect_domain, NULL);
    if (kind == SUBMIT_CHILD)
        return create_domain(submission->target % MAX_DOMAINS + 1);
    if (kind == SUBMIT_ADD || kind == SUBMIT_IMPOSE)
        return add_layer();
    return kind == SUBMIT_RETIRE ? retire_layer() : REJECTION_MALFORMED;
}

// Only the last record is the caller's. An earlier one was left by a helper that died.
static long receive(struct bpf_dynptr *record, void *unused) {
    bool whole = !bpf_dynptr_read(&docket.submission, sizeof docket.submission, record, 0, 0);
    docket.verdict = whole ? REJECTION_NONE : REJECTION_MALFORMED;
    return 0;
}

SEC("syscall")
int judge_submissions(struct slot *slot) {
    struct run *run = item(&runs, docket.slot = slot->index);
    docket.depth = docket.ancestors = 0;
    if (bpf_user_ringbuf_drain(&submissions, receive, NULL, 0) <= 0 || docket.verdict || !run)
        return REJECTION_MALFORMED;
    if (!run->id || docket.submission.run != run->id)
        return REJECTION_OTHER_RUN;
    u32 kind = docket.submission.kind, cause = decide();
    if (cause)
        return cause;
    struct key key = request_key(run->id, docket.submission.request);
    if (kind == SUBMIT_CHILD || kind == SUBMIT_ADD || kind == SUBMIT_RETIRE)
        bpf_map_delete_elem(&requests, &key);
    __sync_fetch_and_add(&run->epoch, 1);
    return REJECTION_NONE;
}
