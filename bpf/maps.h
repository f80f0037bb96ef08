// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The state that the helper shares with the hooks. src/engine/bpf/abi.ts describes each key and value.
#pragma once
#include "kernel.h"
#include "abi.h"

#define ARRAY(name, value_type, count, flags)                                                                          \
    struct {                                                                                                           \
        __uint(type, BPF_MAP_TYPE_ARRAY);                                                                              \
        __uint(map_flags, flags);                                                                                      \
        __uint(max_entries, count);                                                                                    \
        __uint(key_size, sizeof(u32));                                                                                 \
        __uint(value_size, sizeof(value_type));                                                                        \
    } name SEC(".maps")

// Nothing is evicted from a hash: an insert that fails denies the operation. Every key starts with its run's id.
#define HASH(name, key_type, value_type, count)                                                                        \
    struct {                                                                                                           \
        __uint(type, BPF_MAP_TYPE_HASH);                                                                               \
        __uint(map_flags, BPF_F_NO_PREALLOC);                                                                          \
        __uint(max_entries, count);                                                                                    \
        __uint(key_size, sizeof(key_type));                                                                            \
        __uint(value_size, sizeof(value_type));                                                                        \
    } name SEC(".maps")

struct arena {
    u32 words[MAX_ARENA_WORDS];
};

ARRAY(arena, struct arena, 1, BPF_F_MMAPABLE);
ARRAY(runs, struct run, MAX_RUNS, BPF_F_MMAPABLE);
ARRAY(domains, struct domain, MAX_DOMAINS, BPF_F_MMAPABLE);

HASH(layers, struct key, struct layer, 8192);
HASH(notes, struct key, struct note, 1 << 17);
// PROCESS bits, for the processes that have any.
HASH(processes, struct key, u32, 1 << 17);
HASH(marks, struct key, struct marks, 1 << 18);
// The labels of a process or object. In layer 0: the FACT that says who made a program.
HASH(labels, struct key, u64, 1 << 20);
HASH(trails, struct key, struct trail, 1 << 18);
HASH(names, struct key, struct name, 1 << 17);

#define RING_BYTES (1 << 21)

// By index into `runs`.
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
    __uint(max_entries, MAX_RUNS);
    __uint(key_size, sizeof(u32));
    __array(
        values, struct {
            __uint(type, BPF_MAP_TYPE_RINGBUF);
            __uint(max_entries, RING_BYTES);
        });
} rings SEC(".maps");

INLINE void *item(void *array, u32 index) {
    return bpf_map_lookup_elem(array, &index);
}

INLINE struct domain *domain_of(u64 cgroup) {
    struct domain *domain = item(&domains, cgroup % MAX_DOMAINS);
    return domain && domain->cgroup == cgroup ? domain : NULL;
}

// NULL for a task that is in no run. Every hook asks this first.
INLINE struct domain *current_domain(void) {
    return domain_of(bpf_get_current_cgroup_id());
}

INLINE struct run *run_of(const struct domain *domain) {
    return item(&runs, domain->run);
}

INLINE u32 current_tgid(void) {
    return bpf_get_current_pid_tgid() >> 32;
}

INLINE u32 process_flags(const struct run *run, u32 tgid) {
    struct key key = {.run = run->id, .id = tgid, .space = SPACE_PROCESS};
    u32 *flags = bpf_map_lookup_elem(&processes, &key);
    return flags ? *flags : 0;
}

// The filesystems that hold the domains and the pinned engine.
INLINE bool guarded_filesystem(unsigned long magic) {
    return magic == CGROUP2_SUPER_MAGIC || magic == CGROUP_SUPER_MAGIC || magic == BPF_FS_MAGIC;
}
