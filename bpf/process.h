// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Fork and exit, for which no security hook is told enough, so tracing programs follow them.
//
// The kernel skips a tracing program while another task is preempted inside it on the same processor, and since Linux
// 7.0 a tracepoint can be preempted. So each event has a second program, a little later, at a place where interrupts
// are off and nothing is ever skipped. The first is kept because maps can run short of memory there.
#pragma once
#include "exec.h"

#define HANDLED_SLOTS 4096
// Hashes of the latest forks and exits. If one is overwritten too soon, its event is handled twice, to the same effect.
u64 handled[HANDLED_SLOTS];

INLINE bool is_first_to_handle(u64 task, bool exiting) {
    u64 event = mix(mix(PEEK(task_struct, task, group_leader, start_time), PEEK(task_struct, task, tgid)), exiting);
    return __sync_lock_test_and_set(&handled[event % HANDLED_SLOTS], event) != event;
}

// `a` is the child, and `b` says that the parent may have labels.
static long inherit_layer(u32 position, struct loop *loop) {
    struct scratch *s = loop->s;
    s->layer = layer_at(s, position);
    struct marks *own = find(&marks, process_key(&s->from, s, s->layer));
    set_key(&s->to, s, s->layer, loop->a, SPACE_PROCESS);
    if (own) {
        s->key = s->to;
        struct marks *inherited = obtain_marks(s);
        if (inherited) {
            COPY(*inherited, own);
            inherited->owned = inherited->deferred = 0;
        }
    }
    if (loop->b) {
        CLEAR(s->hop_name);
        gain(loop->slot, labels_of(&s->from));
    }
    return 0;
}

// A fork cannot be refused from here, so a child whose state is lost stops the whole run.
INLINE void break_run(struct run *run, u32 fault) {
    run->broken = true;
    __sync_fetch_and_add(&run->epoch, 1);
    send_plain(REPORT_KIND_FAULT, ATTEMPT_EXEC, fault, 0);
}

// False if the process has neither labels nor marks, in any layer.
INLINE bool may_have_state(const struct run *run, u32 tgid) {
    return run->labelled[filter_index(tgid)] | run->marked[filter_index(tgid)];
}

// The PROCESS bits of a child whose parent has these.
INLINE u32 inherited_flags(const struct run *run, u32 parent) {
    u32 flags = parent & PROCESS_MAPS;
    if (parent & (PROCESS_HARNESS | PROCESS_HARNESS_CHILD) && run->known_agent)
        flags |= PROCESS_HARNESS_CHILD;
    if (parent & PROCESS_INSTALLER)
        flags |= PROCESS_INSTALLER | PROCESS_INSTALLER_CHILD;
    return flags;
}

INLINE int follow_fork(struct task_struct *child) {
    GOVERNED();
    u32 tgid = child->tgid, parent = current_tgid();
    if (tgid == parent)
        return 0;
    // An earlier process may have had this pid, and the cache must not answer for that one.
    __sync_fetch_and_add(&run->changes, 1);
    u32 flags = hide_value(inherited_flags(run, process_flags(run, parent)));
    if ((!flags && !may_have_state(run, parent)) || !is_first_to_handle(address_of(child), false))
        return 0;
    u32 slot = take_scratch();
    struct scratch *s = item(&scratches, slot);
    if (!s) {
        break_run(run, FAULT_BUSY);
        return 0;
    }
    if (flags)
        set_flags(s, tgid, flags);
    if (flags & PROCESS_MAPS)
        pass_mappings(slot, tgid);
    REPEAT(s->decision.depth, inherit_layer, tgid, run->labelled[filter_index(s->decision.tgid)]);
    if (s->decision.fault && !run->broken)
        break_run(run, s->decision.fault);
    release_scratch(s);
    return 0;
}

SEC("tp_btf/sched_process_fork")
int BPF_PROG(process_fork, struct task_struct *parent, struct task_struct *child) {
    return follow_fork(child);
}

SEC("tp_btf/sched_wakeup_new")
int BPF_PROG(process_first_wakeup, struct task_struct *child) {
    return follow_fork(child);
}

// `a` is the exit status, and `b` says that the process may have labels.
static long leave_layer(u32 position, struct loop *loop) {
    struct scratch *s = loop->s;
    s->layer = layer_at(s, position);
    process_key(&s->to, s, s->layer);
    if (loop->b)
        lose(loop->slot, ~0ULL);
    struct marks *own = find(&marks, &s->to);
    if (!own)
        return 0;
    COPY(s->marks, own);
    // Two threads can each believe that they are the last. The one that deletes the marks is.
    if (bpf_map_delete_elem(&marks, &s->to))
        return 0;
    for (int at = JOB_DEPTH - 1; at >= 0; at--)
        if (s->marks.owned >> at & 1)
            finish_job(loop->slot, s->marks.jobs[at], loop->a);
    if (s->marks.deferred)
        bpf_map_delete_elem(&jobs, job_key(s, s->marks.deferred));
    return 0;
}

// Does nothing unless the current thread is the last of its process.
GLOBAL int follow_exit(void) {
    GOVERNED();
    if (!may_have_state(run, current_tgid()) && !process_flags(run, current_tgid()))
        return 0;
    u64 task = bpf_get_current_task();
    if (PEEK(task_struct, task, signal, live.counter) || !is_first_to_handle(task, true))
        return 0;
    u32 slot = take_scratch();
    struct scratch *s = item(&scratches, slot);
    if (!s) {
        break_run(run, FAULT_BUSY);
        return 0;
    }
    int group_code = PEEK(task_struct, task, signal, group_exit_code), own_code = PEEK(task_struct, task, exit_code);
    int code = PEEK(task_struct, task, signal, flags) & SIGNAL_GROUP_EXIT ? group_code : own_code;
    if (s->decision.flags) {
        pass_mappings(slot, 0);
        set_flags(s, s->decision.tgid, 0);
    }
    REPEAT(s->decision.depth, leave_layer, code & 0x7f ? -1 : code >> 8 & 0xff,
           run->labelled[filter_index(s->decision.tgid)]);
    bool syncs = s->decision.needs_sync;
    release_scratch(s);
    if (syncs) {
        __sync_fetch_and_add(&run->paused, 1);
        if (!send_plain(REPORT_KIND_SYNC, ATTEMPT_EXEC, 0, 0)) {
            __sync_fetch_and_add(&run->paused, -1);
            break_run(run, FAULT_FULL);
        }
    }
    return 0;
}

// Both run before the parent can learn of the exit.
SEC("tp_btf/sched_process_exit")
int BPF_PROG(process_exit, struct task_struct *task) {
    GOVERNED();
    struct key key;
    if (has_thread_entry(run)) {
        bpf_map_delete_elem(&execs, thread_key(&key, run->id));
        bpf_map_delete_elem(&pending_creates, &key);
        bpf_map_delete_elem(&saved_verdicts, &key);
    }
    key = (struct key){.run = run->id, .layer = task->pid};
    if (run->uses & USES_LABELS)
        bpf_map_delete_elem(&channels, &key);
    follow_exit();
    return 0;
}

SEC("?fentry/do_notify_parent")
int BPF_PROG(process_notify_parent) {
    if (current_domain())
        follow_exit();
    return 0;
}
