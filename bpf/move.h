// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Renames and hard links. Each is a write to both names and a read of the old one, and for a folder the same of
// whatever could lie beneath it.
#pragma once
#include "moved-mapping.h"

static long judge_move_in_layer(u32 position, struct loop *loop) {
    struct scratch *s = loop->s;
    if (!begin_layer(loop->slot, position))
        return 0;
    for (u32 probe = 0; probe < MOST_PROBES && probe < s->decision.probes; probe++) {
        if (s->probes[probe].facts & FACT_BENEATH)
            ask_about_folder(loop->slot, probe);
        else
            ask_about_file(loop->slot, probe);
    }
    return 0;
}

// `leaving` is FACT_UNLINK if the old name goes, and `arriving` FACT_CREATE if the new one did not exist.
GLOBAL int add_move(u32 slot, u32 from, u32 leaving, u32 arriving, u32 folder) {
    SCRATCH(slot);
    u32 to = !from, beneath = folder ? FACT_BENEATH : 0, read = FACT_READ | FACT_MOVED | beneath;
    add_probe(s, read, ATTEMPT_READ, to, to, PROBE_EXCUSES);
    add_probe(s, read, ATTEMPT_READ, from, to, PROBE_EXCUSED);
    add_probe(s, FACT_WRITE | leaving, leaving ? ATTEMPT_UNLINK : ATTEMPT_WRITE, from, to, PROBE_PLAIN);
    add_probe(s, FACT_WRITE | arriving, arriving ? ATTEMPT_CREATE : ATTEMPT_WRITE, to, from, PROBE_PLAIN);
    if (!folder)
        return 0;
    add_probe(s, FACT_WRITE | FACT_UNLINK | beneath, ATTEMPT_UNLINK, from, to, PROBE_PLAIN);
    add_probe(s, FACT_WRITE | FACT_CREATE | beneath, ATTEMPT_CREATE, to, from, PROBE_PLAIN);
    return 0;
}

static long find_label_effect(u32 at, struct loop *loop) {
    loop->s->found = loop->s->effects[BELOW(MOST_EFFECTS, at)].action == ACTION_LABEL;
    return stop_if(loop->s->found);
}

// What leaves a labelled folder takes the labels along. `a` is its region and `b` its dentry.
static long inherit_from_folders(u32 position, struct loop *loop) {
    struct scratch *s = loop->s;
    u32 slot = loop->slot, layer = layer_at(s, position);
    u64 held = held_by_folders(slot, layer, loop->b);
    take_base_name(slot, loop->a, true);
    CLEAR(s->hop_name);
    s->from.space = SPACE_NONE;
    holder_key(&s->to, s, layer, &s->decision.objects[loop->a & 1]);
    gain(slot, held);
    return 0;
}

// After a rename is allowed: keeps the labels that the object had from its old folders, and marks a program, link or
// folder as the run's work.
GLOBAL int note_move(u32 slot, u32 region, u64 dentry, u32 mode) {
    SCRATCH(slot);
    struct run *run = run_at(s->decision.run);
    struct holder moved = s->decision.objects[region & 1];
    bool folder = (mode & S_IFMT) == S_IFDIR;
    if (!run || !allowed(s))
        return 0;
    if (run->labelled_folders)
        REPEAT(s->decision.depth, inherit_from_folders, region, dentry);
    if (folder) {
        s->found = false;
        REPEAT(s->decision.effects, find_label_effect);
        run->labelled_folders |= s->found;
        __sync_fetch_and_add(&run->moved_folders, 1);
    }
    if ((mode & S_IFMT) == S_IFLNK)
        rebind_symlink(slot, dentry, region);
    if (folder || may_run(mode) || (mode & S_IFMT) == S_IFLNK)
        mark_made(slot, moved.id, moved.space, false);
    return 0;
}

enum move { MOVE_LINK, MOVE_RENAME, MOVE_EXCHANGE };

// `move` is MOVE_LINK too where the old name goes but that is no `unlink`. False if the call must be
// restarted.
GLOBAL int judge_move(u32 slot, u64 from, u64 to, u64 mount, u32 move) {
    SCRATCH(slot);
    u32 from_mode = mode_at(from), to_mode = mode_at(to);
    describe_file(slot, TARGET, from, mount, false);
    describe_file(slot, OTHER, to, mount, false);
    add_move(slot, TARGET, move == MOVE_RENAME ? FACT_UNLINK : 0, to_mode ? 0 : FACT_CREATE,
             (from_mode & S_IFMT) == S_IFDIR);
    if (move == MOVE_EXCHANGE)
        add_move(slot, OTHER, 0, 0, (to_mode & S_IFMT) == S_IFDIR);
    s->decision.jobs_exempt = true;
    s->ruling.question.inode = s->decision.objects[TARGET].id;
    REPEAT(s->decision.depth, judge_move_in_layer);
    if (!is_answered(s, slot, WAIT_SPINNING))
        return false;
    note_move(slot, TARGET, from, from_mode);
    if (move == MOVE_EXCHANGE)
        note_move(slot, OTHER, to, to_mode);
    else if ((to_mode & S_IFMT) == S_IFLNK && allowed(s))
        rebind_symlink(slot, to, OTHER);
    return true;
}

INLINE u64 pair_fingerprint(u64 from, u64 to, u32 kind) {
    return to ? refine(refine(from, kind), to) : 0;
}

INLINE int move(struct dentry *from, const struct path *folder, struct dentry *to, bool links, u32 flags) {
    struct file_position old = position_of(from, BPF_CORE_READ(folder, mnt)), new = position_of(to, old.mount);
    struct inode *inode = LOAD_ONCE(from->d_inode);
    if (!inode)
        return 0;
    enum move move = links ? MOVE_LINK : flags & RENAME_EXCHANGE ? MOVE_EXCHANGE : MOVE_RENAME;
    if ((inode->i_mode & S_IFMT) == S_IFDIR || move == MOVE_EXCHANGE)
        note_folder_move();
    GOVERNED();
    if (guarded_filesystem(old.parent->d_sb->s_magic))
        return deny_built_in(domain, ATTEMPT_TAMPER, WAIT_SPINNING);
    HOLD_WHILE_PAUSED(ATTEMPT_WRITE, WAIT_SPINNING);
    u32 replaced = mode_at(address_of(to)) & S_IFMT;
    bool replaces = replaced != 0;
    // Editors save by renaming a new file over the old one. The new file's first name is then not counted as deleted.
    u32 judged_as = move == MOVE_RENAME && replaces && is_cached(creator_fingerprint(run, holder_of(address_of(inode))))
                        ? MOVE_LINK
                        : move;
    // Only such a move can be cached. Any other must be noted, since it changes labels or who made a program.
    bool plain = (inode->i_mode & (S_IFMT | S_IXUGO)) == S_IFREG && replaced != S_IFLNK && move != MOVE_EXCHANGE &&
                 !run->labelled_folders;
    fingerprint_folder(domain, run, &old);
    fingerprint_folder(domain, run, &new);
    u32 kind = FACT_MOVED | replaces | (judged_as == MOVE_RENAME) << 1;
    if (plain && is_cached(pair_fingerprint(match_hash_of(&old), match_hash_of(&new), kind)))
        return move == MOVE_LINK ? 0 : allow_at_inode(run);
    BEGIN(ATTEMPT_WRITE);
    allow_asks(s)->flags = move == MOVE_LINK ? 0 : QUESTION_FLAG_RENAMES;
    if (!judge_move(slot, address_of(from), address_of(to), mount_at(&old), judged_as))
        return restart_decision(s, domain);
    if (plain)
        add_to_cache(
            pair_fingerprint(cacheable_match_hash(s, slot, TARGET), cacheable_match_hash(s, slot, OTHER), kind));
    if (move != MOVE_LINK && run->maps_for_writing) {
        follow_moved_mappings(slot, address_of(from), OTHER);
        if (move == MOVE_EXCHANGE)
            follow_moved_mappings(slot, address_of(to), TARGET);
    }
    commit_labels(slot);
    return move == MOVE_LINK ? conclude(s, slot, WAIT_SPINNING) : conclude_at_inode(s, slot, address_of(from));
}

SEC("lsm/path_link")
int BPF_PROG(path_link, struct dentry *from, const struct path *folder, struct dentry *to) {
    return move(from, folder, to, true, 0);
}

SEC("lsm/path_rename")
int BPF_PROG(path_rename, const struct path *from_folder, struct dentry *from, const struct path *folder,
             struct dentry *to, u32 flags) {
    return move(from, folder, to, false, flags);
}
