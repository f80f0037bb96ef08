// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Telling the supervisor, and holding a process until its reason is out.
#pragma once
#include "maps.h"

// How a hook may wait. There is no helper that sleeps, so it always polls.
enum wait_mode {
    // It holds a lock that the supervisor may need.
    WAIT_NEVER,
    WAIT_SPINNING,
    // For `lsm.s` hooks: gives the processor to whoever needs it.
    WAIT_YIELDING,
    // As WAIT_SPINNING, but the hook on the inode that follows does the waiting.
    WAIT_AT_INODE,
};

#define SPIN_NS (1000 * 1000000ULL)
// On one processor, the supervisor gets to run only if the hook is preempted or gives up.
#define LONE_SPIN_NS (20 * 1000000ULL)
#define YIELD_NS (10000 * 1000000ULL)
#define POLLS (1 << 23)
#define MOST_PID_LEVELS 32

bool several_processors;

struct wait {
    u64 deadline_ns;
    // The ring position to wait for, or 0 to wait until the run is no longer paused.
    u64 position;
    u32 run;
    bool over;
};

static long poll(u32 round, struct wait *wait) {
    void *ring = item(&rings, wait->run);
    struct run *run = item(&runs, wait->run);
    if (!ring || !run)
        return 1;
    wait->over = wait->position ? bpf_ringbuf_query(ring, BPF_RB_CONS_POS) >= wait->position : !run->paused;
    return stop_if(wait->over || bpf_ktime_get_ns() > wait->deadline_ns);
}

// Reading a task's memory passes through cond_resched().
static long poll_and_yield(u32 round, struct wait *wait) {
    struct task_struct *task = bpf_get_current_task_btf();
    u8 byte;
    bpf_copy_from_user_task(&byte, 1, (void *)((struct pt_regs *)bpf_task_pt_regs(task))->sp, task, 0);
    return poll(round, wait);
}

GLOBAL int wait_spinning(u32 run, u64 position) {
    struct wait wait = {bpf_ktime_get_ns() + (several_processors ? SPIN_NS : LONE_SPIN_NS), position, run};
    LOOP(POLLS, poll, &wait);
    return wait.over;
}

GLOBAL int wait_yielding(u32 run, u64 position) {
    struct wait wait = {bpf_ktime_get_ns() + YIELD_NS, position, run};
    LOOP(POLLS, poll_and_yield, &wait);
    return wait.over;
}

// `wait_mode` must be a constant, so that a hook which cannot sleep has no call that might. False after a timeout.
INLINE bool wait_for(u32 run, u64 position, enum wait_mode wait_mode) {
    if (wait_mode == WAIT_YIELDING)
        return wait_yielding(run, position);
    return wait_mode != WAIT_NEVER && wait_spinning(run, position);
}

// A `struct pid` as the launcher sees it, or 0 if it cannot.
INLINE u32 launcher_pid(const struct run *run, u64 pid) {
    u64 number = pid + OFFSET(pid, numbers) + BELOW(MOST_PID_LEVELS, run->pid_level) * bpf_core_type_size(struct upid);
    bool visible = PEEK(pid, pid, level) >= run->pid_level && (u64)PEEK(upid, number, ns) == run->pid_namespace;
    return visible ? PEEK(upid, number, nr) : 0;
}

// Fills in who is reporting.
GLOBAL int describe_actor(struct report *report, u32 run_index, u32 domain_id) {
    struct run *run = item(&runs, run_index);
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

// Returns the position to wait for, or 0 if the record was lost.
INLINE u64 send(const struct domain *domain, struct run *run, void *record, u64 size) {
    void *ring = item(&rings, domain->run);
    if (ring && !bpf_ringbuf_output(ring, record, size, BPF_RB_FORCE_WAKEUP))
        return bpf_ringbuf_query(ring, BPF_RB_PROD_POS);
    __sync_fetch_and_add(&run->lost, 1);
    return 0;
}

// Sends a report that is only a head. Returns as `send` does.
GLOBAL u64 send_plain(u32 kind, u32 op, u32 code, u32 request) {
    GOVERNED();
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
