// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Verdicts that the tables leave to the supervisor. A trigger with ACTION_ASK names a topic. If no layer denies the
// operation, the hook sends a question and waits, or has the call restarted, until the helper has put the answer into
// `answers`. An answer's key is its subject: a hash of the thread and of all that was asked about. So after a restart
// the answer is found only if nothing has changed.
#pragma once
#include "label.h"

HASH(answers, struct key, struct answer, 1 << 14);

// For a hook that goes on to `is_answered`. No other meets an ask: a read or write through an open descriptor has none.
INLINE struct question *allow_asks(struct scratch *s) {
    s->decision.may_ask = true;
    s->ruling.question = (struct question){};
    return &s->ruling.question;
}

// Notes an ask of the layer being asked, about the name that the current probe is of.
GLOBAL int add_ask(u32 slot, u32 topic, u32 detail) {
    SCRATCH(slot);
    bool awaited = !(detail & DETAIL_UNAWAITED);
    // Of one that nothing waits for, the supervisor need hear only once.
    s->decision.stateful |= awaited;
    s->decision.awaited_asks += awaited;
    if (s->decision.asks >= MAX_FIRINGS)
        fail(s, FAULT_FULL);
    else
        s->ruling.asks[BELOW(MAX_FIRINGS, s->decision.asks++)] =
            (struct ask){s->layer, topic, s->probe.op, s->probe.name, awaited};
    return 0;
}

// Sends `ruling` with the texts of two regions. Returns the position in the ring after it, or 0 if it was lost.
GLOBAL u64 send_record(u32 slot, u32 kind, u32 first_region, u32 second_region) {
    SCRATCH(slot);
    STILL_GOVERNED();
    struct ruling *ruling = &s->ruling;
    ruling->head.kind = kind;
    ruling->head.op = s->probes[0].op;
    ruling->head.code = s->decision.fault;
    ruling->head.kills = s->decision.kills;
    describe_actor(&ruling->head, domain->run, domain->id);
    ruling->depth = s->decision.depth;
    ruling->ask_count = s->decision.asks;
    u64 first = BELOW(REGION_BYTES + 1, name_of(s, first_region)->length),
        second = BELOW(REGION_BYTES + 1, name_of(s, second_region)->length);
    ruling->lengths[0] = first;
    ruling->lengths[1] = second;
    bpf_probe_read_kernel(ruling->targets, first, text_at(s, name_of(s, first_region)->start));
    bpf_probe_read_kernel(ruling->targets + first, second, text_at(s, name_of(s, second_region)->start));
    return send(domain, run, &ruling->head, __builtin_offsetof(struct ruling, targets) + first + second);
}

INLINE struct key *answer_key(struct scratch *s, u64 subject) {
    return set_key(&s->key, s, 0, subject, SPACE_QUESTION);
}

INLINE struct answer *find_answer(struct scratch *s, u64 subject) {
    return find(&answers, answer_key(s, subject));
}

INLINE void drop_answer(struct scratch *s, u64 subject) {
    bpf_map_delete_elem(&answers, answer_key(s, subject));
}

// The thread and the program that it runs. The second verdict on an exec finds the count of execs already raised.
INLINE u64 thread_subject(const struct scratch *s) {
    u64 task = bpf_get_current_task();
    u64 execs = PEEK(task_struct, task, self_exec_id) - (s->decision.executing && !s->exec.early);
    return mix(mix(mix(secret, task), PEEK(task_struct, task, group_leader, start_time)), execs);
}

static long mix_ask(u32 at, struct loop *loop) {
    struct ask *ask = &loop->s->ruling.asks[BELOW(MAX_FIRINGS, at)];
    u64 *subject = &loop->s->ruling.question.subject;
    if (ask->awaited)
        *subject = mix(mix(*subject, (u64)ask->layer << 32 | ask->topic), ask->op << 1 | ask->name);
    return 0;
}

// Sets the subject from the thread, the asks, the texts of two regions, and a hash of anything else.
GLOBAL int set_subject(u32 slot, u32 first_region, u32 second_region, u64 more) {
    SCRATCH(slot);
    u64 *subject = &s->ruling.question.subject;
    *subject = mix(thread_subject(s), more);
    *subject = mix(*subject, target_hash(s, slot, first_region));
    *subject = mix(*subject, target_hash(s, slot, second_region));
    REPEAT(s->decision.asks, mix_ask);
    return 0;
}

// Sends the question, unless that has been done before a restart. One that finds no room is tried after the next.
GLOBAL int pose_question(u32 slot, u32 kind, u32 first_region, u32 second_region) {
    SCRATCH(slot);
    u64 subject = s->ruling.question.subject;
    if (!bpf_map_update_elem(&answers, answer_key(s, subject), zeros, BPF_NOEXIST) &&
        !send_record(slot, kind, first_region, second_region))
        drop_answer(s, subject);
    return 0;
}

INLINE u32 answer_state(struct scratch *s) {
    struct answer *answer = find_answer(s, s->ruling.question.subject);
    return answer ? answer->state : ANSWER_STATE_PENDING;
}

// `b` is the deadline.
static long poll_answer(u32 round, struct loop *loop) {
    yield_processor();
    return stop_if(answer_state(loop->s) != ANSWER_STATE_PENDING || bpf_ktime_get_ns() > loop->b || is_dying());
}

// Hooks that wait for an answer with their scratch in hand. Most of the pool is kept for others.
u32 waiting_in_place;

GLOBAL int wait_for_answer(u32 slot) {
    SCRATCH(slot);
    if (__sync_fetch_and_add(&waiting_in_place, 1) < SCRATCHES / 4)
        REPEAT(POLLS, poll_answer, 0, bpf_ktime_get_ns() + SPIN_NS);
    __sync_fetch_and_add(&waiting_in_place, -1);
    return 0;
}

// The ANSWER_STATE of the question that was posed. WAIT_YIELDING waits a while, and is for hooks that hold no lock.
INLINE u32 await_answer(struct scratch *s, u32 slot, enum wait_mode mode) {
    if (mode == WAIT_YIELDING)
        wait_for_answer(slot);
    return answer_state(s);
}

// Asks about an operation on TARGET and OTHER.
GLOBAL int ask_supervisor(u32 slot) {
    SCRATCH(slot);
    struct holder *object = &s->decision.objects[TARGET];
    set_subject(slot, TARGET, OTHER, mix(mix(object->id, object->space), s->ruling.question.cookie));
    return pose_question(slot, REPORT_KIND_QUESTION, TARGET, OTHER);
}

// Uses the answer up, and tells the supervisor of the asks that nothing waits for. False if there is no answer yet.
GLOBAL int take_answer(u32 slot) {
    SCRATCH(slot);
    if (s->decision.awaited_asks) {
        u32 state = answer_state(s);
        if (state == ANSWER_STATE_PENDING)
            return false;
        struct answer *answer = find_answer(s, s->ruling.question.subject);
        s->ruling.question.relay_port = answer ? answer->relay_port : 0;
        if (state == ANSWER_STATE_RELAYED)
            s->ruling.question.flags |= QUESTION_FLAG_RELAYED;
        drop_answer(s, s->ruling.question.subject);
        s->decision.denied = state == ANSWER_STATE_DENIED;
    }
    if (allowed(s) && s->decision.asks > s->decision.awaited_asks)
        send_record(slot, REPORT_KIND_OBSERVATION, TARGET, OTHER);
    return true;
}

// False if the operation must be restarted to wait for its answer. After a refusal the decision is `denied`.
INLINE bool is_answered(struct scratch *s, u32 slot, enum wait_mode mode) {
    if (!s->decision.asks || !allowed(s))
        return true;
    if (s->decision.awaited_asks) {
        ask_supervisor(slot);
        await_answer(s, slot, mode);
    }
    return take_answer(slot);
}

// Gives up a decision that has changed nothing, so that the same call comes again. Returns the hook's result.
INLINE int restart_decision(struct scratch *s, const struct domain *domain) {
    u32 op = s->probes[0].op;
    release_scratch(s);
    return hold_operation(domain, UNTIL_TIMEOUT, op, WAIT_SPINNING);
}
