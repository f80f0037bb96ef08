// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Data that moves through descriptors and mappings that are already open.
#pragma once
#include "file.h"
#include "network.h"
#include "syscall.h"

#define HELD_WRITE (FACT_WRITE | FACT_CONTENT | FACT_HELD)

// Reads bring labels. Writes also move gates and meet the rules on labels, unless they are known to be `quiet`.
GLOBAL int judge_transfer(u32 slot, u64 file, u32 reading, u32 writing, u32 quiet) {
    SCRATCH(slot);
    u64 dentry = (u64)PEEK(file, file, f_path.dentry);
    s->is.streams = (mode_at(dentry) & S_IFMT) == S_IFIFO;
    describe_file(slot, TARGET, dentry, mount_of(PEEK(file, file, f_path.mnt)), false);
    if (reading)
        s->is.inputs[0] = s->is.objects[TARGET];
    if (writing)
        s->is.output = s->is.objects[TARGET];
    judge_file(s, slot, writing && !quiet && !s->is.streams ? HELD_WRITE : 0, writing ? ATTEMPT_WRITE : ATTEMPT_READ);
    return 0;
}

// The file's name and place, as far as the run can have changed them.
INLINE u64 held_print(const struct domain *domain, const struct run *run, struct file *file, struct inode *inode,
                      bool writing) {
    u64 hash = policy_print(domain, run, FACT_HELD | writing) + ((u64)run->moved_folders << 32) + inode->i_ino;
    return mix_dentry(hash, file->f_path.dentry);
}

INLINE int transfer(struct domain *domain, struct run *run, struct file *file, bool writing, u64 fingerprint) {
    u64 moment = moment_print(fingerprint, run);
    if (is_quiet(moment))
        return 0;
    struct sighting seen = {};
    bool quiet = !writing || is_quiet(fingerprint);
    if (!quiet) {
        seen = sight(domain, run, file->f_path.dentry, file->f_path.mnt);
        quiet = is_familiar(run, &seen, HELD_WRITE);
        remember_quiet(quiet ? fingerprint : 0);
    }
    if (quiet && writing && !run->labelled[filter_index(current_tgid())])
        return 0;
    BEGIN(domain, run, writing ? ATTEMPT_WRITE : ATTEMPT_READ, WAIT_SPINNING);
    judge_transfer(slot, address_of(file), !writing, writing, quiet);
    if (!quiet && met_nothing(s)) {
        remember_quiet(fingerprint);
        make_familiar(s, slot, &seen, s->probes[0].facts);
    }
    return conclude_transfer(s, slot, run, moment, writing, WAIT_SPINNING);
}

SEC("lsm/file_permission")
int BPF_PROG(labels__write_gates__network__file_permission, struct file *file, int mask) {
    struct domain *domain = current_domain();
    struct run *run = domain ? run_of(domain) : NULL;
    if (!run)
        return 0;
    struct inode *inode = file->f_inode;
    u32 kind = inode->i_mode & S_IFMT;
    bool writing = mask & MAY_WRITE;
    u64 fingerprint = 0;
    if (kind == S_IFREG && writing) {
        if (!(run->uses & (USES_LABELS | USES_WRITE_GATES)))
            return 0;
        fingerprint = held_print(domain, run, file, inode, true);
        if (is_quiet(fingerprint) && !run->labelled[filter_index(current_tgid())])
            return 0;
    } else if (kind == S_IFSOCK) {
        // splice() and sendfile() can pass the hooks on sockets by.
        return in_plain_transfer() ? 0 : use_socket((u64)file->private_data, writing, WAIT_SPINNING);
    } else {
        if (kind == S_IFIFO && !writing && run->uses & USES_LABELS) {
            struct holder pipe = holder_at(inode);
            if (!link_thread(domain->run, pipe.id, pipe.space, LINK_READS))
                return lose_track(ATTEMPT_READ);
        }
        if (!carries_labels(kind) || !run->labelled[filter_index(writing ? current_tgid() : inode->i_ino)])
            return 0;
        fingerprint = held_print(domain, run, file, inode, writing);
    }
    return file->f_mode & FMODE_NOACCOUNT ? 0 : transfer(domain, run, file, writing, fingerprint);
}

// splice(), tee() and vmsplice() use a pipe with no security hook, but all look it up here.
SEC("fentry/get_pipe_info")
int BPF_PROG(labels__splice, struct file *file, bool for_splice) {
    struct domain *domain = for_splice ? current_domain() : NULL;
    struct run *run = domain ? run_of(domain) : NULL;
    if (!run || !(run->uses & USES_LABELS) || (file->f_inode->i_mode & S_IFMT) != S_IFIFO)
        return 0;
    struct holder pipe = holder_at(file->f_inode);
    bool reading = file->f_mode & FMODE_READ, writing = file->f_mode & FMODE_WRITE, linked = true;
    u64 ring = (u64)file->private_data;
    bool empty = PEEK(pipe_inode_info, ring, head) == PEEK(pipe_inode_info, ring, tail);
    if (reading)
        linked &= link_thread(domain->run, pipe.id, pipe.space, empty ? LINK_STARVED : LINK_READS);
    if (writing)
        linked &= link_thread(domain->run, pipe.id, pipe.space, LINK_WRITES);
    if (reading && empty)
        __sync_fetch_and_add(&run->tick, 1);
    u32 slot = linked ? claim() : -1;
    struct scratch *s = item(&scratches, slot);
    if (s) {
        judge_transfer(slot, address_of(file), reading, writing, false);
        commit_labels(slot);
    }
    // Nothing can be denied from here.
    if (!s || conclude(s, slot, WAIT_SPINNING))
        bpf_send_signal(SIGKILL);
    return 0;
}

// Finds the labels with which a clause would forbid writing the file that is being mapped.
static long forbid_labels(u32 position, struct table_loop *loop) {
    UNPACK(loop);
    if (!begin_layer(loop->slot, position))
        return 0;
    u64 held = *labels_at(s, position), travelling = (u64)WORD(HEADER_FILE_LABELS + 1) << 32 | WORD(HEADER_FILE_LABELS);
    *labels_at(s, position) |= travelling & ~s->shield;
    s->tested = s->is.firings = 0;
    ask_about_file(loop->slot, 0);
    struct marks *own = s->is.denied ? own_marks(s) : NULL;
    if (own) {
        own->forbidden |= s->tested & travelling & ~held;
        own->forbidding_clause = s->ruling.firings[0].clause;
    }
    *labels_at(s, position) = held;
    s->is.denied = s->is.kills = s->is.firings = s->is.effects = 0;
    return 0;
}

GLOBAL int link_shared_mapping(u32 slot, u64 id, u64 space, u32 writable) {
    SCRATCH(slot);
    ARENA();
    struct run *run = item(&runs, s->is.run);
    if (!run || !allowed(s))
        return 0;
    link_mapping(s, run, (struct holder){id, space}, writable);
    if (writable && s->is.labels_tested && !s->is.firings)
        REPEAT_IN_TABLES(s->is.depth, forbid_labels, 0);
    return 0;
}

// The file that a mapping keeps open. On an overlay, that is the one behind it.
INLINE u64 mapped_file(struct file *file) {
    u64 behind = (u64)file->private_data;
    if (file->f_inode->i_sb->s_magic != OVERLAYFS_SUPER_MAGIC)
        return address_of(file);
    return bpf_core_type_exists(struct ovl_file) ? (u64)PEEK(ovl_file, behind, realfile) : behind;
}

#define GCONV_CACHE 0x6f6d2d766e6f6367ULL // "gconv-mo"

// A file that no label will reach. Most programs map glibc's gconv-modules.cache, and links are costly to drop.
INLINE bool is_system_file(const struct run *run, struct file *file) {
    struct inode *inode = file->f_inode;
    u64 name;
    COPY(name, file->f_path.dentry->d_name.name);
    return !inode->i_uid.val && !(inode->i_mode & 022) && (run->owner_uid || name == GCONV_CACHE);
}

INLINE int map_file(struct file *file, bool shared, bool writes, enum patience patience) {
    struct domain *domain = current_domain();
    struct run *run = domain ? run_of(domain) : NULL;
    if (!run || !(run->uses & (USES_LABELS | USES_WRITE_GATES)))
        return 0;
    struct inode *inode = file->f_inode;
    if ((inode->i_mode & S_IFMT) != S_IFREG || file->f_mode & FMODE_NOACCOUNT)
        return 0;
    bool writing = shared && writes && file->f_mode & FMODE_WRITE;
    bool links = shared && run->uses & USES_LABELS && (writing || !is_system_file(run, file));
    if (!writing && !links && !run->labelled[filter_index(inode->i_ino)])
        return 0;
    struct holder object = holder_at(inode);
    u64 mapping = writing ? mapped_file(file) : 0;
    BEGIN(domain, run, writing ? ATTEMPT_WRITE : ATTEMPT_READ, patience);
    s->is.mapping = mapping;
    run->linked[filter_index(object.id)] |= links;
    judge_transfer(slot, address_of(file), true, writing, false);
    commit_labels(slot);
    if (links)
        link_shared_mapping(slot, object.id, object.space, writing);
    return conclude(s, slot, patience);
}

// Memory that only a parent and its children share.
INLINE int map_memory(void) {
    struct domain *domain = current_domain();
    struct run *run = domain ? run_of(domain) : NULL;
    if (!run || !(run->uses & USES_LABELS))
        return 0;
    BEGIN(domain, run, ATTEMPT_WRITE, WAIT_YIELDING);
    // One holder for all of a process's mappings errs only towards passing a label early.
    link_shared_mapping(slot, s->is.tgid ^ PEEK(task_struct, bpf_get_current_task(), group_leader, start_time) << 22,
                        SPACE_MEMORY, true);
    return conclude(s, slot, WAIT_YIELDING);
}

SEC("lsm.s/mmap_file")
int BPF_PROG(labels__write_gates__mmap_file, struct file *file, unsigned long asked, unsigned long protection,
             unsigned long flags) {
    // The verifier takes a hook's arguments for never null, and would drop a plain test.
    if (!current_domain())
        return 0;
    if (!address_of(file))
        return flags & MAP_SHARED ? map_memory() : 0;
    return map_file(file, flags & MAP_SHARED, protection & PROT_WRITE, WAIT_YIELDING);
}

SEC("lsm/file_mprotect")
int BPF_PROG(labels__write_gates__file_mprotect, struct vm_area_struct *area, unsigned long asked,
             unsigned long protection) {
    bool becomes_writable = protection & PROT_WRITE && (area->vm_flags & (VM_SHARED | PROT_WRITE)) == VM_SHARED;
    return becomes_writable ? map_file(area->vm_file, true, true, WAIT_SPINNING) : 0;
}
