// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The working memory of one decision. A hook can be preempted, so it is claimed from a pool and not kept per CPU.
#pragma once
#include "report.h"

#define SCRATCHES 256
#define FACT_WORDS (LIMIT_FACTS / 32)
#define MOST_EFFECTS 2048
#define MOST_PROBES 16
// Enough for the longest argv, and a bound on what tables that are malformed can cost.
#define FUEL (1 << 27)

#define REGION_BYTES LIMIT_PATH_BYTES
// The first two are what a report is about.
enum region { TARGET, OTHER, PROGRAM, SCRIPT, FOLDER, JOINED, CHUNK, SPARE, REGIONS };
#define TEXT_BYTES (REGIONS * REGION_BYTES)

// Bytes in `scratch.text`.
struct text {
    u32 start;
    u32 length;
};

// Something that can hold labels.
struct holder {
    u64 id;
    u64 space;
};

enum probe_kind {
    PROBE_PLAIN,
    // The triggers that hold here are excused in the next probe.
    PROBE_EXCUSES,
    PROBE_EXCUSED,
};

// One question that an operation puts to a layer. A rename puts several.
struct probe {
    u32 facts;
    u8 op;
    u8 kind;
    // TARGET or OTHER: the name that is asked about, and for a folder the name that it is compared with.
    u8 name;
    u8 compared;
};

// A trigger's action, kept until the operation is known to be allowed.
struct effect {
    u16 argument;
    u16 detail;
    u8 action;
    u8 position;
    u8 op;
    u8 name : 1;
    // For a label: only the object gains it.
    u8 alone : 1;
};

// Beside the tables' actions: uses up a `--once` approval.
#define ACTION_SPEND 0xff

// A place in a command's arguments.
struct cursor {
    u64 address;
    u32 index;
};

#define FOLDER_MEMOS 64
#define MOST_PLACES 32

// Where one automaton stands.
struct place {
    u32 base;
    u32 automaton;
    u32 state;
};

// The automata that can still match after a folder's path, and what they emitted on it.
struct folder_memo {
    u64 folder;
    u64 likeness;
    u32 count;
    struct place places[MOST_PLACES];
};

struct scratch {
    u32 busy;

    // Cleared for each decision.
    struct {
        u32 run;
        u32 run_id;
        u32 uses;
        u32 tgid;
        u32 flags;
        u32 fuel;
        u32 fault;
        bool denied;
        bool kills;
        bool agent;
        bool executing;
        // The outcome depended on more than a path or an address, or did something.
        bool stateful;
        // It depended on the time.
        bool expires;
        bool labels_tested;
        bool jobs_exempt;
        bool settles;
        bool waits;
        // No rule is asked and only labels move, so a file's last name is enough for their trails.
        bool brief;
        // The process has yet to take what arrives, so only the object gains labels.
        bool unattended;
        // Triggers with a later ACTION are passed over.
        u8 last_action;
        u32 depth;
        u32 probes;
        u32 effects;
        u32 firings;
        u64 policy;
        // The run's, counting only the changes that this decision has made.
        u64 tick;
        // The file of a shared mapping that is being made.
        u64 mapping;
        // What the names stand for, and the objects whose labels the operation brings.
        struct holder objects[2];
        struct holder inputs[2];
        u64 input_dentry;
        // What the process writes, and whether that is a pipe or socket.
        struct holder output;
        bool streams;
        struct text names[REGIONS];
    } is;

    // The layer being asked.
    u32 position;
    u32 layer;
    u32 base;
    struct marks marks;
    u64 shield;
    struct probe probe;
    u32 step;
    u32 next_fact;
    bool emitted;
    bool lending;
    u32 wanted;
    bool tied;
    u32 clause;
    u64 target_hash;
    // The labels that conditions have asked about.
    u64 tested;
    u32 round;
    u32 job;
    u32 deferred_job;

    struct key key;
    struct key to;
    struct key from;
    u8 source_name[TRAIL_NAME_BYTES] __attribute__((aligned(8)));
    u8 hop_name[TRAIL_NAME_BYTES] __attribute__((aligned(8)));
    struct trail trail;
    struct note note;

    // The walk in progress reads `input`, which is refilled from `more` if that is set.
    u32 automaton;
    u32 last_automaton;
    u32 columns;
    struct text whole;
    struct text input;
    u64 more;
    u64 user_input;
    u32 last_byte;
    bool emitting;
    // The list whose items are still to be applied, and how many.
    struct text emits;
    bool at_last_byte;
    u32 state;
    // A hash of the emit lists that walks have met.
    u64 likeness;

    // A walk up the tree of folders, or through the tree of mounts.
    struct {
        u64 dentry;
        u64 mount;
        u64 mount_root;
        u64 found;
        struct holder folder;
        u32 start;
        u32 floor;
        bool done;
    } up;

    struct {
        // Before the exec is under way, arguments are the caller's pointers, after these of the kernel's own.
        bool early;
        u64 argv;
        u64 envp;
        u32 argc;
        u32 envc;
        u32 prefixes;
        u64 prefix[2];
        u32 facts;
        struct cursor script;
        struct cursor first;
        struct cursor at;
        struct cursor inner;
        u32 inner_view;
        u32 mode;
    } exec;

    struct {
        u8 address[16] __attribute__((aligned(8)));
        u32 port;
        // Not an IP endpoint: TARGET is a unix socket's name, or empty.
        bool local;
    } peer;

    struct probe probes[MOST_PROBES];
    bool chains[MAX_STACK];
    struct effect effects[MOST_EFFECTS];
    u32 facts[FACT_WORDS];
    u32 before[FACT_WORDS];
    u32 excused[FACT_WORDS];
    struct ruling ruling;
    // The one part that outlasts a decision.
    struct folder_memo memos[FOLDER_MEMOS];
    u8 slack[REGION_BYTES];
    // A region's length of slack lets the verifier accept any start with any length.
    u8 text[TEXT_BYTES + REGION_BYTES];
};

ARRAY(scratches, struct scratch, SCRATCHES, NOT_INLINED);

u8 zeros[16384];

#define CLEAR(object) bpf_probe_read_kernel(&(object), sizeof(object), zeros)

// Opens a global function: finds its scratch, `s`, from the slot that it was given.
#define SCRATCH(slot)                                                                                                  \
    struct scratch *s = item(&scratches, slot);                                                                        \
    if (!s)                                                                                                            \
    return 0

// What a loop's body gets. The verifier wants it on the stack.
struct loop {
    struct scratch *s;
    u32 slot;
    u32 a;
    u64 b;
};

#define REPEAT(count, body, ...) LOOP(count, body, &(struct loop){s, slot, __VA_ARGS__})

INLINE void fail(struct scratch *s, u32 fault) {
    s->is.fault = fault;
}

INLINE bool allowed(const struct scratch *s) {
    return !s->is.denied && !s->is.fault;
}

INLINE bool met_nothing(const struct scratch *s) {
    return allowed(s) && !s->is.stateful;
}

INLINE u8 *text_at(struct scratch *s, u32 start) {
    return s->text + BELOW(TEXT_BYTES, start);
}

INLINE struct text *name_of(struct scratch *s, u32 region) {
    return &s->is.names[BELOW(REGIONS, region)];
}

INLINE struct key *set_key(struct key *key, const struct scratch *s, u32 layer, u64 id, u64 space) {
    *key = (struct key){s->is.run_id, layer, id, space};
    return key;
}

INLINE struct key *process_key(struct key *key, const struct scratch *s, u32 layer) {
    return set_key(key, s, layer, s->is.tgid, SPACE_PROCESS);
}

INLINE u32 filter_index(u64 id) {
    return (id * 0x9e3779b97f4a7c15ULL >> 40) % MAX_FILTER;
}

// A thread's id can change in an exec, and its task does not.
INLINE struct key *thread_key(struct key *key, u32 run) {
    *key = (struct key){.run = run, .id = bpf_get_current_task(), .space = SPACE_THREAD};
    return key;
}

// The same in `key`, for an entry that may be made.
INLINE struct key *new_thread_key(struct scratch *s) {
    struct run *run = item(&runs, s->is.run);
    if (run)
        run->recorded[filter_index(bpf_get_current_task())] = true;
    return thread_key(&s->key, s->is.run_id);
}

// Tells the caches that some process, label or gate has changed.
INLINE void tick(const struct scratch *s) {
    struct run *run = item(&runs, s->is.run);
    if (run)
        __sync_fetch_and_add(&run->tick, 1);
}

// Finds an entry, making an empty one if there is none.
INLINE void *obtain(struct scratch *s, void *map, const struct key *key) {
    void *value = bpf_map_lookup_elem(map, key);
    if (value)
        return value;
    bpf_map_update_elem(map, key, zeros, BPF_NOEXIST);
    value = bpf_map_lookup_elem(map, key);
    if (!value)
        fail(s, FAULT_FULL);
    return value;
}

INLINE u32 layer_at(const struct scratch *s, u32 position) {
    return s->ruling.layers[BELOW(MAX_STACK, position)];
}

// The labels that the process would have in this layer once the operation is done.
INLINE u64 *labels_at(struct scratch *s, u32 position) {
    return &s->ruling.labels[BELOW(MAX_STACK, position)];
}
