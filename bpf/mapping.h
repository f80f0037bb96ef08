// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Writes through a shared mapping pass no hook. While one exists, the gates that depend on its file are kept closed,
// and a channel carries labels through it. No hook sees a mapping end either, but its `struct file` is freed no sooner.
// So both are tied to that file, and end when it is freed.
#pragma once
#include "channel.h"

#define MOST_TIES 256
#define MOST_MAPPINGS (1 << 14)

struct mapping {
    u32 count;
    u32 run;
    // Of the file as the process opened it, if the mapping can be written. Otherwise 0.
    u64 dentry;
    struct tie ties[MOST_TIES];
};

// By the address of the file alone, since anyone may be the last to close it.
HASH(mappings, u64, struct mapping, MOST_MAPPINGS);
u32 mapping_count;

// Finds or makes the entry for `decision.mapping`. NULL if there is no room.
INLINE struct mapping *obtain_mapping(struct scratch *s) {
    if (!bpf_map_update_elem(&mappings, &s->decision.mapping, zeros, BPF_NOEXIST))
        __sync_fetch_and_add(&mapping_count, 1);
    struct mapping *mapping = find(&mappings, &s->decision.mapping);
    if (mapping)
        mapping->run = s->decision.run_id;
    return mapping;
}

// Lets a later rename find the mapping.
GLOBAL int note_writable_mapping(u32 slot, u64 dentry) {
    SCRATCH(slot);
    struct run *run = run_at(s->decision.run);
    if (!run || !allowed(s) || !PEEK(dentry, dentry, d_inode, i_nlink))
        return 0;
    struct mapping *mapping = obtain_mapping(s);
    if (mapping)
        mapping->dentry = dentry;
    else
        fail(s, FAULT_FULL);
    run->maps_for_writing = true;
    return 0;
}

enum { TIE_FAILED, TIE_NEW, TIE_KNOWN };

struct tie_search {
    struct mapping *mapping;
    struct scratch *s;
};

static long find_tie(u32 at, struct tie_search *search) {
    struct tie *tie = &search->mapping->ties[BELOW(MOST_TIES, at)];
    search->s->found = tie->layer == search->s->sought_tie.layer && tie->id == search->s->sought_tie.id;
    return stop_if(search->s->found);
}

// Ties a gate, or in layer 0 a process's channel, to the file that is being mapped.
GLOBAL u32 tie_to_mapping(u32 slot, u32 layer, u32 id) {
    SCRATCH(slot);
    s->sought_tie = (struct tie){layer, id};
    struct mapping *mapping = obtain_mapping(s);
    if (!mapping)
        return TIE_FAILED;
    s->found = false;
    LOOP(mapping->count < MOST_TIES ? mapping->count : MOST_TIES, find_tie, &(struct tie_search){mapping, s});
    if (s->found)
        return TIE_KNOWN;
    // A channel that is not tied only lasts longer, until its process ends. So channels leave room for gates.
    u32 at =
        s->sought_tie.layer || mapping->count < MOST_TIES / 2 ? __sync_fetch_and_add(&mapping->count, 1) : MOST_TIES;
    if (at >= MOST_TIES)
        return TIE_FAILED;
    mapping->ties[BELOW(MOST_TIES, at)] = s->sought_tie;
    return TIE_NEW;
}

struct untying {
    struct mapping *mapping;
    u64 file;
};

static long untie(u32 at, struct untying *untying) {
    struct tie tie = untying->mapping->ties[BELOW(MOST_TIES, at)];
    struct key key = {.run = untying->mapping->run, .layer = tie.layer};
    if (!tie.layer) {
        bpf_map_delete_elem(&channels, &(struct channel_key){key.run, tie.id, {untying->file, SPACE_MAPPING}});
        return 0;
    }
    struct layer *layer = find(&layers, &key);
    struct gate *gate = layer ? &layer->gates[BELOW(RESERVED_GATE_SLOTS, tie.id)] : NULL;
    if (gate && gate->mapped) {
        __sync_fetch_and_add(&gate->writes, 1);
        __sync_fetch_and_add(&gate->mapped, -1);
    }
    return 0;
}

SEC("lsm/file_free_security")
int BPF_PROG(labels__write_gates__file_free, struct file *file) {
    if (!mapping_count)
        return 0;
    u64 address = address_of(file);
    struct mapping *mapping = find(&mappings, &address);
    if (!mapping)
        return 0;
    LOOP(mapping->count < MOST_TIES ? mapping->count : MOST_TIES, untie, &(struct untying){mapping, address});
    bpf_map_delete_elem(&mappings, &address);
    __sync_fetch_and_add(&mapping_count, -1);
    return 0;
}
