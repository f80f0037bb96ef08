// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The authority checker. Every layer and domain arrives through the `submissions` ring, and is admitted only if the
// domain from which the request really came may make that change.
#pragma once
#include "layer-checks.h"

// Judging who asks.

static long collect_layer(u32 index, u32 *domain_index) {
    struct domain *domain = item(&domains, *domain_index);
    u32 id = domain ? domain->layers[BELOW(MAX_STACK, index)] : 0;
    if (id && checker.depth < MAX_STACK)
        checker.stack[BELOW(MAX_STACK, checker.depth++)] = id;
    return 0;
}

// Adds the layers of `next_domain` to the stack, and moves on to its parent.
static long collect_domain(u32 round, void *unused) {
    u32 index = checker.next_domain - 1;
    struct domain *domain = item(&domains, index);
    if (!domain)
        return 1;
    LOOP(domain->count, collect_layer, &index);
    checker.ancestors++;
    checker.next_domain = domain->parent;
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
    struct submission *submission = &checker.submission;
    struct key key = request_key(submission->run, submission->request);
    struct request_record *request = find(&requests, &key);
    if (!request || request->id != submission->request)
        return REJECTION_NO_REQUEST;
    struct domain *target = submission->target ? domain_of(submission->target) : NULL;
    if (!target)
        return REJECTION_MALFORMED;
    if (target->run != checker.slot)
        return REJECTION_OTHER_RUN;
    if (submission->target != request->cgroup)
        return is_within(request->cgroup, submission->target) ? REJECTION_PARENT : REJECTION_OTHER_DOMAIN;
    return REJECTION_NONE;
}

// A reload may bring a new layer for the whole run.
INLINE u32 check_imposition(void) {
    struct domain *target = checker.submission.target ? domain_of(checker.submission.target) : NULL;
    if (!target || target->parent)
        return REJECTION_MALFORMED;
    return target->run == checker.slot ? REJECTION_NONE : REJECTION_OTHER_RUN;
}

// Making the change, once nothing but a full map can stop it.

INLINE u64 range_of(const struct placement *layer) {
    return (u64)layer->words << 32 | layer->base;
}

static long insert_layer(u32 index, void *unused) {
    struct key key = layer_key(submitted(index)->id);
    checker.blank.range = range_of(submitted(index));
    return bpf_map_update_elem(&layers, &key, &checker.blank, BPF_NOEXIST) ? reject(REJECTION_FULL) : 0;
}

static long remove_layer(u32 index, void *unused) {
    struct key key = layer_key(submitted(index)->id);
    bpf_map_delete_elem(&layers, &key);
    return 0;
}

static long note_uses(u32 index, void *unused) {
    struct run *run = run_at(checker.slot);
    if (run)
        __sync_fetch_and_or(&run->uses, table_word(submitted(index)->base + HEADER_USES));
    return 0;
}

// Checks the submitted layers and gives them their state, all or none. No domain lists them yet.
GLOBAL u32 admit_layers(u32 domain_index) {
    LOOP(checker.submission.count, check_layer, NULL);
    if (checker.verdict)
        return checker.verdict;
    checker.blank.domain = domain_index;
    checker.blank.imposed = checker.submission.kind == SUBMIT_IMPOSE;
    LOOP(checker.submission.count, insert_layer, NULL);
    if (checker.verdict)
        LOOP(checker.submission.count, remove_layer, NULL);
    else
        LOOP(checker.submission.count, note_uses, NULL);
    return checker.verdict;
}

static long list_layer(u32 index, u32 *domain_index) {
    struct domain *domain = item(&domains, *domain_index);
    if (domain)
        domain->layers[BELOW(MAX_STACK, index)] = index < checker.submission.count ? submitted(index)->id : 0;
    return 0;
}

GLOBAL u32 create_domain(u32 parent) {
    struct submission *submission = &checker.submission;
    u32 index = submission->cgroup % MAX_DOMAINS;
    struct domain *domain = item(&domains, index);
    struct run *run = run_at(checker.slot);
    if (!domain || !run || !submission->cgroup)
        return REJECTION_MALFORMED;
    if (domain->cgroup || (!parent && run->domains))
        return REJECTION_DUPLICATE;
    if (checker.ancestors > DOMAIN_DEPTH)
        return REJECTION_TOO_MANY;
    if (admit_layers(index))
        return checker.verdict;
    LOOP(MAX_STACK, list_layer, &index);
    domain->run = checker.slot;
    domain->id = run->domains++;
    domain->parent = parent;
    domain->count = domain->launched = submission->count;
    __sync_lock_test_and_set(&domain->cgroup, submission->cgroup);
    return REJECTION_NONE;
}

// Leaves in `found_at` the place, plus one, of the last layer with this id that the target domain added.
static long find_added(u32 index, u32 *id) {
    struct domain *domain = domain_of(checker.submission.target);
    if (domain && index >= domain->launched && domain->layers[BELOW(MAX_STACK, index)] == *id)
        checker.found_at = index + 1;
    return 0;
}

GLOBAL u32 add_layer(void) {
    struct domain *domain = domain_of(checker.submission.target);
    if (!domain)
        return REJECTION_MALFORMED;
    // Only when the list has reached its end is a retired layer's place used again.
    u32 place = domain->count, hole = 0;
    if (place >= MAX_STACK) {
        checker.found_at = 0;
        LOOP(MAX_STACK, find_added, &hole);
        place = checker.found_at - 1;
    }
    if (place >= MAX_STACK)
        return REJECTION_TOO_MANY;
    if (admit_layers(checker.submission.target % MAX_DOMAINS))
        return checker.verdict;
    domain->layers[BELOW(MAX_STACK, place)] = submitted(0)->id;
    if (place == domain->count)
        __sync_lock_test_and_set(&domain->count, place + 1);
    return REJECTION_NONE;
}

static long trim_layers(u32 round, void *unused) {
    struct domain *domain = domain_of(checker.submission.target);
    if (!domain || domain->count <= domain->launched || domain->layers[BELOW(MAX_STACK, domain->count - 1)])
        return 1;
    domain->count--;
    return 0;
}

GLOBAL u32 retire_layer(void) {
    struct domain *domain = domain_of(checker.submission.target);
    u32 id = submitted(0)->id;
    if (!domain || !id)
        return REJECTION_MALFORMED;
    checker.found_at = 0;
    LOOP(domain->count, find_added, &id);
    struct key key = layer_key(id);
    struct layer *layer = find(&layers, &key);
    if (!checker.found_at || !layer || layer->imposed)
        return REJECTION_INHERITED_LAYER;
    domain->layers[BELOW(MAX_STACK, checker.found_at - 1)] = 0;
    LOOP(MAX_STACK, trim_layers, NULL);
    remove_layer(0, NULL);
    return REJECTION_NONE;
}

// A reload comes from a person outside the run, by way of its supervisor, and so never with a request.
GLOBAL u32 replace_layer(void) {
    struct key key = layer_key(submitted(0)->id);
    struct layer *layer = find(&layers, &key);
    struct domain *domain = layer ? item(&domains, layer->domain) : NULL;
    if (checker.submission.request)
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
    struct submission *submission = &checker.submission;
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
    checker.next_domain = submission->target % MAX_DOMAINS + 1;
    LOOP(DOMAIN_DEPTH + 1, collect_domain, NULL);
    if (kind == SUBMIT_CHILD)
        return create_domain(submission->target % MAX_DOMAINS + 1);
    if (kind == SUBMIT_ADD || kind == SUBMIT_IMPOSE)
        return add_layer();
    return kind == SUBMIT_RETIRE ? retire_layer() : REJECTION_MALFORMED;
}

// Only the last record is the caller's. An earlier one was left by a helper that died.
static long receive(struct bpf_dynptr *record, void *unused) {
    bool whole = !bpf_dynptr_read(&checker.submission, sizeof checker.submission, record, 0, 0);
    checker.verdict = whole ? REJECTION_NONE : REJECTION_MALFORMED;
    return 0;
}

SEC("syscall")
int judge_submissions(struct slot *slot) {
    struct run *run = run_at(checker.slot = slot->index);
    checker.depth = checker.ancestors = 0;
    if (bpf_user_ringbuf_drain(&submissions, receive, NULL, 0) <= 0 || checker.verdict || !run)
        return REJECTION_MALFORMED;
    if (!run->id || checker.submission.run != run->id)
        return REJECTION_OTHER_RUN;
    u32 kind = checker.submission.kind, cause = decide();
    if (cause)
        return cause;
    struct key key = request_key(run->id, checker.submission.request);
    if (kind == SUBMIT_CHILD || kind == SUBMIT_ADD || kind == SUBMIT_RETIRE)
        bpf_map_delete_elem(&requests, &key);
    __sync_fetch_and_add(&run->epoch, 1);
    return REJECTION_NONE;
}
