// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The state that the hooks share with the helper, the root process that serves a run. src/engine/bpf/abi.ts describes
// each key and value. A run is one launched command with all its descendants. A domain is a cgroup within a run, and a
// layer is one compiled policy that binds a domain and those below it.
#pragma once
#include "verifier.h"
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

// More than a state's row can have.
#define ROW_WORDS 512

struct arena {
    u32 words[MAX_ARENA_WORDS];
    // Lets the verifier accept any row with any column.
    u32 slack[ROW_WORDS];
};

ARRAY(arena, struct arena, 1, BPF_F_MMAPABLE | NOT_INLINED);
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

// By index into `runs`.
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
    __uint(max_entries, MAX_RUNS);
    __uint(key_size, sizeof(u32));
    __array(
        values, struct {
            __uint(type, BPF_MAP_TYPE_RINGBUF);
            __uint(max_entries, MAX_RING_BYTES);
        });
} rings SEC(".maps");

INLINE void *item(void *array, u32 index) {
    return bpf_map_lookup_elem(array, &index);
}

// The verifier copies the whole program for each lookup that it inlines, and no flag stops it in a hash. So lookups
// share this one.
APART void *find(void *map, const void *key) {
    return bpf_map_lookup_elem(map, key);
}

// For a function that can be the eighth on the call stack.
#define find_in_last_frame bpf_map_lookup_elem

INLINE void *ring_of(u32 run) {
    return find(&rings, &run);
}

INLINE struct run *run_at(u32 index) {
    return find(&runs, &index);
}

INLINE struct domain *domain_at(u32 index) {
    return find(&domains, &index);
}

INLINE struct domain *if_for_cgroup(struct domain *domain, u64 cgroup) {
    return domain && domain->cgroup == cgroup ? domain : NULL;
}

INLINE struct domain *domain_of(u64 cgroup) {
    return if_for_cgroup(domain_at(cgroup % MAX_DOMAINS), cgroup);
}

// NULL for a task that is in no run. Every hook starts with this and `run_of`, so their lookups are inlined.
INLINE struct domain *current_domain(void) {
    u64 cgroup = bpf_get_current_cgroup_id();
    return if_for_cgroup(item(&domains, cgroup % MAX_DOMAINS), cgroup);
}

INLINE struct run *run_of(const struct domain *domain) {
    return item(&runs, domain->run);
}

// Opens a hook: finds the task's `domain` and `run`, or lets a task that has none go on.
#define GOVERNED()                                                                                                     \
    struct domain *domain = current_domain();                                                                          \
    struct run *run = domain ? run_of(domain) : NULL;                                                                  \
    if (!run)                                                                                                          \
    return 0

// The same for a function off the fast paths, with no lookup inlined.
#define STILL_GOVERNED()                                                                                               \
    struct domain *domain = domain_of(bpf_get_current_cgroup_id());                                                    \
    struct run *run = domain ? run_at(domain->run) : NULL;                                                             \
    if (!run)                                                                                                          \
    return 0

INLINE u64 mix(u64 hash, u64 value) {
    hash = (hash ^ value) * 0x9e3779b97f4a7c15ULL;
    return hash ^ (hash >> 32);
}

// For a word that the run chooses freely. A change of its top bit could otherwise be undone by the next word.
INLINE u64 mix_chosen(u64 hash, u64 value) {
    return mix(mix(hash, (u32)value), value >> 32);
}

// Keeps a run from working out two operations with one fingerprint. The first run to start draws it.
u64 secret;

// Stands for the policy that binds the domain. Every fingerprint in the cache of allowed operations starts from it.
INLINE u64 policy_fingerprint(const struct domain *domain, const struct run *run, u32 kind) {
    return mix(mix(secret + (domain->cgroup << 32), run->epoch), kind);
}

INLINE u32 current_tgid(void) {
    return bpf_get_current_pid_tgid() >> 32;
}

INLINE const char *program_name(void) {
    return PEEK(task_struct, bpf_get_current_task(), group_leader)->comm;
}

#define PROGRAM_NAME_BYTES 16

INLINE void read_program_name(u8 (*name)[PROGRAM_NAME_BYTES]) {
    COPY(*name, program_name());
}

INLINE u32 process_flags(const struct run *run, u32 tgid) {
    struct key key = {.run = run->id, .id = tgid, .space = SPACE_PROCESS};
    u32 *flags = find(&processes, &key);
    return flags ? *flags : 0;
}

// The filesystems that hold the domains and the pinned engine.
INLINE bool guarded_filesystem(unsigned long magic) {
    return magic == CGROUP2_SUPER_MAGIC || magic == CGROUP_SUPER_MAGIC || magic == BPF_FS_MAGIC;
}
