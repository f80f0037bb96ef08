// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Running a program.
//
// An exec is judged twice. Before it is under way, a denial is a plain EPERM, but the arguments are still in memory
// that another thread can rewrite. Once it has happened they are final: that verdict counts, and a denial then kills.
#pragma once
#include "exec-question.h"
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

// Who made the program. One that has no name, lies in an overlay of the run's,
// or was mounted over another name, is the run's work.
GLOBAL u32 origin_of_program(u32 slot, u64 file) {
    SCRATCH(slot);
    struct run *run = run_at(s->decision.run);
    u64 dentry = (u64)PEEK(file, file, f_path.dentry), mount = mount_of(PEEK(file, file, f_path.mnt));
    if (!run || !PEEK(file, file, f_inode, i_nlink))
        return FACT_FORGED;
    if (run->overlays == OVERLAYS_JUDGED && PEEK(dentry, dentry, d_sb, s_magic) == OVERLAYFS_SUPER_MAGIC &&
        !launcher_mount(slot, dentry, mount))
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
                                            : find(&execs, thread_key(&s->key, s->decision.run_id));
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
    struct exec *exec = find(&execs, thread_key(&s->key, s->decision.run_id));
    s->exec.prefix[0] = (u64)PEEK(linux_binprm, binprm, interp);
    s->exec.prefix[1] = (u64)PEEK(linux_binprm, binprm, filename);
    s->exec.argc = PEEK(linux_binprm, binprm, argc);
    s->exec.envc = PEEK(linux_binprm, binprm, envc);
    s->exec.prefixes = s->exec.unlocated = 0;
    allow_asks(s);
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

// A program as it was named and as it was found, which is all that the verdicts on most commands depend on.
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

// The first verdict. False if the call must be restarted, to wait for the supervisor.
INLINE bool judge_early(struct scratch *s, u32 slot, u64 binprm) {
    for (int round = 0; round < VIEW_DEPTH; round++) {
        reset_verdict(s);
        judge_command(s, slot, binprm);
        if (!s->exec.unlocated || !allowed(s))
            return is_command_answered(s, slot);
        if (!is_script_located(s, slot))
            break;
    }
    return false;
}

// A snap's launcher would fail for lack of privileges, with a message that does not say why it lacks them.
GLOBAL int refuse_snap(u32 slot, u64 binprm) {
    SCRATCH(slot);
    u64 name[2] = {}, snap[2] = {};
    __builtin_memcpy(snap, SNAP_LAUNCHER, sizeof SNAP_LAUNCHER);
    bpf_probe_read_kernel_str(name, sizeof name, PEEK(linux_binprm, binprm, file, f_path.dentry, d_name.name));
    if (name[0] != snap[0] || name[1] != snap[1])
        return false;
    name_program(slot, binprm);
    s->decision.names[TARGET] = s->decision.names[PROGRAM];
    fail(s, FAULT_SNAP);
    return true;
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
    if (!is_cached(fingerprint) && !refuse_snap(slot, address) && !script && find_caller_arguments(slot)) {
        name_program(slot, address);
        if (!judge_early(s, slot, address))
            return restart_decision(s, domain);
        if (!allowed(s))
            forget_scripts(s);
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
    if (s->decision.firings || s->decision.effects || s->decision.asks)
        quote_command(slot);
    require_command_answer(s, slot);
    forget_scripts(s);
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

// Whether the second verdict may depend on more than a `command_fingerprint`: the program was reached through another
// or is the run's work, or the process has marks that say which command started it.
GLOBAL int has_history(u32 slot, u64 binprm) {
    SCRATCH(slot);
    struct run *run = run_at(s->decision.run);
    return !run || run->marked[filter_index(s->decision.tgid)] ||
           PEEK(linux_binprm, binprm, interp) != PEEK(linux_binprm, binprm, filename) ||
           find(&execs, thread_key(&s->key, s->decision.run_id));
}

// Keeps a second verdict apart from a first in the cache, since it tries more triggers.
#define SECOND_VERDICT 2

INLINE int decide_exec(const struct domain *domain, const struct run *run, struct linux_binprm *binprm) {
    u64 address = address_of(binprm);
    BEGIN(ATTEMPT_EXEC);
    s->exec.early = false;
    s->exec.argv = binprm->p;
    describe_program(slot, address);
    u64 fingerprint =
        has_history(slot, address) ? 0 : refine(command_fingerprint(s, slot, domain, run, binprm), SECOND_VERDICT);
    if (!is_cached(fingerprint)) {
        name_program(slot, address);
        judge_command(s, slot, address);
        add_to_cache(met_nothing(s) && !s->decision.asks ? fingerprint : 0);
    }
    s->probes[0].op = ATTEMPT_EXEC;
    commit_exec(slot);
    return conclude(s, slot, WAIT_YIELDING);
}

SEC("lsm.s/bprm_committed_creds")
int BPF_PROG(exec_commit, struct linux_binprm *binprm) {
    GOVERNED();
    if (decide_exec(domain, run, binprm))
        bpf_send_signal(SIGKILL);
    return 0;
}
