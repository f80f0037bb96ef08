// SPDX-License-Identifier: MIT OR GPL-2.0-only
// What the hooks on files share. Each names its operation as probes, which src/evaluate/access.ts calls accesses.
#pragma once
#include "verdict.h"
#include "pending-create.h"
#include "saved-verdict.h"
#include "match-hash.h"
#include "origin.h"

// The facts of a write through an open descriptor or a mapping.
#define HELD_WRITE (FACT_WRITE | FACT_CONTENT | FACT_HELD)

GLOBAL int ask_about_file(u32 slot, u32 probe) {
    SCRATCH(slot);
    ARENA();
    begin_probe(s, tables, slot, probe);
    if (s->probe.facts && name_of(s, s->probe.name)->length)
        run_on(s, tables, slot, HEADER_FILES, s->probe.name);
    return try_triggers(slot, 1, WORD(HEADER_TRIGGER_END));
}

static long judge_file_in_layer(u32 position, struct loop *loop) {
    if (begin_layer(loop->slot, position))
        ask_about_file(loop->slot, 0);
    return 0;
}

// Asks the current layer about a probe as if the process had every label that a file can carry. Returns those with
// which a clause would deny it, and leaves that clause in `forbidding_clause`. The caller must drop the effects that it
// adds.
INLINE u64 find_forbidding_labels(struct scratch *s, struct arena *tables, u32 slot, u32 probe, int ask(u32, u32)) {
    u64 *labels = labels_at(s, s->position), held = *labels;
    u64 travelling = (u64)WORD(HEADER_FILE_LABELS + 1) << 32 | WORD(HEADER_FILE_LABELS);
    u32 firings = s->decision.firings;
    *labels |= travelling & ~s->shield;
    s->tested = 0;
    ask(slot, probe);
    u64 forbidding = s->decision.denied ? s->tested & travelling : 0;
    s->forbidding_clause = s->ruling.firings[BELOW(MAX_FIRINGS, firings)].clause;
    *labels = held;
    s->decision.firings = firings;
    s->decision.denied = s->decision.kills = false;
    return forbidding;
}

// 0 for a name that does not exist.
GLOBAL u32 mode_at(u64 dentry) {
    return PEEK(dentry, dentry, d_inode, i_mode);
}

// Names a file and its object. One that has been deleted keeps its name only for reading.
GLOBAL int describe_file(u32 slot, u32 region, u64 dentry, u64 mount, u32 reading) {
    SCRATCH(slot);
    u64 inode = (u64)PEEK(dentry, dentry, d_inode);
    s->decision.objects[region & 1] = holder_of(inode);
    if (!inode || reading || PEEK(inode, inode, i_nlink))
        name_file(slot, region, dentry, mount);
    return 0;
}

// Before Linux 6.5, the file behind an overlay has the overlay's path, so its own dentry is found through its inode.
GLOBAL u64 dentry_of(u64 file) {
    u64 dentry = (u64)PEEK(file, file, f_path.dentry), inode = (u64)PEEK(file, file, f_inode);
    if (!bpf_core_field_exists(struct dentry, d_u.d_alias) || (u64)PEEK(dentry, dentry, d_inode) == inode)
        return dentry;
    return (u64)PEEK(inode, inode, i_dentry.first) - OFFSET(dentry, d_u.d_alias);
}

// 0 for the file behind an overlay, whose mount says nothing of where it lies.
GLOBAL u64 mount_of_file(u64 file) {
    return PEEK(file, file, f_mode) & FMODE_NOACCOUNT ? 0 : mount_of(PEEK(file, file, f_path.mnt));
}

// Says that no rule need be asked, before the file is described. A process with a shared mapping is still judged in
// full, since a label that it gains could make that mapping forbidden.
INLINE void skip_rules(struct scratch *s) {
    s->decision.labels_only = !(s->decision.flags & PROCESS_MAPS);
}

// Judges an operation that is one probe of TARGET.
INLINE void judge_file(struct scratch *s, u32 slot, u32 facts, u32 op) {
    s->decision.jobs_exempt = facts & FACT_WRITE;
    add_probe(s, facts, op, TARGET, TARGET, PROBE_PLAIN);
    REPEAT(s->decision.labels_only ? 0 : s->decision.depth, judge_file_in_layer);
}

INLINE struct holder holder_at(struct inode *inode) {
    return (struct holder){inode->i_ino, (u64)inode->i_sb->s_dev << 32 | inode->i_generation};
}

// Cached to say that the current process created the file. If the entry is lost, renaming the file over another counts
// as deleting it, as for any file.
INLINE u64 creator_fingerprint(const struct run *run, struct holder file) {
    return mix(mix(mix(secret ^ run->id, current_tgid()), file.id), file.space);
}

// Renames of folders by anyone. A hook comes before its rename, which is taken to be over a while later.
#define MOVE_NS (1000 * 1000000ULL)
u32 folder_moves;
u64 last_move_ns;

INLINE void note_folder_move(void) {
    __sync_lock_test_and_set(&last_move_ns, bpf_ktime_get_ns());
    __sync_fetch_and_add(&folder_moves, 1);
}

INLINE bool is_folder_moving(void) {
    return bpf_ktime_get_ns() - last_move_ns < MOVE_NS;
}

// The fingerprint of a read or write through an open descriptor. It takes the file's own name and a count of renamed
// folders, which is cheaper than the whole path. It is cached for reading once the label sources have been tried on the
// file, and for writing if no rule or gate applies.
INLINE u64 held_fingerprint(const struct domain *domain, const struct run *run, struct dentry *dentry,
                            struct inode *inode, bool writing) {
    u64 hash = policy_fingerprint(domain, run, folder_moves << 2 | !inode->i_nlink << 1 | writing);
    return mix_dentry(mix(hash, inode->i_ino), dentry);
}

// Cached to say that no label is left to move between the current process and a file, until anything in the run
// changes.
INLINE u64 no_flow_fingerprint(u64 policy, u64 changes, struct holder file, bool writing) {
    return mix(mix(mix(mix(policy, changes), current_tgid() << 1 | writing), file.id), file.space);
}

// Caches that after a commit, unless something other than the commit itself has changed meanwhile.
GLOBAL int cache_no_flow(u32 slot) {
    SCRATCH(slot);
    struct run *run = run_at(s->decision.run);
    if (!run || !allowed(s) || run->changes != s->decision.changes)
        return 0;
    if (s->decision.inputs[0].space)
        add_to_cache(no_flow_fingerprint(s->decision.policy, s->decision.changes, s->decision.inputs[0], false));
    if (s->decision.output.space)
        add_to_cache(no_flow_fingerprint(s->decision.policy, s->decision.changes, s->decision.output, true));
    return 0;
}

// Terminals, and /dev/null and its kin.
INLINE bool is_harmless_device(struct inode *inode) {
    u32 major = inode->i_rdev >> 20, minor = inode->i_rdev & 0xfffff;
    return (inode->i_mode & S_IFMT) == S_IFCHR && IS_HARMLESS_DEVICE(major, minor);
}

INLINE bool carries_labels(u32 mode) {
    return (mode & S_IFMT) == S_IFREG || (mode & S_IFMT) == S_IFIFO;
}

// Whether labels could move between the current process and the inode.
INLINE bool may_flow(const struct run *run, struct inode *inode, bool reading, bool writing) {
    if (!(run->uses & USES_LABELS))
        return false;
    return (reading && (run->labelled[filter_index(inode->i_ino)] || run->labelled_folders)) ||
           (writing && run->labelled[filter_index(current_tgid())]);
}

// Forgets the labels and origin of a file that is gone. One that is only leaving the kernel's cache keeps them.
SEC("lsm/inode_free_security")
int BPF_PROG(inode_free, struct inode *inode) {
    GOVERNED();
    u32 index = filter_index(inode->i_ino);
    if (!(run->labelled[index] | run->made[index]))
        return 0;
    u64 address = address_of(inode);
    if (inode->i_nlink && PEEK(inode, address, i_sb, s_magic) != PIPEFS_MAGIC)
        return 0;
    struct holder gone = holder_of(address);
    forget_now(gone.id, gone.space);
    return 0;
}
