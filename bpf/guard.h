// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The prctl by which a process in a run reaches its supervisor, and the parts of the built-in rule `actplane-self` that
// need no table. The hooks on files keep the run from cgroups and the pinned engine.
#pragma once
#include "authority.h"
#include "report.h"
#include "syscall.h"

#define EAGAIN 11
#define EINPROGRESS 115
#define CLONE_INTO_CGROUP 0x200000000ULL
#define PTRACE_MODE_ATTACH 2
#define PFA_NO_NEW_PRIVS 1
#define TIOCSTI 0x5412
#define TIOCLINUX 0x541c

#if defined(__TARGET_ARCH_x86)
#define FIRST_ARGUMENT(regs) ((regs)->di)
#define CALL_KILL 62
// read, stat, readlink, getdents64, newfstatat, readlinkat and statx.
#define ONLY_LOOKS(call) (!call || call == 4 || call == 89 || call == 217 || call == 262 || call == 267 || call == 332)
#else
#define FIRST_ARGUMENT(state) ((state)->regs[0])
#define CALL_KILL 129
#define ONLY_LOOKS(call) (call == 61 || call == 63 || call == 78 || call == 79 || call == 291)
#endif

// The `struct pid` of a task's process.
INLINE u64 process_of(struct task_struct *task) {
    return (u64)PEEK(task_struct, task, signal, pids[PIDTYPE_TGID]);
}

GLOBAL u32 supervises(u64 process, u32 slot) {
    struct run *run = run_at(slot);
    u32 pid = run && run->id ? launcher_pid(run, process) : 0;
    return run && pid && (pid == run->supervisor_pid || pid == run->helper_pid);
}

// Records which domain asks before anyone hears of it. That record is the request's whole authority.
INLINE bool open_request(const struct domain *domain, u32 fd) {
    struct run *run = run_of(domain);
    if (!run)
        return false;
    struct request_record request = {.cgroup = domain->cgroup, .id = __sync_fetch_and_add(&run->requests, 1) + 1};
    struct key key = request_key(run->id, request.id);
    return !bpf_map_update_elem(&requests, &key, &request, BPF_ANY) &&
           send_plain(REPORT_KIND_REQUEST, 0, fd, request.id);
}

// A result of 0 would mean "not mine", so a request that is on its way is EINPROGRESS.
SEC("lsm/task_prctl")
int BPF_PROG(answer_prctl, int option, u64 kind, u64 argument) {
    if (option != REQUEST_PRCTL)
        return 0;
    struct domain *domain = current_domain();
    if (!domain)
        return deny_if(kind == REQUEST_PROVE && supervises(process_of(bpf_get_current_task_btf()), argument));
    if (kind != REQUEST_OPEN)
        return deny_if(kind == REQUEST_PROBE);
    int result = -EAGAIN;
    if (open_request(domain, argument)) {
        result = -EINPROGRESS;
        barrier_var(result);
    }
    return result;
}

SEC("lsm/task_kill")
int BPF_PROG(guard_signal, struct task_struct *target, void *info, int signal) {
    struct domain *domain = current_domain();
    if (!domain || !signal || !supervises(process_of(target), domain->run))
        return 0;
    // A signal to a whole group or to everyone was not aimed at the supervisor. It is kept from the supervisor, with no
    // report.
    if (SYSCALL_NUMBER(registers()) == CALL_KILL && (int)FIRST_ARGUMENT(registers()) <= 0)
        return -EPERM;
    return deny_built_in(domain, ATTEMPT_SIGNAL, WAIT_SPINNING);
}

struct search {
    u64 process;
    u32 found;
};

static long find_supervised(u32 slot, struct search *search) {
    search->found |= supervises(search->process, slot);
    return 0;
}

// F_SETOWN has the kernel send a signal later, from anyone's context. No supervisor asks for one, so all are denied.
// Every supervisor is a subreaper, which spares other processes the search.
SEC("lsm/file_send_sigiotask")
int BPF_PROG(guard_sigio, struct task_struct *target) {
    struct signal_struct *signal = target->signal;
    if (!BPF_CORE_READ_BITFIELD(signal, is_child_subreaper))
        return 0;
    struct search search = {.process = process_of(target)};
    LOOP(MAX_RUNS, find_supervised, &search);
    return deny_if(search.found);
}

// A limit on processor time or file size is a signal by another name.
SEC("lsm/task_setrlimit")
int BPF_PROG(guard_limits, struct task_struct *target) {
    struct domain *domain = current_domain();
    return domain && supervises(process_of(target), domain->run) ? deny_built_in(domain, ATTEMPT_SIGNAL, WAIT_NEVER)
                                                                 : 0;
}

SEC("lsm/ptrace_access_check")
int BPF_PROG(guard_tracing, struct task_struct *target, u32 mode) {
    struct domain *domain = current_domain();
    if (!domain)
        return 0;
    u64 cgroup = PEEK(task_struct, target, cgroups, dfl_cgrp, kn, id);
    // Steering a process of a domain above would shed this domain's layers.
    if (mode & PTRACE_MODE_ATTACH)
        return is_within(cgroup, domain->cgroup) ? 0 : deny_built_in(domain, ATTEMPT_TRACE, WAIT_NEVER);
    struct domain *theirs = domain_of(cgroup);
    if (theirs && theirs->run == domain->run)
        return 0;
    // `ps` and `lsof` may look at any process. Its environment, maps and descriptors stay shut, without a report,
    // since such tools try them all as a matter of course.
    long call = SYSCALL_NUMBER(registers());
    return deny_if(!ONLY_LOOKS(call));
}

SEC("lsm.s/bpf")
int BPF_PROG(guard_bpf) {
    struct domain *domain = current_domain();
    return domain ? deny_built_in(domain, ATTEMPT_TAMPER, WAIT_YIELDING) : 0;
}

// CLONE_INTO_CGROUP would start a child outside the run. It opens nothing for writing, so no hook on files sees it.
SEC("lsm/task_alloc")
int BPF_PROG(guard_clone, struct task_struct *child, u64 flags) {
    struct domain *domain = flags & CLONE_INTO_CGROUP ? current_domain() : NULL;
    return domain ? deny_built_in(domain, ATTEMPT_TAMPER, WAIT_SPINNING) : 0;
}

// Rules that hide a file from a setuid program could make it misbehave. So in an ordinary user's run, a thread that
// lacks no_new_privs may not exec.
SEC("lsm/bprm_committing_creds")
int BPF_PROG(guard_privilege) {
    struct domain *domain = current_domain();
    struct run *run = domain ? run_of(domain) : NULL;
    if (run && run->owner_uid && !(bpf_get_current_task_btf()->atomic_flags & PFA_NO_NEW_PRIVS))
        bpf_send_signal(SIGKILL);
    return 0;
}

INLINE int guard_typing(u32 command, enum wait_mode wait_mode) {
    struct domain *domain = command == TIOCSTI || command == TIOCLINUX ? current_domain() : NULL;
    return domain ? deny_built_in(domain, ATTEMPT_TYPE, wait_mode) : 0;
}

SEC("lsm/file_ioctl")
int BPF_PROG(guard_ioctl, struct file *file, u32 command) {
    return guard_typing(command, WAIT_SPINNING);
}

SEC("?lsm/file_ioctl_compat")
int BPF_PROG(guard_compat_ioctl, struct file *file, u32 command) {
    return guard_typing(command, WAIT_SPINNING);
}
