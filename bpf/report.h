// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Telling the supervisor, through the run's ring buffer, and holding an operation until it has answered.
#pragma once
#include "wait.h"

#define MOST_PID_LEVELS 32

// A `struct pid` as the launcher sees it, or 0 if it cannot.
INLINE u32 launcher_pid(const struct run *run, u64 pid) {
    u64 number = pid + OFFSET(pid, numbers) + BELOW(MOST_PID_LEVELS, run->pid_level) * bpf_core_type_size(struct upid);
    bool visible = PEEK(pid, pid, level) >= run->pid_level && (u64)PEEK(upid, number, ns) == run->pid_namespace;
    return visible ? PEEK(upid, number, nr) : 0;
}

// Fills in who is reporting.
GLOBAL int describe_actor(struct report *report, u32 run_index, u32 domain_id) {
    struct run *run = run_at(run_index);
    u64 task = bpf_get_current_task();
    if (!report || !run)
        return 0;
    report->tgid = current_tgid();
    report->pid = launcher_pid(run, (u64)PEEK(task_struct, task, signal, pids[PIDTYPE_TGID]));
    report->session = launcher_pid(run, (u64)PEEK(task_struct, task, signal, pids[PIDTYPE_SID]));
    report->domain = domain_id;
    report->flags = process_flags(run, report->tgid);
    read_program_name(&report->program);
    return 0;
}

// Returns the position to wait for, or 0 if the record was lost. The last quarter of the ring is kept for the records
// that the supervisor must act on, so that a flood of denials cannot crowd them out.
INLINE u64 send(const struct domain *domain, struct run *run, struct report *record, u64 size) {
    void *ring = ring_of(domain->run);
    u64 room = record->kind <= REPORT_KIND_FAULT ? MAX_RING_BYTES / 4 * 3 : MAX_RING_BYTES;
    if (ring && bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA) < room &&
        !bpf_ringbuf_output(ring, record, size, BPF_RB_FORCE_WAKEUP))
        return bpf_ringbuf_query(ring, BPF_RB_PROD_POS);
    __sync_fetch_and_add(&run->lost, 1);
    return 0;
}

// Sends a report that is only a head. Returns as `send` does.
GLOBAL u64 send_plain(u32 kind, u32 op, u32 code, u32 request) {
    STILL_GOVERNED();
    struct report report = {.kind = kind, .op = op, .code = code, .request = request};
    describe_actor(&report, domain->run, domain->id);
    return send(domain, run, &report, sizeof report);
}

// Reports what `actplane-self` stops with no table, and gives the hook's result.
INLINE int deny_built_in(const struct domain *domain, u32 op, enum wait_mode wait_mode) {
    u64 position = send_plain(REPORT_KIND_GUARD, op, 0, 0);
    if (position)
        wait_for(domain->run, position, wait_mode);
    return -EPERM;
}

// Holds an operation until the run is resumed or the ring has passed a position, for as long as the supervisor lives.
// Returns 0 once that is so. Otherwise the hook must return the result at once, and will be called again for the same
// operation unless the process is killed or the supervisor has died. So it must have changed nothing yet, and must hold
// no scratch. With UNTIL_TIMEOUT it never returns 0, for a hook that looks for an answer itself each time.
INLINE int hold_operation(const struct domain *domain, u64 until, u32 op, enum wait_mode mode) {
    if (mode == WAIT_YIELDING && until != UNTIL_TIMEOUT && wait_yielding(domain->run, until, SPIN_NS))
        return 0;
    u32 result = wait_or_restart(domain->run, until);
    if (result == WAIT_FAILED)
        send_plain(REPORT_KIND_FAULT, op, FAULT_STALLED, 0);
    return result == WAIT_RESTARTS ? error_result(ERESTARTNOINTR) : deny_if(result != WAIT_OVER);
}

// While the supervisor extends the rules to a new worktree, no operation on a path may begin. One that has begun, or
// that uses an open descriptor, goes on under the rules as they were.
#define HOLD_WHILE_PAUSED(op, mode)                                                                                    \
    do {                                                                                                               \
        int held = run->paused ? hold_operation(domain, UNTIL_RESUMED, op, mode) : 0;                                  \
        if (held)                                                                                                      \
            return held;                                                                                               \
    } while (0)
