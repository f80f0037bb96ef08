// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The event `signal`: a process of the run signals one outside it. guard.h protects the supervisor, whatever the rules
// say.
#pragma once
#include "guard.h"
#include "network.h"

// The tables read the name of the process as they read that of a unix socket.
GLOBAL int spell_process(u32 slot, u64 task) {
    SCRATCH(slot);
    struct task_struct *leader = PEEK(task_struct, task, group_leader);
    long size = bpf_core_read_str(s->text, sizeof leader->comm, &leader->comm);
    s->peer.local = true;
    s->decision.names[TARGET] = (struct text){0, size > 1 ? size - 1 : 1};
    return 0;
}

// It runs under the lock of the task list, so it cannot sleep. The signal 0 only asks whether the process exists.
SEC("lsm/task_kill")
int BPF_PROG(judge_signal, struct task_struct *target, void *info, int signal) {
    GOVERNED();
    struct domain *theirs = domain_of(PEEK(task_struct, target, cgroups, dfl_cgrp, kn, id));
    if (!signal || (theirs && theirs->run == domain->run) || supervises(process_of(target), domain->run))
        return 0;
    u64 task = address_of(target);
    BEGIN(ATTEMPT_SIGNAL);
    spell_process(slot, task);
    judge_endpoint(slot, FACT_SIGNAL);
    commit_gates(slot);
    return conclude(s, slot, WAIT_SPINNING);
}
