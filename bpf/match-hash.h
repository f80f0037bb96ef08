// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The fast path for a file that is new to the run. Two paths on which the automata emit the same lists of facts get the
// same verdict, so a hash of those lists, the match hash, can stand for the path in the cache of allowed operations. A
// scratch remembers where the automata stand after the folders that it has seen, and then only the file's own name is
// walked.
#pragma once
#include "allow-cache.h"
#include "tables.h"

// Where a file was when a hook began: the fingerprint of its folder, or 0, and how often its name had changed.
struct file_position {
    u64 folder;
    struct dentry *dentry;
    u32 sequence;
};

INLINE u32 sequence_of(const struct dentry *dentry) {
    return *(volatile u32 *)&dentry->d_seq.seqcount.sequence;
}

INLINE struct file_position position_of(const struct domain *domain, const struct run *run, struct dentry *dentry,
                                        struct vfsmount *mount) {
    u32 sequence = sequence_of(dentry);
    barrier();
    return (struct file_position){folder_fingerprint(domain, run, dentry->d_parent, mount), dentry, sequence};
}

// A rename meanwhile would pair one folder with another's name.
INLINE bool is_unmoved(const struct file_position *seen) {
    return seen->folder && (seen->sequence & ~1) == sequence_of(seen->dentry);
}

INLINE struct folder_memo *memo_for(struct scratch *s, u64 folder) {
    return &s->memos[BELOW(FOLDER_MEMOS, folder)];
}

// `b` is the folder.
static long resume_walk(u32 at, struct loop *loop) {
    struct scratch *s = loop->s;
    struct automaton_state *after = &memo_for(s, loop->b)->automata[BELOW(MOST_LIVE_AUTOMATA, at)];
    s->base = after->base;
    walk(loop->slot, after->automaton, after->automaton, after->state);
    return 0;
}

// The match hash of the name in `whole`, within a folder that the scratch remembers. 0 after a fault.
GLOBAL u64 walk_name(u32 slot, u64 folder) {
    SCRATCH(slot);
    struct folder_memo *memo = memo_for(s, folder);
    s->match_hash = memo->match_hash;
    s->last_byte = s->emitting = s->user_input = 0;
    REPEAT(memo->count, resume_walk, 0, folder);
    return s->decision.fault ? 0 : s->match_hash;
}

// The match hash of a name within a folder. 0 unless this processor's first scratch is free and remembers the folder.
GLOBAL u64 recall_match_hash(u64 folder, u64 name) {
    u32 slot = bpf_get_smp_processor_id() % SCRATCHES;
    SCRATCH(slot);
    if (!try_to_take(s))
        return 0;
    u64 match_hash = 0;
    long size = memo_for(s, folder)->folder == folder
                    ? bpf_probe_read_kernel_str(s->text + CHUNK * REGION_BYTES, REGION_BYTES, (void *)name)
                    : 0;
    if (size > 0) {
        s->whole = (struct text){CHUNK * REGION_BYTES, size - 1};
        s->decision.fuel = FUEL;
        s->decision.fault = FAULT_NONE;
        match_hash = walk_name(slot, folder);
    }
    release_scratch(s);
    return match_hash;
}

INLINE u64 match_hash_of(const struct file_position *seen) {
    u64 match_hash = seen->folder ? recall_match_hash(seen->folder, address_of(seen->dentry->d_name.name)) : 0;
    return is_unmoved(seen) ? match_hash : 0;
}

// `a` is the machine, and `b` the folder.
static long walk_folder(u32 at, struct loop *loop) {
    struct scratch *s = loop->s;
    struct folder_memo *memo = memo_for(s, loop->b);
    u32 automaton = loop->a + 1 + at, state = walk(loop->slot, automaton, automaton, 0);
    if (state)
        memo->automata[BELOW(MOST_LIVE_AUTOMATA, memo->count++)] = (struct automaton_state){s->base, automaton, state};
    return 0;
}

static long walk_folder_in_layer(u32 position, struct loop *loop) {
    struct scratch *s = loop->s;
    u32 slot = loop->slot;
    ARENA();
    u32 machine = enter_layer(slot, position) ? WORD(HEADER_FILES) : 0;
    REPEAT(LENGTH(machine), walk_folder, machine, loop->b);
    return 0;
}

// Walks the folder's path, which is in `whole`.
GLOBAL int learn_folder(u32 slot, u64 folder) {
    SCRATCH(slot);
    struct folder_memo *memo = memo_for(s, folder);
    s->last_byte = '/';
    s->emitting = s->user_input = memo->count = 0;
    s->match_hash = s->decision.policy;
    REPEAT(s->decision.depth, walk_folder_in_layer, 0, folder);
    memo->match_hash = s->match_hash;
    memo->folder = memo->count <= MOST_LIVE_AUTOMATA && !s->decision.fault ? folder : 0;
    return 0;
}

// The match hash of the path that was spelled into a region, or 0. Its folder is remembered.
GLOBAL u64 learn_match_hash(u32 slot, u32 region, u64 folder) {
    SCRATCH(slot);
    u32 length = find_base_name(slot, region);
    if (!length)
        return 0;
    s->whole = (struct text){name_of(s, region)->start, name_of(s, region)->length - length - 1};
    if (memo_for(s, folder)->folder != folder)
        learn_folder(slot, folder);
    s->whole = (struct text){s->base_name, length};
    return memo_for(s, folder)->folder ? walk_name(slot, folder) : 0;
}

// The same, if the decision that has just been made met nothing. Otherwise 0.
INLINE u64 cacheable_match_hash(struct scratch *s, u32 slot, u32 region, const struct file_position *seen) {
    return met_nothing(s) && is_unmoved(seen) ? learn_match_hash(slot, region, seen->folder) : 0;
}

// Whether an operation with these facts was allowed, with no effect, on a path with the same match hash.
INLINE bool is_match_cached(const struct file_position *seen, u32 facts) {
    return is_cached(refine(match_hash_of(seen), facts));
}

INLINE void cache_match(struct scratch *s, u32 slot, const struct file_position *seen, u32 facts) {
    add_to_cache(refine(cacheable_match_hash(s, slot, TARGET, seen), facts));
}
