// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The fast path for a file that is new to the run. Two paths on which the automata emit the same lists get the same
// verdict, so a path's *likeness* is a hash of those lists. A scratch remembers where the automata stand after the
// folders that it has seen, and then only the last name is walked.
#pragma once
#include "quiet.h"
#include "tables.h"

// Where a file was when a hook began.
struct sighting {
    u64 folder;
    struct dentry *dentry;
    u32 sequence;
};

INLINE u32 sequence_of(const struct dentry *dentry) {
    return *(volatile u32 *)&dentry->d_seq.seqcount.sequence;
}

INLINE struct sighting sight(const struct domain *domain, const struct run *run, struct dentry *dentry,
                             struct vfsmount *mount) {
    u32 sequence = sequence_of(dentry);
    barrier();
    return (struct sighting){folder_print(domain, run, dentry->d_parent, mount), dentry, sequence};
}

// A rename meanwhile would pair one folder with another's name.
INLINE bool is_unmoved(const struct sighting *seen) {
    return seen->folder && (seen->sequence & ~1) == sequence_of(seen->dentry);
}

INLINE struct folder_memo *memo_for(struct scratch *s, u64 folder) {
    return &s->memos[BELOW(FOLDER_MEMOS, folder)];
}

// `b` is the folder.
static long resume_walk(u32 at, struct loop *loop) {
    struct scratch *s = loop->s;
    struct place *place = &memo_for(s, loop->b)->places[BELOW(MOST_PLACES, at)];
    s->base = place->base;
    walk(loop->slot, place->automaton, place->automaton, place->state);
    return 0;
}

// The likeness of the name in `whole`, or 0.
GLOBAL u64 walk_name(u32 slot, u64 folder) {
    SCRATCH(slot);
    struct folder_memo *memo = memo_for(s, folder);
    s->likeness = memo->likeness;
    s->last_byte = s->emitting = s->user_input = 0;
    REPEAT(memo->count, resume_walk, 0, folder);
    return s->is.fault ? 0 : s->likeness;
}

// Returns 0 unless this processor's first scratch is free and knows the folder.
GLOBAL u64 recall_likeness(u64 folder, u64 name) {
    u32 slot = bpf_get_smp_processor_id() % SCRATCHES;
    SCRATCH(slot);
    if (!try_to_take(s))
        return 0;
    u64 likeness = 0;
    long size = memo_for(s, folder)->folder == folder
                    ? bpf_probe_read_kernel_str(s->text + CHUNK * REGION_BYTES, REGION_BYTES, (void *)name)
                    : 0;
    if (size > 0) {
        s->whole = (struct text){CHUNK * REGION_BYTES, size - 1};
        s->is.fuel = FUEL;
        s->is.fault = FAULT_NONE;
        likeness = walk_name(slot, folder);
    }
    release(s);
    return likeness;
}

INLINE u64 likeness_of(const struct sighting *seen) {
    u64 likeness = seen->folder ? recall_likeness(seen->folder, address_of(seen->dentry->d_name.name)) : 0;
    return is_unmoved(seen) ? likeness : 0;
}

// `a` is the machine, and `b` the folder.
static long walk_folder(u32 at, struct loop *loop) {
    struct scratch *s = loop->s;
    struct folder_memo *memo = memo_for(s, loop->b);
    u32 automaton = loop->a + 1 + at, state = walk(loop->slot, automaton, automaton, 0);
    if (state)
        memo->places[BELOW(MOST_PLACES, memo->count++)] = (struct place){s->base, automaton, state};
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
    s->likeness = s->is.policy;
    REPEAT(s->is.depth, walk_folder_in_layer, 0, folder);
    memo->likeness = s->likeness;
    memo->folder = memo->count <= MOST_PLACES && !s->is.fault ? folder : 0;
    return 0;
}

// The likeness of the path that was spelled into a region, or 0.
GLOBAL u64 learn_likeness(u32 slot, u32 region, u64 folder) {
    SCRATCH(slot);
    u32 length = find_base_name(slot, region);
    if (!length)
        return 0;
    s->whole = (struct text){name_of(s, region)->start, name_of(s, region)->length - length - 1};
    if (memo_for(s, folder)->folder != folder)
        learn_folder(slot, folder);
    s->whole = (struct text){s->up.start, length};
    return memo_for(s, folder)->folder ? walk_name(slot, folder) : 0;
}

// The same, if the decision that has just been made met nothing. Otherwise 0.
INLINE u64 quiet_likeness(struct scratch *s, u32 slot, u32 region, const struct sighting *seen) {
    return met_nothing(s) && is_unmoved(seen) ? learn_likeness(slot, region, seen->folder) : 0;
}

// Whether one probe with these facts is known to meet nothing there.
INLINE bool is_familiar(const struct run *run, const struct sighting *seen, u32 facts) {
    return !run->paused && is_quiet(refine(likeness_of(seen), facts));
}

INLINE void make_familiar(struct scratch *s, u32 slot, const struct sighting *seen, u32 facts) {
    remember_quiet(refine(quiet_likeness(s, slot, TARGET, seen), facts));
}
