// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The ways of writing that the verifier needs, or that keep its work small.
#pragma once
#include "kernel.h"

// Reads a field through an address that the verifier knows only as a number. The address is taken first, so that
// the engine's own structs are not looked for in the kernel.
#define PEEK(type, address, ...)                                                                                       \
    ({                                                                                                                 \
        struct type *peeked = (struct type *)(address);                                                                \
        BPF_CORE_READ(peeked, __VA_ARGS__);                                                                            \
    })
#define COPY(to, from) bpf_probe_read_kernel(&(to), sizeof(to), from)
#define OFFSET(type, field) __builtin_preserve_field_info(((struct type *)0)->field, BPF_FIELD_BYTE_OFFSET)

// 6.12 searches all the kernel's types, at some eight million instructions, whenever a path that it verifies loads a
// pointer from a hook's argument, a file's inode or the current task. So a fast path loads each such pointer once,
// before it branches, and this keeps the load there. Other code uses PEEK.
#define LOAD_ONCE(field) (*(typeof(field) volatile *)&(field))

// The verifier must see the bound on the very register that is used, and the compiler would optimise it away. A mask
// spares the verifier a branch.
#define BELOW(limit, value)                                                                                            \
    ({                                                                                                                 \
        u64 bounded = (value);                                                                                         \
        if ((limit) & ((limit) - 1))                                                                                   \
            asm volatile("if %0 < %1 goto +1; %0 = 0" : "+r"(bounded) : "i"(limit));                                   \
        else                                                                                                           \
            asm volatile("%0 &= %1" : "+r"(bounded) : "i"((limit) - 1));                                               \
        bounded;                                                                                                       \
    })

// The verifier checks a global function once, however often it is called. It can take numbers, and pointers to
// structs that are no map's key.
#define GLOBAL __noinline
#define INLINE static __always_inline
// Takes pointers, and keeps its variables off the stack of a caller that goes on to deep calls.
#define APART static __noinline

// 6.12 wants a hook's result provably in [-4095, 0].
INLINE int deny_if(bool denied) {
    long result = denied;
    asm volatile("if %0 == 0 goto +1; %0 = %1" : "+r"(result) : "i"(-EPERM));
    return result;
}

// A constant errno, kept from being merged with other results in a way that the verifier cannot follow.
INLINE int error_result(long errno) {
    long result = -errno;
    barrier_var(result);
    return result;
}

// Likewise a loop body's result must provably be 0 or 1.
INLINE long stop_if(bool done) {
    return BELOW(2, done);
}

// The verifier copies the whole program for each lookup that it inlines. This flag's one effect is that it does not.
#define NOT_INLINED BPF_F_INNER_MAP

// Always 0, which the verifier cannot see.
u32 unseen_zero;

// The verifier likewise copies the program for each loop that it inlines, which pays only where there are many rounds.
// It inlines none whose flags it cannot see.
#define LOOP(count, body, ...) bpf_loop(count, body, __VA_ARGS__, unseen_zero)

// The verifier checks the code that follows once for each value that it knows a variable to have. This makes it forget.
INLINE u32 hide_value(u32 value) {
    return value ^ *(volatile u32 *)&unseen_zero;
}

// The verifier does no arithmetic below a pointer that it knows, so this makes a plain number of one. It takes the
// result of a change of byte order for a number, and this change costs nothing.
INLINE u64 address_of(const void *pointer) {
    u64 address = (u64)pointer;
    asm("%0 = le64 %0" : "+r"(address));
    return address;
}

// Tests a hook's argument that can be null. An old verifier believes that it cannot, and drops a plain test. A new one
// knows that it can, and demands a plain test.
#define IS_NULL(pointer) (!(pointer) || !address_of(pointer))
