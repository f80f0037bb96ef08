// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Which labels each process and object holds, as in src/evaluate/labels.ts. With each label goes its trail: the names
// that it came through, for a reason to show.
#pragma once
#include "tables.h"

#define TRAIL_WORDS (TRAIL_NAME_BYTES / 8)

INLINE u64 labels_of(const struct key *key) {
    u64 *held = find(&labels, key);
    return held ? *held : 0;
}

INLINE struct key *holder_key(struct key *key, const struct scratch *s, u32 layer, const struct holder *holder) {
    return set_key(key, s, layer, holder->id, holder->space);
}

// Finds or makes an entry of `labels`, within the run's quota.
INLINE u64 *obtain_entry(struct scratch *s, struct run *run, const struct key *key) {
    u64 *entry = find(&labels, key);
    if (entry)
        return entry;
    if (run->entries < (s32)MAX_RUN_ENTRIES && !bpf_map_update_elem(&labels, key, zeros, BPF_NOEXIST))
        __sync_fetch_and_add(&run->entries, 1);
    entry = find(&labels, key);
    if (!entry)
        fail(s, FAULT_FULL);
    return entry;
}

// Only an inode's space has a high half.
INLINE void note_file_label_change(struct run *run, const struct key *holder) {
    __sync_fetch_and_add(&run->file_label_changes, holder->layer && holder->space >> 32);
}

INLINE struct key *trail_key(struct scratch *s, const struct key *holder, u32 label) {
    return set_key(&s->key, s, holder->layer | label << 24, holder->id, holder->space);
}

// A full trail keeps its source and its latest names.
INLINE int extend_trail(struct trail *trail, const u64 *name) {
    u64 *last = (u64 *)trail->hops[BELOW(TRAIL_HOPS, trail->count - 1)], differs = 0;
    for (int at = 0; at < TRAIL_WORDS; at++)
        differs |= name[at] ^ last[at];
    if (!name[0] || !differs)
        return 0;
    if (trail->count >= TRAIL_HOPS) {
        CLEAR(trail->hops[1]);
        for (int at = 2; at < TRAIL_HOPS - 1; at++)
            COPY(trail->hops[at], trail->hops[at + 1]);
        trail->count = TRAIL_HOPS - 1;
    }
    COPY(trail->hops[BELOW(TRAIL_HOPS, trail->count++)], name);
    return 0;
}

// A call stack has only eight frames. A plain loop takes none but is verified round by round, so it is kept short.
#define TRAILS_AT_ONCE 8

// Passes the trail of the lowest label, and returns the others. A trail only explains, so one that does not fit is left
// out.
GLOBAL u64 pass_trail(u32 slot, u64 mask) {
    SCRATCH(slot);
    u32 label = (u32)mask ? lowest_bit(mask) : 32 + lowest_bit(mask >> 32);
    struct trail *known = s->from.space ? find_in_last_frame(&trails, trail_key(s, &s->from, label)) : NULL;
    COPY(s->trail, known ? (void *)known : zeros);
    if (!s->from.space && s->source_name[0]) {
        COPY(s->trail.hops[0], s->source_name);
        s->trail.count = 1;
    }
    extend_trail(&s->trail, (u64 *)s->hop_name);
    bpf_map_update_elem(&trails, trail_key(s, &s->to, label), &s->trail, BPF_ANY);
    return mask & (mask - 1);
}

INLINE void pass_trails(u32 slot, u64 mask) {
    for (int round = 0; round < TRAILS_AT_ONCE && mask; round++)
        mask = pass_trail(slot, mask);
}

// `to` gains the labels, by way of `hop_name`. They come from `from`, or if that is nobody from `source_name`.
GLOBAL int gain(u32 slot, u64 mask) {
    SCRATCH(slot);
    struct run *run = run_at(s->decision.run);
    if (!run || !mask || !s->to.space)
        return 0;
    u32 index = filter_index(s->to.id);
    run->labelled[index] = true;
    u64 *held = obtain_entry(s, run, &s->to);
    u64 fresh = held ? mask & ~__sync_fetch_and_or(held, mask) : 0;
    if (!fresh)
        return 0;
    __sync_fetch_and_add(&run->changes, 1);
    s->decision.changes++;
    note_file_label_change(run, &s->to);
    s->decision.must_propagate |= run->has_channel[index];
    pass_trails(slot, fresh);
    return 0;
}

// `b` holds the labels.
static long drop_trail(u32 label, struct loop *loop) {
    struct scratch *s = loop->s;
    u64 left = loop->b >> (label & 63);
    if (left & 1)
        bpf_map_delete_elem(&trails, trail_key(s, &s->to, label));
    return stop_if(!left);
}

// `to` loses these labels. With all of them, its entry goes too.
GLOBAL int lose(u32 slot, u64 mask) {
    SCRATCH(slot);
    struct run *run = run_at(s->decision.run);
    u64 *held = mask ? find(&labels, &s->to) : NULL;
    if (!run || !held)
        return 0;
    u64 lost = __sync_fetch_and_and(held, ~mask) & mask;
    note_file_label_change(run, &s->to);
    if (mask == ~0ULL && !bpf_map_delete_elem(&labels, &s->to))
        __sync_fetch_and_add(&run->entries, -1);
    if (s->to.layer)
        REPEAT(LIMIT_LABELS, drop_trail, 0, lost);
    return 0;
}

static long forget_in_layer(u32 position, struct loop *loop) {
    loop->s->to.layer = layer_at(loop->s, position);
    lose(loop->slot, ~0ULL);
    return 0;
}

// The holder is gone, or its id now names a new one.
GLOBAL int forget(u32 slot, u64 id, u64 space) {
    SCRATCH(slot);
    set_key(&s->to, s, 0, id, space);
    lose(slot, ~0ULL);
    REPEAT(s->decision.depth, forget_in_layer);
    return 0;
}

// As `forget`, outside a decision. If no scratch is free, a later holder with this id starts with these labels.
INLINE void forget_now(u64 id, u64 space) {
    u32 slot = take_scratch();
    struct scratch *s = item(&scratches, slot);
    if (!s)
        return;
    forget(slot, id, space);
    release_scratch(s);
}

INLINE void hop_through_program(struct scratch *s, const char *program) {
    __builtin_memset(s->hop_name, 0, sizeof s->hop_name);
    bpf_probe_read_kernel_str(s->hop_name, PROGRAM_NAME_BYTES, program);
}

INLINE u64 double_word(const u32 *words) {
    return (u64)words[1] << 32 | words[0];
}

// The process `tgid` reads the object, in the layer being asked. `hop_name` is its program.
INLINE int take_labels(struct scratch *s, u32 slot, u32 tgid, const struct holder *object) {
    u64 offered = object->space ? labels_of(holder_key(&s->from, s, s->layer, object)) : 0;
    if (!offered)
        return 0;
    struct marks *own = find(&marks, set_key(&s->to, s, s->layer, tgid, SPACE_PROCESS));
    return gain(slot, own ? offered & ~double_word(own->words + MARK_SHIELD) : offered);
}

// The process `tgid` writes the object, in the layer being asked. `hop_name` is the object's name.
INLINE int give_labels(struct scratch *s, u32 slot, u32 tgid, const struct holder *object, bool stream) {
    ARENA();
    u32 masks = stream ? HEADER_STREAM_LABELS : HEADER_FILE_LABELS;
    u64 travels = (u64)WORD(masks + 1) << 32 | WORD(masks);
    u64 own = travels ? labels_of(set_key(&s->from, s, s->layer, tgid, SPACE_PROCESS)) : 0;
    holder_key(&s->to, s, s->layer, object);
    return gain(slot, own & travels);
}

// Steps to the folder above, which becomes `ancestors.folder`. False at the top of the filesystem.
INLINE bool step_up(struct scratch *s) {
    u64 below = s->ancestors.dentry;
    s->ancestors.dentry = (u64)PEEK(dentry, below, d_parent);
    s->ancestors.folder = holder_of((u64)PEEK(dentry, s->ancestors.dentry, d_inode));
    return s->ancestors.dentry != below;
}

// `a` is the layer.
static long gather_folder(u32 round, struct loop *loop) {
    struct scratch *s = loop->s;
    if (!step_up(s))
        return 1;
    s->ancestors.labels |= labels_of(holder_key(&s->key, s, loop->a, &s->ancestors.folder));
    return 0;
}

// When a folder is renamed, its files cannot be visited. So the folder itself holds labels, and in layer 0 an origin,
// for all beneath it. This gathers those of the folders above a dentry.
GLOBAL u64 held_by_folders(u32 slot, u32 layer, u64 dentry) {
    SCRATCH(slot);
    struct run *run = run_at(s->decision.run);
    if (!run || !dentry || !(layer ? run->labelled_folders : run->moved_folders))
        return 0;
    s->ancestors.dentry = dentry;
    s->ancestors.labels = 0;
    REPEAT(MOST_DEPTH, gather_folder, layer);
    return s->ancestors.labels;
}

static long take_folder_labels(u32 round, struct loop *loop) {
    struct scratch *s = loop->s;
    if (!step_up(s))
        return 1;
    take_labels(s, loop->slot, s->decision.tgid, &s->ancestors.folder);
    return 0;
}
