// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Gates, as in src/evaluate/gates.ts. A gate is the `after X since Y` of a rule. It counts its `since` events in
// `writes`, and is open while that count is the one that it was opened at. A command that can open a gate is a job. The
// job notes the count when it starts and adds its own processes' writes, so that only the writes of others tell against
// it.
#pragma once
#include "mapping.h"
#include "question.h"

#define JOB_EFFECTS (LIMIT_GATE_EVENTS + 2 * LIMIT_LABELS + LIMIT_LINEAGES + MAX_FIRINGS)

// A command that moves gates, from its start to its exit.
struct job {
    // For each gate that it can open: what `passed` will be. It rises with the job's own writes.
    u32 bases[RESERVED_GATE_SLOTS];
    u32 count;
    struct note note;
    // Its arguments, for the asks at its exit.
    u32 command_length;
    u8 command[REGION_BYTES];
    // What waits for its exit, or for the rest of its `env` chain.
    struct effect effects[JOB_EFFECTS];
};

HASH(jobs, struct key, struct job, 1 << 14);

INLINE struct key *job_key(struct scratch *s, u32 id) {
    return set_key(&s->key, s, s->layer, id, SPACE_JOB);
}

INLINE struct job *find_job(struct scratch *s, u32 id) {
    return id ? find(&jobs, job_key(s, id)) : NULL;
}

INLINE struct gate *find_gate(struct scratch *s, u32 index) {
    struct layer *layer = layer_state(s);
    return layer ? &layer->gates[BELOW(RESERVED_GATE_SLOTS, index)] : NULL;
}

// Describes the operation in `note`, by which a reason can say what last moved a gate.
GLOBAL int take_note(u32 slot, u32 op, u32 region) {
    SCRATCH(slot);
    struct text target = *name_of(s, region);
    s->note.time_ns = bpf_ktime_get_boot_ns();
    s->note.op = op;
    s->note.status = 0;
    s->note.length = target.length < sizeof s->note.target ? target.length : sizeof s->note.target;
    read_program_name(&s->note.actor);
    COPY(s->note.target, text_at(s, target.start));
    return 0;
}

INLINE struct key *note_key(struct scratch *s, u32 gate, u32 kind) {
    return set_key(&s->key, s, s->layer, gate * 4 + kind, SPACE_NOTE);
}

// A note only explains, so one that does not fit is left out.
INLINE void keep_note(struct scratch *s, u32 gate, u32 kind, u64 flags) {
    bpf_map_update_elem(&notes, note_key(s, gate, kind), &s->note, flags);
}

// `a` is the gate. If one of the process's jobs can open it, this write is not counted against that job.
static long exempt_job(u32 at, struct loop *loop) {
    struct scratch *s = loop->s;
    u32 id = s->marks.jobs[BELOW(JOB_DEPTH, at)];
    struct job *job = find_job(s, id);
    u32 *base = job ? &job->bases[BELOW(RESERVED_GATE_SLOTS, loop->a)] : NULL;
    if (!base || !*base)
        return stop_if(!id);
    __sync_fetch_and_add(base, 1);
    s->written_by_job = true;
    struct gate *gate = find_gate(s, loop->a);
    if (gate && gate->by == id && gate->passed)
        __sync_fetch_and_add(&gate->passed, 1);
    return 0;
}

// Writes through a mapping reach no hook, so the gate stays closed until its file is released.
INLINE void hold_closed(struct scratch *s, u32 slot, struct gate *gate, u32 index) {
    u32 tied = tie_to_mapping(slot, s->layer, index);
    if (tied == TIE_NEW)
        __sync_fetch_and_add(&gate->mapped, 1);
    if (tied == TIE_FAILED)
        fail(s, FAULT_FULL);
}

// Counts one of the gate's `since` events.
GLOBAL int make_stale(u32 slot, u32 index) {
    SCRATCH(slot);
    struct gate *gate = find_gate(s, index);
    if (!gate)
        return 0;
    if (__sync_fetch_and_add(&gate->writes, 1) + 1 == gate->passed)
        note_change(s);
    s->written_by_job = false;
    if (s->decision.jobs_exempt)
        REPEAT(JOB_DEPTH, exempt_job, index);
    if (s->decision.mapping && !s->written_by_job)
        hold_closed(s, slot, gate, index);
    // A command's own output must not hide the edit that really made the gate stale.
    keep_note(s, index, NOTE_KIND_STALED, s->written_by_job ? BPF_NOEXIST : BPF_ANY);
    return 0;
}

// Opens a gate at the count `passed`, or with 0 closes it for a command that failed. `by` is the job, if that is still
// running.
GLOBAL int settle_gate(u32 slot, u32 index, u32 passed, u32 by) {
    SCRATCH(slot);
    struct gate *gate = find_gate(s, index);
    if (!gate)
        return 0;
    gate->by = by;
    if (__sync_lock_test_and_set(&gate->passed, passed) != passed)
        note_change(s);
    keep_note(s, index, NOTE_KIND_SETTLED, BPF_ANY);
    bpf_map_delete_elem(&notes, note_key(s, index, NOTE_KIND_REFUSED));
    return 0;
}

// Makes a job that `note` describes, and returns its id.
GLOBAL u32 start_job(u32 slot) {
    SCRATCH(slot);
    struct run *run = run_at(s->decision.run);
    u32 id = run ? __sync_fetch_and_add(&run->jobs, 1) + 1 : 0;
    struct job *job = obtain(s, &jobs, job_key(s, id));
    if (!job)
        return 0;
    COPY(job->note, &s->note);
    // After `#!/usr/bin/env`, OTHER holds the command as it was given.
    struct text command = *name_of(s, name_of(s, OTHER)->length ? OTHER : TARGET);
    job->command_length = command.length;
    COPY(job->command, text_at(s, command.start));
    return id;
}

INLINE void load_command(struct scratch *s, const struct job *job, u32 region) {
    bpf_probe_read_kernel(s->text + region * REGION_BYTES, REGION_BYTES, job->command);
    *name_of(s, region) = (struct text){region * REGION_BYTES, job->command_length};
}

INLINE void add_to_job(struct scratch *s, struct job *job, const struct effect *effect) {
    if (job->count < JOB_EFFECTS)
        job->effects[BELOW(JOB_EFFECTS, job->count++)] = *effect;
    else
        fail(s, FAULT_FULL);
}

struct ending {
    struct scratch *s;
    struct job *job;
    u32 slot;
    int status;
    u32 round;
};

// Applies one effect of a command that has ended. Round 0 makes gates stale, and round 1 opens or closes those that the
// command is for.
static long end_effect(u32 at, struct ending *ending) {
    struct scratch *s = ending->s;
    struct effect effect = ending->job->effects[BELOW(JOB_EFFECTS, at)];
    u32 *base = &ending->job->bases[BELOW(RESERVED_GATE_SLOTS, effect.argument)];
    u32 *opened = &s->opened[BELOW(RESERVED_GATE_SLOTS / 32 + 1, effect.argument >> 5)];
    u32 bit = 1U << (effect.argument & 31);
    bool due = (effect.detail & DETAIL_STATUS_MASK) == ending->status;
    if (ending->round == 0) {
        if (effect.action == ACTION_SYNC)
            s->decision.needs_sync = true;
        if (effect.action == ACTION_ASK)
            add_ask(ending->slot, effect.argument, effect.detail);
        if (effect.action == ACTION_OPEN && due)
            *opened |= bit;
        if (effect.action == ACTION_STALE && due) {
            make_stale(ending->slot, effect.argument);
            *base += *base != 0;
        }
    } else if (effect.action == ACTION_OPEN && *base) {
        settle_gate(ending->slot, effect.argument, *opened & bit ? *base : 0, 0);
    }
    return 0;
}

// Tells the supervisor of the asks of a command that has ended. An exit cannot wait, so the run does.
INLINE void ask_after_exit(struct scratch *s, u32 slot, int status) {
    struct run *run = run_at(s->decision.run);
    u32 pauses = s->decision.awaited_asks != 0;
    if (!run)
        return;
    s->ruling.question = (struct question){.status = status};
    __sync_fetch_and_add(&run->paused, pauses);
    if (!send_record(slot, REPORT_KIND_ENDED, TARGET, OTHER))
        __sync_fetch_and_add(&run->paused, -pauses);
}

// Opens or closes the gates of a command that ended with this status.
GLOBAL int finish_job(u32 slot, u32 id, int status) {
    SCRATCH(slot);
    struct ending ending = {s, find_job(s, id), slot, status};
    if (!ending.job)
        return 0;
    COPY(s->note, &ending.job->note);
    s->note.time_ns = bpf_ktime_get_boot_ns();
    s->note.status = status;
    CLEAR(s->opened);
    s->decision.asks = s->decision.awaited_asks = 0;
    s->probe = s->probes[0] = (struct probe){.op = ATTEMPT_EXEC};
    load_command(s, ending.job, TARGET);
    LOOP(ending.job->count, end_effect, &ending);
    ending.round = 1;
    LOOP(ending.job->count, end_effect, &ending);
    bpf_map_delete_elem(&jobs, job_key(s, id));
    note_change(s);
    if (s->decision.asks)
        ask_after_exit(s, slot, status);
    return 0;
}
