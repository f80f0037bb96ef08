// SPDX-License-Identifier: MIT OR GPL-2.0-only
// How a hook begins a decision, and how it ends one: it reports the rules that fired, waits until the supervisor has
// written their reason, and returns 0 or -EPERM.
#pragma once
#include "commit.h"

#define EXPLAINED_SLOTS 4096
// Hashes of a process and a clause that it has had the reason for. A repeat is still reported, but nothing waits for
// it.
u64 explained[EXPLAINED_SLOTS];

static long note_explained(u32 at, struct loop *loop) {
    struct scratch *s = loop->s;
    struct firing *firing = &s->ruling.firings[BELOW(MAX_FIRINGS, at)];
    u64 hash = mix(mix(loop->b, firing->layer), firing->clause), *known = &explained[hash % EXPLAINED_SLOTS];
    s->decision.waits_for_reason |= *known != hash;
    *known = hash;
    return 0;
}

// Reports the rules that fired, or the fault. Returns the position in the ring that the supervisor must pass before the
// process goes on, or 0.
GLOBAL u64 send_ruling(u32 slot) {
    SCRATCH(slot);
    struct run *run = run_at(s->decision.run);
    void *ring = ring_of(s->decision.run);
    if (!run || !ring)
        return 0;
    struct ruling *ruling = &s->ruling;
    bool faulted = s->decision.fault && !s->decision.denied;
    ruling->count = s->decision.firings < MAX_FIRINGS ? s->decision.firings : MAX_FIRINGS;
    __sync_fetch_and_add(&run->lost, s->decision.firings - ruling->count);
    // A reason is sent to the output of the process's tool call, so the process waits while that is still open. A known
    // agent's own process serves many tool calls, and waits each time. So does anyone once the ring is filling up.
    s->decision.waits_for_reason = faulted || s->decision.kills || s->decision.agent ||
                                   bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA) > MAX_RING_BYTES / 4;
    u64 position = send_record(slot, faulted ? REPORT_KIND_FAULT : REPORT_KIND_RULES, TARGET, OTHER);
    u64 process = mix(PEEK(task_struct, bpf_get_current_task(), group_leader, start_time), s->decision.tgid);
    REPEAT(ruling->count, note_explained, 0, mix(process, ruling->head.session));
    return s->decision.waits_for_reason ? position : 0;
}

// Takes a scratch for a decision. Returns its slot, or -1 after reporting that none came free.
INLINE int begin(u32 op) {
    int slot = take_scratch();
    if (slot < 0)
        send_plain(REPORT_KIND_FAULT, op, FAULT_BUSY, 0);
    return slot;
}

// Opens a hook's decision, with its scratch `s` in `slot`.
#define BEGIN(op)                                                                                                      \
    u32 slot = begin(op);                                                                                              \
    struct scratch *s = item(&scratches, slot);                                                                        \
    if (!s)                                                                                                            \
    return -EPERM

INLINE u64 report_ruling(struct scratch *s, u32 slot) {
    return s->decision.firings || s->decision.fault ? send_ruling(slot) : 0;
}

// Releases the scratch, waits until the reason is out, and gives the hook's result.
INLINE int finish_decision(struct scratch *s, u64 position, enum wait_mode wait_mode) {
    bool denied = !allowed(s), kills = s->decision.kills;
    u32 run = s->decision.run;
    release_scratch(s);
    if (position)
        wait_for(run, position, wait_mode);
    if (kills)
        bpf_send_signal(SIGKILL);
    return deny_if(denied);
}

INLINE int conclude(struct scratch *s, u32 slot, enum wait_mode wait_mode) {
    return finish_decision(s, report_ruling(s, slot), wait_mode);
}
