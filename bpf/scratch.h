// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The working memory of one decision, called a scratch. A BPF stack has only 512 bytes, and a hook can be preempted, so
// that memory kept per processor would not be private. Each decision therefore takes one from a pool.
#pragma once
#include "report.h"

#define SCRATCHES 256
#define FACT_WORDS (LIMIT_FACTS / 32)
#define MOST_EFFECTS 2048
#define MOST_PROBES 16
// Enough for the longest argv, and a bound on what tables that are malformed can cost.
#define FUEL (1 << 27)

#define REGION_BYTES LIMIT_PATH_BYTES
// `scratch.text` is cut into regions, each long enough for a path. TARGET and OTHER are what the operation acts on, as
// a report names them: a rename has both. PROGRAM, SCRIPT and FOLDER are the paths of an exec and its working folder.
// JOINED is a path or name that was put together, CHUNK a part of a string from the process, and SPARE is free for any
// function.
enum region { TARGET, OTHER, PROGRAM, SCRIPT, FOLDER, JOINED, CHUNK, SPARE, REGIONS };
#define TEXT_BYTES (REGIONS * REGION_BYTES)

// Bytes in `scratch.text`.
struct text {
    u32 start;
    u32 length;
};

// Something that can hold labels: a file, by its inode number and then its device and generation, or else a SPACE and
// an id within that.
struct holder {
    u64 id;
    u64 space;
};

enum probe_kind {
    PROBE_PLAIN,
    // A rename reads its file only as far as the old name met triggers that the new name does not. So the new name is
    // asked about first, and the triggers that hold there are skipped in the next probe.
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
    u8 only_object : 1;
};

// Beside the tables' actions: uses up a `--once` approval.
#define ACTION_SPEND 0xff

// A place in a command's arguments.
struct cursor {
    u64 address;
    u64 index;
};

// What lasts as long as a shared mapping: a gate that is kept closed, or in layer 0 a process that has a channel.
struct tie {
    u32 layer;
    u32 id;
};

struct scratch {
    u32 busy;

    // What is known of the operation as a whole. It starts as zeros.
    struct {
        // The run's index in `runs`, its id and its USES bits.
        u32 run;
        u32 run_id;
        u32 uses;
        // The process, and its PROCESS bits.
        u32 tgid;
        u32 flags;
        // How many more rounds its loops may make.
        u32 fuel;
        // A FAULT: why the operation cannot be judged, and so is denied.
        u32 fault;
        bool denied;
        bool kills;
        // The process is a known agent's own, which is never killed.
        bool agent;
        bool executing;
        // The verdict depended on more than a path or an address, or has effects. It must not be cached by those alone.
        bool stateful;
        // It depended on an approval that will run out.
        bool expires;
        bool labels_tested;
        // It is a write, which makes no gate stale for the command that is running to open that gate.
        bool jobs_exempt;
        // An end of some channel has gained labels, which have yet to be pushed along it.
        bool must_propagate;
        // The process is held until its reason has been written.
        bool waits_for_reason;
        // A command has ended after which the supervisor must look for new worktrees.
        bool needs_sync;
        // No rule is asked and only labels move, so a file's last name is enough for their trails.
        bool labels_only;
        // The process has yet to take what arrives, so only the object gains labels.
        bool only_object_gains;
        // Triggers with a later ACTION are passed over.
        u8 last_action;
        // The hook can wait for the supervisor, so triggers with ACTION_ASK are tried whatever `last_action` is.
        bool may_ask;
        // How many `ruling.asks` there are, and for how many of them the operation waits.
        u32 asks;
        u32 awaited_asks;
        // The subjects of the answers that said where an exec's scripts lead.
        u64 located[VIEW_DEPTH - 1];
        // How many layers bind the process, and how many `probes`, `effects` and `ruling.firings` there are.
        u32 depth;
        u32 probes;
        u32 effects;
        u32 firings;
        // The `policy_fingerprint` when the decision began.
        u64 policy;
        // What the run's `changes` will be if nothing but this decision changes anything.
        u64 changes;
        // The `struct file` of a shared mapping that is being made.
        u64 mapping;
        // What TARGET and OTHER name.
        struct holder objects[2];
        // What the process reads, and its dentry, since the folders above it can hold labels too.
        struct holder inputs[2];
        u64 input_dentry;
        // What the process writes, and whether that is a pipe or socket.
        struct holder output;
        bool streams;
        // The text that each region holds.
        struct text names[REGIONS];
    } decision;

    // The layer being asked: its place in the process's stack, its id, and its first word in the arena.
    u32 position;
    u32 layer;
    u32 base;
    // The process's marks in that layer, and the labels that it can neither have nor gain there.
    struct marks marks;
    u64 shield;
    struct probe probe;
    // The number of the step that an automaton chose for a command's argument.
    u32 step;
    // Where the search for facts that are set goes on.
    u32 next_fact;
    // Some fact was set by an automaton, so triggers are worth trying.
    bool emitted;
    // The node of the condition that is being tested.
    u32 node;
    // The slot, plus one, of a `--once` approval that the condition asked about, and whether to count it as given.
    u32 unspent_approval;
    bool assume_approved;
    // Names the file for which a known agent's own process may hold an approval.
    u64 target_hash;
    // The labels that conditions have asked about.
    u64 tested;
    // The clause that would deny a write through a mapping, were the process to gain certain labels.
    u32 forbidding_clause;

    // While effects are applied: an `enum round`, and the jobs that this exec has started in the layer.
    u32 round;
    u32 job;
    u32 deferred_job;

    // Keys are built here, since the stack has no room. `key` is valid only until the next call.
    struct key key;
    // Labels move between these two holders.
    struct key to;
    struct key from;
    // For the trail of a label: where it began, and the name that it is passing through.
    u8 source_name[TRAIL_NAME_BYTES] __attribute__((aligned(8)));
    u8 hop_name[TRAIL_NAME_BYTES] __attribute__((aligned(8)));
    struct trail trail;
    struct note note;

    // A walk of automata over a text. The text is `whole`, or if `user_input` is set, the string at that address in
    // the process. `last_byte` follows it.
    struct text whole;
    u64 user_input;
    u32 last_byte;
    // Whether the walk sets facts, or only finds a state.
    bool emitting;
    // Table offsets: of the entries for the current and the last automaton, its columns, and its state.
    u32 automaton;
    u32 last_automaton;
    u32 columns;
    u32 state;
    // What the automaton has yet to read, and the address of the rest of a long string, or 0.
    struct text input;
    u64 more;
    bool at_last_byte;
    // The emit list that is being applied, from its end.
    u32 emit_list;
    u32 emits_left;

    // The variables of loops. Linux 6.12 verifies a loop afresh for each value that changes on the stack.
    struct {
        // An index into `domains`, plus one.
        u32 domain;
        u32 layers_left;
        u32 innermost_first[MAX_STACK];
    } stacking;
    struct {
        u64 dentry;
        bool arrived;
    } climb;
    struct {
        u64 top;
        u64 mount;
        bool children_done;
        u64 found;
    } mount_search;
    // A path is spelled backwards, from `start` down to no less than `floor` in `text`.
    struct {
        u64 dentry;
        u64 mount;
        u64 mount_root;
        u64 root_mount;
        u32 start;
        u32 floor;
        bool complete;
    } spelling;
    struct {
        u64 dentry;
        struct holder folder;
        u64 labels;
    } ancestors;
    // In `text`: the end of the path so far, and the start of its last name, or 0 after a slash.
    struct {
        u32 end;
        u32 name;
    } joining;
    // Table offsets, for a folder's rename: the groups of patterns below its other name, and one below this name.
    struct {
        u32 other_list;
        u32 group;
    } beneath;
    // For the mappings that a rename moves: what is renamed, and what its new name brings in the layer being asked.
    struct {
        u64 dentry;
        u64 forbidding_labels;
        u32 gate;
    } moved;
    // In `text`: where the name after the last slash starts.
    u32 base_name;
    u64 text_hash;
    u32 sought_clause;
    struct tie sought_tie;
    // Whether the search that has just ended found what it looked for.
    bool found;
    // The write was made by a command that can open the gate which it would make stale.
    bool written_by_job;

    struct {
        // This is the first verdict on the exec. `argv` and `envp` are then the caller's arrays of pointers. For the
        // second, `argv` is the first of the strings that the kernel has laid end to end.
        bool early;
        u64 argv;
        u64 envp;
        u32 argc;
        u32 envc;
        // The names of the interpreter and the script, and how many of the two go before the caller's arguments.
        u64 prefix[2];
        u32 prefixes;
        // The facts of the view that is being matched. A view is a program's path with the arguments that follow it.
        u32 facts;
        // The arguments that name the script and the view's program, and the one that is being read.
        struct cursor script;
        struct cursor first;
        struct cursor at;
        // An argument that names another program, and its VIEW kind.
        struct cursor inner;
        u32 inner_view;
        // The automata that read the next argument.
        u32 mode;
        // The subject of a question on where a script leads that has no answer yet, or 0.
        u64 unlocated;
        // Some script in these views leads elsewhere than its name says.
        bool met_link;
        // Of the arguments and the environment.
        u64 hash;
    } exec;

    struct {
        u8 address[16] __attribute__((aligned(8)));
        u32 port;
        // Not an IP endpoint: TARGET is a unix socket's name, or empty.
        bool local;
    } peer;

    struct probe probes[MOST_PROBES];
    // By position: the script's interpreter is `env`, so the command goes on in the next exec.
    bool chains[MAX_STACK];
    // Bit sets: the approvals that this operation has used up, and the gates that an ending command opens.
    u32 spent[LIMIT_APPROVALS / 32];
    u32 opened[RESERVED_GATE_SLOTS / 32 + 1];
    struct effect effects[MOST_EFFECTS];
    u32 facts[FACT_WORDS];
    // The facts as they were before the current argument was read.
    u32 earlier_facts[FACT_WORDS];
    // The triggers that held in the last PROBE_EXCUSES.
    u32 excused[FACT_WORDS];
    // The report, in case a rule fires. It also holds the process's stack of layers, and its labels in each.
    struct ruling ruling;
    struct piece piece;
    // For match-hash.h: a hash of what one automaton has emitted, and the joint states after a path's folder and after
    // each of its bytes.
    struct {
        u64 emitted;
        u64 folder;
        u64 states[REGION_BYTES + 1];
    } learning;
    u8 slack[REGION_BYTES];
    // A region's length of slack lets the verifier accept any start with any length.
    u8 text[TEXT_BYTES + REGION_BYTES];
};
