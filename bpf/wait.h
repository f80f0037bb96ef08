// SPDX-License-Identifier: MIT OR GPL-2.0-only
// How a hook waits for user space. BPF has no way to sleep, so a hook polls. Many hooks also hold a folder's lock,
// which the supervisor may need. So a hook polls only for a while, and then has the kernel restart the system call:
// every lock is dropped, signals are handled, and the process makes the same call again without knowing it.
#pragma once
#include "maps.h"

enum wait_mode {
    // The hook holds a lock that the supervisor is sure to need.
    WAIT_NEVER,
    WAIT_SPINNING,
    // For `lsm.s` hooks: gives the processor to whoever needs it.
    WAIT_YIELDING,
    // As WAIT_SPINNING, but the hook on the inode that follows waits for a reason to be written.
    WAIT_AT_INODE,
};

#define MS_NS 1000000ULL
#define SPIN_NS (1000 * MS_NS)
// On one processor, the supervisor gets to run only if the hook is preempted or gives up.
#define LONE_SPIN_NS (20 * MS_NS)
#define YIELD_NS (10000 * MS_NS)
// The time between two restarts of a call, and the same for a process that would notice each.
#define RESTART_NS (MS_NS / 4)
#define NOTICED_RESTART_NS (20 * MS_NS)
#define POLLS (1 << 23)

#define SIGNAL_BIT(signal) (1ULL << ((signal) - 1))

// Besides a position in the run's ring, which is over once the helper has dealt with the records before it.
#define UNTIL_RESUMED 0
#define UNTIL_TIMEOUT (~0ULL)

bool several_processors;

struct wait {
    u64 deadline_ns;
    u64 until;
    u32 run;
    bool over;
};

INLINE u64 thread_signals(void) {
    return PEEK(task_struct, bpf_get_current_task(), pending.signal.sig[0]);
}

// The kernel turns every fatal signal into a SIGKILL for each thread.
INLINE bool is_dying(void) {
    return thread_signals() & SIGNAL_BIT(SIGKILL);
}

static long poll(u32 round, struct wait *wait) {
    void *ring = ring_of(wait->run);
    struct run *run = run_at(wait->run);
    if (!ring || !run)
        return 1;
    wait->over = wait->until == UNTIL_RESUMED ? !run->paused : bpf_ringbuf_query(ring, BPF_RB_CONS_POS) >= wait->until;
    return stop_if(wait->over || bpf_ktime_get_ns() > wait->deadline_ns || is_dying());
}

// Reading a task's memory passes through cond_resched().
INLINE void yield_processor(void) {
    struct task_struct *task = bpf_get_current_task_btf();
    u8 byte;
    bpf_copy_from_user_task(&byte, 1, (void *)((struct pt_regs *)bpf_task_pt_regs(task))->sp, task, 0);
}

static long poll_and_yield(u32 round, struct wait *wait) {
    yield_processor();
    return poll(round, wait);
}

GLOBAL int wait_spinning(u32 run, u64 until, u64 limit_ns) {
    struct wait wait = {bpf_ktime_get_ns() + limit_ns, until, run};
    LOOP(POLLS, poll, &wait);
    return wait.over;
}

GLOBAL int wait_yielding(u32 run, u64 until, u64 limit_ns) {
    struct wait wait = {bpf_ktime_get_ns() + limit_ns, until, run};
    LOOP(POLLS, poll_and_yield, &wait);
    return wait.over;
}

// Waits for a bounded time, and returns whether it is over. `mode` must be a constant, so that a hook which may not
// sleep has no call that could.
INLINE bool wait_for(u32 run, u64 until, enum wait_mode mode) {
    if (mode == WAIT_YIELDING)
        return wait_yielding(run, until, YIELD_NS);
    return mode != WAIT_NEVER && wait_spinning(run, until, several_processors ? SPIN_NS : LONE_SPIN_NS);
}

// The helper ends the run when the launcher goes, so it alone need be watched. Its task's memory may be another's by
// now, but then has another start time.
INLINE bool supervisor_lives(const struct run *run) {
    return PEEK(task_struct, run->helper_task, start_time) == run->helper_start_ns &&
           !(PEEK(task_struct, run->helper_task, flags) & PF_EXITING);
}

// Sends SIGSTOP or SIGCONT until it has had its effect, since the kernel may put the sending off.
static long send_until_done(u32 round, u32 *signal) {
    if (!(thread_signals() & SIGNAL_BIT(SIGSTOP)) == (*signal == SIGCONT))
        return 1;
    bpf_send_signal_thread(*signal);
    return stop_if(is_dying());
}

#define SIGNAL_TRIES (1 << 16)

// The kernel restarts a call only for a thread that is marked as having a signal. SIGSTOP cannot be blocked or
// ignored, so it always sets that mark. SIGCONT then discards the SIGSTOP and leaves the mark. Returns whether it is
// set.
GLOBAL int mark_signal_pending(void) {
    u64 task = bpf_get_current_task();
    if (thread_signals() & (SIGNAL_BIT(SIGKILL) | SIGNAL_BIT(SIGSTOP)) ||
        PEEK(task_struct, task, jobctl) & JOBCTL_STOP_PENDING)
        return true;
    if (LOOP(SIGNAL_TRIES, send_until_done, &(u32){SIGSTOP}) == SIGNAL_TRIES)
        return false;
    u64 shared = PEEK(task_struct, task, signal, shared_pending.signal.sig[0]);
    LOOP(POLLS, send_until_done, &(u32){SIGCONT});
    // SIGCONT has discarded these too, and they were someone else's.
    for (u32 signal = SIGSTOP; signal <= SIGTTOU; signal++)
        if (shared & SIGNAL_BIT(signal))
            bpf_send_signal(signal);
    return true;
}

// A handler of SIGCONT, or a debugger, sees each restart.
INLINE bool notices_restarts(u64 task) {
    u64 action = (u64)PEEK(task_struct, task, sighand) + OFFSET(sighand_struct, action) +
                 (SIGCONT - 1) * bpf_core_type_size(struct k_sigaction);
    return (u64)PEEK(k_sigaction, action, sa.sa_handler) > SIG_IGN || PEEK(task_struct, task, ptrace);
}

enum wait_result { WAIT_OVER, WAIT_RESTARTS, WAIT_FAILED };

// Polls for a moment, and if that was not enough prepares a restart. An io_uring worker makes no system call that
// could be restarted, so it polls for as long as it may.
GLOBAL u32 wait_or_restart(u32 run_index, u64 until) {
    struct run *run = run_at(run_index);
    u64 task = bpf_get_current_task();
    bool worker = PEEK(task_struct, task, flags) & PF_IO_WORKER;
    if (wait_spinning(run_index, until, worker ? SPIN_NS : notices_restarts(task) ? NOTICED_RESTART_NS : RESTART_NS))
        return WAIT_OVER;
    return run && !worker && supervisor_lives(run) && mark_signal_pending() ? WAIT_RESTARTS : WAIT_FAILED;
}
