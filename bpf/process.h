// SPDX-License-Identifier: MIT OR GPL-2.0-only
// A process's life: fork, exec and exit.
//
// An exec is judged twice. Before it is under way, a denial is a plain EPERM, but the arguments are still in memory
// that another thread can rewrite. Once it has happened they are final: that verdict counts, and a denial then kills.
#pragma once
#include "command.h"
#include "verdict.h"
#include "pending-create.h"
#include "saved-verdict.h"
#include "origin.h"
#include "allow-cache.h"
#include "syscall.h"

// What one thread's exec has met so far.
struct exec {
    // The origin of the symlinks that were followed in resolving the path with this hash, if the run made any.
    u64 link_hash;
    u32 link_origin;
    // The origins of the script and its interpreters together.
    u32 origin;
    // For a script: how many arguments its caller gave, the length of `path`, and the file.
    u32 argc;
    u32 length;
    struct holder script;
    u8 path[REGION_BYTES];
};

HASH(execs, struct key, struct exec, 1 << 14);

// A program that is reached through a symlink of the run's making counts as the run's work too.
SEC("lsm/inode_follow_link")
int BPF_PROG(inode_follow_link, struct dentry *dentry, struct inode *inode) {
    struct domain *domain = current_domain();
    struct run *run = domain ? run_of(domain) : NULL;
    if (!run || !(run->made[filter_index(inode->i_ino)] | run->made[filter_index(dentry->d_parent->d_inode->i_ino)] |
                  run->moved_folders))
        return 0;
    if (!in_exec())
        return 0;
    BEGIN(ATTEMPT_EXEC);
    u64 link = address_of(dentry);
    u32 origin = origin_of(s, holder_of(address_of(inode))) | origin_of(s, symlink_holder(s, slot, link)) |
                 held_by_folders(slot, 0, link);
    struct exec *exec = origin ? obtain(s, &execs, new_thread_key(s)) : NULL;
    if (exec) {
        u64 hash = hash_string(s, slot, PEEK(task_struct, bpf_get_current_task(), nameidata, name, name));
        exec->link_origin = origin | (exec->link_hash == hash ? exec->link_origin : 0);
        exec->link_hash = hash;
    }
    return conclude(s, slot, WAIT_NEVER);
}

GLOBAL int name_program(u32 slot, u64 binprm) {
    SCRATCH(slot);
    struct file *file = PEEK(linux_binprm, binprm, file);
    name_own_file(s, slot, PROGRAM, (u64)BPF_CORE_READ(file, f_path.dentry), mount_of(BPF_CORE_READ(file, f_path.mnt)));
    return 0;
}

// Makes the program the first input.
GLOBAL int describe_program(u32 slot, u64 binprm) {
    SCRATCH(slot);
    s->decision.inputs[0] = holder_of((u64)PEEK(linux_binprm, binprm, file, f_inode));
    s->decision.executing = true;
    return 0;
}

// Who made the program. One that has no name, or was mounted over another name, is the run's work.
GLOBAL u32 origin_of_program(u32 slot, u64 file) {
    SCRATCH(slot);
    struct run *run = item(&runs, s->decision.run);
    u64 dentry = (u64)PEEK(file, file, f_path.dentry), mount = mount_of(PEEK(file, file, f_path.mnt));
    if (!run || !PEEK(file, file, f_inode, i_nlink))
        return FACT_FORGED;
    if ((u64)PEEK(mount, mount, mnt.mnt_root) == dentry && (u64)PEEK(mount, mount, mnt_ns) != run->mount_namespace &&
        hash_string(s, slot, PEEK(dentry, dentry, d_name.name)) !=
            hash_string(s, slot, PEEK(mount, mount, mnt_mountpoint, d_name.name)))
        return FACT_FORGED;
    return (run->made[filter_index(s->decision.inputs[0].id)] ? origin_of(s, s->decision.inputs[0]) : 0) |
           held_by_folders(slot, 0, dentry);
}

// An exec loads a chain of files: a script, then its interpreter. This adds one to the thread's record. `handed_on`
// says that it may be a script, whose name is in PROGRAM. Returns whether it is the whole chain and not the run's work.
GLOBAL int record_program(u32 slot, u64 binprm, u32 handed_on) {
    SCRATCH(slot);
    const char *name = PEEK(linux_binprm, binprm, interp);
    bool first = name == PEEK(linux_binprm, binprm, filename);
    u32 origin = origin_of_program(slot, (u64)PEEK(linux_binprm, binprm, file));
    struct exec *exec = origin || handed_on ? obtain(s, &execs, new_thread_key(s))
                                            : bpf_map_lookup_elem(&execs, thread_key(&s->key, s->decision.run_id));
    if (!exec)
        return first;
    if (exec->link_origin && (PEEK(linux_binprm, binprm, fdpath) || exec->link_hash == hash_string(s, slot, name)))
        origin |= exec->link_origin;
    exec->link_origin = 0;
    exec->origin = first ? origin : exec->origin | origin;
    if (!first)
        return 0;
    exec->length = handed_on ? s->decision.names[PROGRAM].length : 0;
    exec->argc = PEEK(linux_binprm, binprm, argc);
    exec->script = s->decision.inputs[0];
    bpf_probe_read_kernel(exec->path, BELOW(REGION_BYTES + 1, exec->length),
                          text_at(s, s->decision.names[PROGRAM].start));
    return 0;
}

// Sets the command up for matching. `exec.argv` and `exec.early` are set already.
GLOBAL int describe_command(u32 slot, u64 binprm) {
    SCRATCH(slot);
    struct exec *exec = bpf_map_lookup_elem(&execs, thread_key(&s->key, s->decision.run_id));
    s->exec.prefix[0] = (u64)PEEK(linux_binprm, binprm, interp);
    s->exec.prefix[1] = (u64)PEEK(linux_binprm, binprm, filename);
    s->exec.argc = PEEK(linux_binprm, binprm, argc);
    s->exec.envc = PEEK(linux_binprm, binprm, envc);
    s->exec.prefixes = 0;
    add_probe(s, exec ? exec->origin : 0, ATTEMPT_EXEC, TARGET, TARGET, PROBE_PLAIN);
    if (!exec || !exec->length || s->exec.prefix[0] == s->exec.prefix[1])
        return 0;
    s->decision.names[SCRIPT] = (struct text){SCRIPT * REGION_BYTES, exec->length};
    bpf_probe_read_kernel(s->text + SCRIPT * REGION_BYTES, BELOW(REGION_BYTES + 1, exec->length), exec->path);
    s->decision.inputs[1] = exec->script;
    if (s->exec.early) {
        s->exec.prefixes = 2;
        s->exec.argc = exec->argc + 1;
    }
    s->exec.at = (struct cursor){s->exec.argv};
    REPEAT(s->exec.argc - exec->argc, skip_string);
    s->exec.script = s->exec.at;
    return 0;
}

// A plain loop, since the deepest call stack is the one that reads arguments.
INLINE void judge_command(struct scratch *s, u32 slot, u64 binprm) {
    describe_command(slot, binprm);
    for (u32 position = 0; position < LIMIT_LAYERS && position < s->decision.depth; position++)
        ask_about_exec(slot, position);
}

// False for a 32-bit caller, whose exec is judged only once it has happened.
GLOBAL int find_caller_arguments(u32 slot) {
    SCRATCH(slot);
    struct pt_regs *regs = registers();
    long number = SYSCALL_NUMBER(regs);
    u64 second = SECOND_ARGUMENT(regs), third = THIRD_ARGUMENT(regs), fourth = FOURTH_ARGUMENT(regs);
    s->exec.early = true;
    s->decision.last_action = ACTION_CLAUSE;
    s->exec.argv = number == NR_EXECVE ? second : third;
    s->exec.envp = number == NR_EXECVE ? third : fourth;
    return number == NR_EXECVE || number == NR_EXECVEAT;
}

// A program as it was named and as it was found, which is all that the first verdict on most commands depends on.
INLINE u64 command_fingerprint(struct scratch *s, u32 slot, const struct domain *domain, const struct run *run,
                               struct linux_binprm *binprm) {
    struct file *file = binprm->file;
    if (!file)
        return 0;
    struct dentry *dentry = file->f_path.dentry;
    u64 found = refine(folder_fingerprint(domain, run, dentry->d_parent, file->f_path.mnt),
                       mix_dentry(s->decision.inputs[0].id, dentry));
    return refine(found, hash_string(s, slot, PEEK(linux_binprm, address_of(binprm), filename)));
}

SEC("lsm.s/bprm_check_security")
int BPF_PROG(exec_check, struct linux_binprm *binprm) {
    GOVERNED();
    HOLD_WHILE_PAUSED(ATTEMPT_EXEC, WAIT_YIELDING);
    bool script = binprm->buf[0] == '#' && binprm->buf[1] == '!', binary = binprm->buf[0] == 0x7f;
    u64 address = address_of(binprm);
    BEGIN(ATTEMPT_EXEC);
    describe_program(slot, address);
    if (!binary)
        name_program(slot, address);
    u64 fingerprint = record_program(slot, address, !binary) ? command_fingerprint(s, slot, domain, run, binprm) : 0;
    // A script and its interpreter are one command, which is judged when this hook runs for the interpreter.
    if (!script && !is_cached(fingerprint) && find_caller_arguments(slot)) {
        name_program(slot, address);
        judge_command(s, slot, address);
        add_to_cache(met_nothing(s) ? fingerprint : 0);
    }
    if (!s->decision.denied)
        s->decision.firings = 0;
    else
        quote_command(slot);
    s->probes[0].op = ATTEMPT_EXEC;
    return conclude(s, slot, WAIT_YIELDING);
}

GLOBAL int commit_exec(u32 slot) {
    SCRATCH(slot);
    u32 before = s->decision.flags;
    if (s->decision.firings || s->decision.effects)
        quote_command(slot);
    if (allowed(s))
        pass_mappings(slot, 0);
    s->decision.flags &= ~(PROCESS_HARNESS_CHILD | PROCESS_MAPS);
    if (before & PROCESS_INSTALLER_CHILD)
        s->decision.flags &= ~(PROCESS_INSTALLER | PROCESS_INSTALLER_CHILD);
    commit_command(slot);
    if (allowed(s) && s->decision.flags != before)
        set_flags(s, s->decision.tgid, s->decision.flags);
    bpf_map_delete_elem(&execs, thread_key(&s->key, s->decision.run_id));
    note_change(s);
    return 0;
}

INLINE int decide_exec(struct linux_binprm *binprm) {
    u64 address = address_of(binprm);
    BEGIN(ATTEMPT_EXEC);
    s->exec.early = false;
    s->exec.argv = binprm->p;
    describe_program(slot, address);
    name_program(slot, address);
    judge_command(s, slot, address);
    commit_exec(slot);
    return conclude(s, slot, WAIT_YIELDING);
}

SEC("lsm.s/bprm_committed_creds")
int BPF_PROG(exec_commit, struct linux_binprm *binprm) {
    if (current_domain() && decide_exec(binprm))
        bpf_send_signal(SIGKILL);
    return 0;
}

// `a` is the child, and `b` says that the parent may have labels.
static long inherit_layer(u32 position, struct loop *loop) {
    struct scratch *s = loop->s;
    s->layer = layer_at(s, position);
    struct marks *own = bpf_map_lookup_elem(&marks, process_key(&s->from, s, s->layer));
    set_key(&s->to, s, s->layer, loop->a, SPACE_PROCESS);
    if (own) {
        COPY(s->marks, own);
        s->marks.owned = s->marks.deferred = 0;
        if (bpf_map_update_elem(&marks, &s->to, &s->marks, BPF_ANY))
            fail(s, FAULT_FULL);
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

SEC("tp_btf/sched_process_fork")
int BPF_PROG(process_fork, struct task_struct *parent, struct task_struct *child) {
    struct domain *domain = current_domain();
    struct run *run = domain ? run_of(domain) : NULL;
    u32 tgid = child->tgid;
    if (!run || tgid == parent->tgid)
        return 0;
    u32 slot = take_scratch();
    struct scratch *s = item(&scratches, slot);
    if (!s) {
        break_run(run, FAULT_BUSY);
        return 0;
    }
    u32 flags = s->decision.flags & PROCESS_MAPS;
    if (s->decision.flags & (PROCESS_HARNESS | PROCESS_HARNESS_CHILD) && run->known_agent)
        flags |= PROCESS_HARNESS_CHILD;
    if (s->decision.flags & PROCESS_INSTALLER)
        flags |= PROCESS_INSTALLER | PROCESS_INSTALLER_CHILD;
    if (flags)
        set_flags(s, tgid, flags);
    if (s->decision.flags & PROCESS_MAPS)
        pass_mappings(slot, tgid);
    REPEAT(s->decision.depth, inherit_layer, tgid, run->labelled[filter_index(s->decision.tgid)]);
    // An earlier process may have had this pid, and the cache must not answer for that one.
    note_change(s);
    if (s->decision.fault && !run->broken)
        break_run(run, s->decision.fault);
    release_scratch(s);
    return 0;
}

// `a` is the exit status, and `b` says that the process may have labels.
static long leave_layer(u32 position, struct loop *loop) {
    struct scratch *s = loop->s;
    s->layer = layer_at(s, position);
    process_key(&s->to, s, s->layer);
    if (loop->b)
        lose(loop->slot, ~0ULL);
    struct marks *own = bpf_map_lookup_elem(&marks, &s->to);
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

// This runs before the parent can learn of the exit.
SEC("tp_btf/sched_process_exit")
int BPF_PROG(process_exit, struct task_struct *task) {
    GOVERNED();
    struct key key;
    if (run->recorded[filter_index(bpf_get_current_task())]) {
        bpf_map_delete_elem(&execs, thread_key(&key, run->id));
        bpf_map_delete_elem(&pending_creates, &key);
        bpf_map_delete_elem(&saved_verdicts, &key);
    }
    key = (struct key){.run = run->id, .layer = task->pid};
    if (run->uses & USES_LABELS)
        bpf_map_delete_elem(&channels, &key);
    if (task->signal->live.counter)
        return 0;
    u32 slot = take_scratch();
    struct scratch *s = item(&scratches, slot);
    if (!s) {
        break_run(run, FAULT_BUSY);
        return 0;
    }
    int group_code = task->signal->group_exit_code, own_code = task->exit_code;
    int code = task->signal->flags & SIGNAL_GROUP_EXIT ? group_code : own_code;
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
