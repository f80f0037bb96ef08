// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The system call that a hook is part of, for the few hooks that are not told enough.
#pragma once
#include "verifier.h"

INLINE struct pt_regs *registers(void) {
    return (struct pt_regs *)bpf_task_pt_regs(bpf_get_current_task_btf());
}

#if defined(__TARGET_ARCH_x86)
enum { NR_READ = 0, NR_WRITE = 1, NR_EXECVE = 59, NR_EXECVEAT = 322, NR_EXECVE_32 = 11, NR_EXECVEAT_32 = 358 };
enum { NR_SPLICE = 275, NR_SPLICE_32 = 313, NR_MOUNT = 165 };
#define SYSCALL_NUMBER(regs) ((regs)->orig_ax)
#define SECOND_ARGUMENT(regs) ((regs)->si)
#define THIRD_ARGUMENT(regs) ((regs)->dx)
#define FOURTH_ARGUMENT(regs) ((regs)->r10)
#else
enum { NR_READ = 63, NR_WRITE = 64, NR_EXECVE = 221, NR_EXECVEAT = 281, NR_EXECVE_32 = 11, NR_EXECVEAT_32 = 387 };
enum { NR_SPLICE = 76, NR_SPLICE_32 = 340, NR_MOUNT = 40 };
#define SYSCALL_NUMBER(state) ((state)->syscallno)
#define SECOND_ARGUMENT(state) ((state)->regs[1])
#define THIRD_ARGUMENT(state) ((state)->regs[2])
#define FOURTH_ARGUMENT(state) ((state)->regs[3])
#endif

enum { NR_MOUNT_32 = 21, NR_FSCONFIG = 431 };

// The 32-bit numbers are those of 64-bit calls that resolve no path.
INLINE bool in_exec(void) {
    long number = SYSCALL_NUMBER(registers());
    return number == NR_EXECVE || number == NR_EXECVEAT || number == NR_EXECVE_32 || number == NR_EXECVEAT_32;
}

INLINE bool in_plain_transfer(void) {
    long number = SYSCALL_NUMBER(registers());
    return (number == NR_READ || number == NR_WRITE) && !(bpf_get_current_task_btf()->flags & PF_IO_WORKER);
}

INLINE bool may_be_splicing(void) {
    long number = SYSCALL_NUMBER(registers());
    return number == NR_SPLICE || number == NR_SPLICE_32 || bpf_get_current_task_btf()->flags & PF_IO_WORKER;
}

INLINE bool in_mount(void) {
    long number = SYSCALL_NUMBER(registers());
    return number == NR_MOUNT || number == NR_MOUNT_32 || number == NR_FSCONFIG;
}

// The kernel is acting for the task with someone else's credentials, as an overlay filesystem does on the files behind
// it.
INLINE bool has_borrowed_credentials(void) {
    u64 task = bpf_get_current_task();
    return PEEK(task_struct, task, cred) != PEEK(task_struct, task, real_cred);
}
