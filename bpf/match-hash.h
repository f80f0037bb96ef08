// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The fast path for a file that is new to the run. Two paths on which the automata emit the same lists of facts get the
// same verdict, so a hash of those lists, the match hash, can stand for the path in the cache of allowed operations.
//
// To find it, the automata of all layers are treated as one, which is built as paths are met. Its states, the joint
// states, are hashes of where each automaton stands and what it has emitted, and the one after a path's NUL is the
// match hash. So a byte costs one lookup, however many layers there are. The joint state after a folder's path is
// remembered too, and then only the file's own name is read.
#pragma once
#include "allow-cache.h"
#include "tables.h"

#define JOINT_SLOTS (1 << 17)
// Joint states, each XORed with its key. An entry that is missing or overwritten thus gives a random number, and so
// does every lookup from there on. Real match hashes are told from those by being in the cache.
u64 joint_states[JOINT_SLOTS];

// A key is a folder's fingerprint, or the mix of a joint state and the next byte.
INLINE u64 recall_state(u64 key) {
    return joint_states[key % JOINT_SLOTS] ^ key;
}

INLINE void remember_state(u64 key, u64 state) {
    joint_states[key % JOINT_SLOTS] = state ^ key;
}

struct reading {
    u64 state;
    u64 address;
    u64 length;
};

static long follow_word(u32 round, struct reading *reading) {
    u64 word, state = reading->state, left = reading->length - round * sizeof word;
    COPY(word, (void *)reading->address + round * sizeof word);
#pragma unroll
    for (u32 at = 0; at < sizeof word && at < left; at++, word >>= 8)
        state = recall_state(mix(state, (u8)word));
    reading->state = state;
    return 0;
}

// The joint state after more bytes, which are at an address in the kernel.
GLOBAL u64 follow_text(u64 state, u64 address, u32 length) {
    struct reading reading = {state, address, length};
    LOOP((length + 7) / 8, follow_word, &reading);
    return reading.state;
}

// The match hash of a name, from the joint state after its folder. 0 if some step has yet to be learned.
INLINE u64 follow_name(u64 state, u64 address, u32 length) {
    u64 match_hash = recall_state(mix(follow_text(state, address, length), 0));
    return is_cached(match_hash) ? match_hash : 0;
}

// The byte at a place in `whole`, and after its end the NUL.
INLINE u8 path_byte(struct scratch *s, u32 at) {
    return at < s->whole.length ? *text_at(s, s->whole.start + at) : 0;
}

INLINE u64 *state_after(struct scratch *s, u32 at) {
    return &s->learning.states[BELOW(REGION_BYTES + 1, at)];
}

// Adds one automaton to the joint state after a byte. One that died without emitting adds nothing.
static long learn_byte(u32 at, struct table_loop *loop) {
    UNPACK(loop);
    u32 state = s->state ? WORD(s->state + WORD(s->columns + path_byte(s, at))) : 0;
    u32 emits = state ? WORD(state + STATE_EMITS) : 0;
    s->state = state;
    if (emits)
        s->learning.emitted = mix(s->learning.emitted, s->base + emits);
    if (!state && s->learning.emitted == s->decision.policy)
        return 1;
    u64 *joint = state_after(s, at);
    *joint = mix(mix(*joint, s->learning.emitted), s->base + state);
    return 0;
}

// `a` is the machine.
static long learn_automaton(u32 at, struct table_loop *loop) {
    UNPACK(loop);
    u32 slot = loop->slot, automaton = WORD(loop->a + 1 + at);
    s->columns = automaton + AUTOMATON_COLUMNS;
    s->state = WORD(automaton + AUTOMATON_START);
    s->learning.emitted = s->decision.policy;
    REPEAT_IN_TABLES(burn(s, s->whole.length + 1), learn_byte, 0);
    return 0;
}

static long learn_layer(u32 position, struct table_loop *loop) {
    UNPACK(loop);
    u32 slot = loop->slot, machine = enter_layer(slot, position) ? WORD(HEADER_FILES) : 0;
    REPEAT_IN_TABLES(LENGTH(machine), learn_automaton, machine);
    return 0;
}

static long clear_state(u32 at, struct loop *loop) {
    *state_after(loop->s, at) = ~loop->s->decision.policy;
    return 0;
}

// Every path starts in the joint state `decision.policy`.
static long remember_step(u32 at, struct loop *loop) {
    struct scratch *s = loop->s;
    remember_state(mix(at ? *state_after(s, at - 1) : s->decision.policy, path_byte(s, at)), *state_after(s, at));
    return 0;
}

// The match hash of the path that was spelled into a region, or 0. Leaves the joint state after its folder in
// `learning.folder`. Only a path with a step that is new is read by the automata themselves.
GLOBAL u64 match_hash_in(u32 slot, u32 region) {
    SCRATCH(slot);
    ARENA();
    u32 name_length = find_base_name(slot, region);
    if (!name_length)
        return 0;
    choose_input(s, region);
    u64 path = address_of(s->text) + s->whole.start;
    u32 folder_length = s->whole.length - name_length;
    s->learning.folder = follow_text(s->decision.policy, path, folder_length);
    u64 match_hash = follow_name(s->learning.folder, path + folder_length, name_length);
    if (match_hash)
        return match_hash;
    REPEAT(s->whole.length + 1, clear_state);
    REPEAT_IN_TABLES(s->decision.depth, learn_layer, 0);
    if (s->decision.fault)
        return 0;
    REPEAT(s->whole.length + 1, remember_step);
    s->learning.folder = *state_after(s, folder_length - 1);
    match_hash = *state_after(s, s->whole.length);
    add_to_cache(match_hash);
    return match_hash;
}

// The same, unless the path's spelling or the decision on it has met something that must not be cached.
INLINE u64 cacheable_match_hash(struct scratch *s, u32 slot, u32 region) {
    return met_nothing(s) ? match_hash_in(slot, region) : 0;
}

// Where a file was when a hook began.
struct file_position {
    struct dentry *dentry;
    struct dentry *parent;
    // Only its address is used, so it may come from PEEK.
    struct vfsmount *mount;
    // How often its name had changed.
    u32 sequence;
    // The `folder_fingerprint` of `parent`, once it is needed, or 0.
    u64 folder;
};

INLINE u32 sequence_of(const struct dentry *dentry) {
    return *(volatile u32 *)&dentry->d_seq.seqcount.sequence;
}

// Call it before the hook branches, for the reason given at `LOAD_ONCE`.
INLINE struct file_position position_of(struct dentry *dentry, struct vfsmount *mount) {
    u32 sequence = sequence_of(dentry);
    return (struct file_position){dentry, LOAD_ONCE(dentry->d_parent), mount, sequence};
}

INLINE u64 mount_at(const struct file_position *seen) {
    return mount_of((void *)address_of(seen->mount));
}

INLINE void fingerprint_folder(const struct domain *domain, const struct run *run, struct file_position *seen) {
    seen->folder = folder_fingerprint(domain, run, seen->parent, seen->mount);
}

// A rename meanwhile would pair one folder with another's name.
INLINE bool is_unmoved(u32 sequence_before, u32 sequence_now) {
    return (sequence_before & ~1) == sequence_now;
}

// Spells a file's path to find its match hash, and remembers its folder. The other arguments are of its position.
GLOBAL u64 find_match_hash(u64 dentry, u64 mount, u32 sequence, u64 folder) {
    u32 slot = take_scratch();
    SCRATCH(slot);
    name_file(slot, TARGET, dentry, mount);
    u64 match_hash = cacheable_match_hash(s, slot, TARGET);
    if (match_hash && is_unmoved(sequence, PEEK(dentry, dentry, d_seq.seqcount.sequence)))
        remember_state(folder, s->learning.folder);
    release_scratch(s);
    return match_hash;
}

// 0 for a file that has none. It may take a scratch, so the caller must hold none.
INLINE u64 match_hash_of(const struct file_position *seen) {
    if (!seen->folder)
        return 0;
    const struct qstr *name = &seen->dentry->d_name;
    u64 match_hash = follow_name(recall_state(seen->folder), address_of(name->name), name->len);
    if (match_hash && is_unmoved(seen->sequence, sequence_of(seen->dentry)))
        return match_hash;
    return find_match_hash(address_of(seen->dentry), mount_at(seen), seen->sequence, seen->folder);
}

// Whether an operation with these facts was allowed, with no effect, on a path with the same match hash.
INLINE bool is_match_cached(const struct file_position *seen, u32 facts) {
    return is_cached(refine(match_hash_of(seen), facts));
}

// After a decision on TARGET.
INLINE void cache_match(struct scratch *s, u32 slot, u32 facts) {
    add_to_cache(refine(cacheable_match_hash(s, slot, TARGET), facts));
}
