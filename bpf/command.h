// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Finds the command patterns that an exec matches, as src/evaluate/command.ts does. A command has several views, each a
// program's path with the arguments that follow it: the script and its interpreter, each as it was named and as it was
// found, and any program that their arguments name, as in `python -m pytest`. A pattern must match within one view.
#pragma once
#include "judge.h"

// An argument has at most 32 pages.
#define ARGUMENT_CHUNKS 40

INLINE void choose_kernel_string(struct scratch *s, u64 string) {
    long size = bpf_probe_read_kernel_str(s->text + CHUNK * REGION_BYTES, REGION_BYTES, (void *)string);
    s->whole = (struct text){CHUNK * REGION_BYTES, size > 0 ? size - 1 : 0};
    s->user_input = 0;
}

// Makes the string at the cursor the walker's input. The environment's entries follow the last argument.
GLOBAL int choose_string(u32 slot) {
    SCRATCH(slot);
    s->decision.stateful = true;
    u32 index = s->exec.at.index;
    u64 address = s->exec.at.address;
    if (s->exec.early) {
        if (index < s->exec.prefixes) {
            choose_kernel_string(s, s->exec.prefix[index & 1]);
            return 0;
        }
        u64 pointer = index < s->exec.argc ? s->exec.argv + (index - s->exec.prefixes / 2) * 8ULL
                                           : s->exec.envp + (index - s->exec.argc) * 8ULL;
        bpf_probe_read_user(&address, sizeof address, (void *)pointer);
    }
    s->whole.length = 0;
    s->user_input = address;
    return 0;
}

GLOBAL int next_string(u32 slot) {
    SCRATCH(slot);
    s->exec.at.index++;
    for (int chunk = 0; chunk < ARGUMENT_CHUNKS && !s->exec.early; chunk++) {
        u32 size = read_chunk(s, s->exec.at.address);
        s->exec.at.address += size < REGION_BYTES ? size : REGION_BYTES - 1;
        if (size < REGION_BYTES)
            break;
    }
    return 0;
}

static long skip_string(u32 round, struct loop *loop) {
    next_string(loop->slot);
    return stop_if(loop->s->decision.fault != 0);
}

// Copies as much of the string at the cursor as fits into SPARE, and returns its length.
INLINE u32 copy_string(struct scratch *s, u32 slot) {
    u8 *spare = s->text + SPARE * REGION_BYTES;
    choose_string(slot);
    long size = s->user_input     ? bpf_probe_read_user_str(spare, REGION_BYTES, (void *)s->user_input)
                : s->whole.length ? bpf_probe_read_kernel_str(spare, REGION_BYTES, text_at(s, s->whole.start))
                                  : 0;
    return size > 0 ? size - 1 : 0;
}

// Spells a path of the process's own. One that the launcher cannot see keeps the path that the process has for it.
INLINE void name_own_file(struct scratch *s, u32 slot, u32 region, u64 dentry, u64 mount) {
    u64 visible = launcher_mount(slot, dentry, mount);
    spell_path(slot, region, dentry, visible ? visible : mount);
}

INLINE void name_working_folder(struct scratch *s, u32 slot) {
    struct fs_struct *fs = PEEK(task_struct, bpf_get_current_task(), fs);
    s->decision.stateful = true;
    if (!s->decision.names[FOLDER].length)
        name_own_file(s, slot, FOLDER, (u64)BPF_CORE_READ(fs, pwd.dentry), mount_of(BPF_CORE_READ(fs, pwd.mnt)));
}

// Adds one byte of SPARE to JOINED, dropping `.` and `..` as each name ends. `a` is where the text starts, and `b` its
// length.
static long join_byte(u32 at, struct loop *loop) {
    struct scratch *s = loop->s;
    u32 slot = loop->slot, end = s->joining.end, name = s->joining.name;
    u8 byte = at < loop->b ? *text_at(s, loop->a + at) : '/';
    if (byte != '/') {
        if (end + 2 > (JOINED + 1) * REGION_BYTES) {
            fail(s, FAULT_PATH_TOO_LONG);
            return 1;
        }
        if (!name) {
            *text_at(s, end++) = '/';
            s->joining.name = end;
        }
        *text_at(s, end) = byte;
        s->joining.end = end + 1;
        return 0;
    }
    s->joining.name = 0;
    if (!name || end - name > 2 || *text_at(s, name) != '.' || *text_at(s, end - 1) != '.')
        return 0;
    s->joining.end = name - 1;
    if (end - name == 2 && s->joining.end > JOINED * REGION_BYTES) {
        s->base_name = s->joining.end;
        REPEAT(REGION_BYTES, back_to_slash);
        s->joining.end = s->base_name - 1;
    }
    return 0;
}

// Makes JOINED the absolute form of the path in SPARE. A module's name is put under the root.
GLOBAL int join_path(u32 slot, u32 skip, u32 length, u32 module) {
    SCRATCH(slot);
    u32 start = SPARE * REGION_BYTES + skip, folder = 0;
    if (!module && *text_at(s, start) != '/') {
        name_working_folder(s, slot);
        folder = s->decision.names[FOLDER].length > 1 ? s->decision.names[FOLDER].length : 0;
        bpf_probe_read_kernel(s->text + JOINED * REGION_BYTES, BELOW(REGION_BYTES + 1, folder),
                              text_at(s, s->decision.names[FOLDER].start));
    }
    s->joining.end = JOINED * REGION_BYTES + folder;
    s->joining.name = 0;
    REPEAT(length - skip + 1, join_byte, start, length - skip);
    s->decision.names[JOINED] = (struct text){JOINED * REGION_BYTES, s->joining.end - JOINED * REGION_BYTES};
    return 0;
}

static long read_argument(u32 round, struct table_loop *loop) {
    UNPACK(loop);
    u32 slot = loop->slot;
    if (!s->exec.mode || s->exec.at.index >= s->exec.argc || s->decision.fault)
        return 1;
    choose_string(slot);
    run_machine(s, tables, slot, s->exec.mode);
    u32 step = take_step(s, tables);
    if (!step)
        return 1;
    fill_facts(s, tables, s->earlier_facts, s->facts + BELOW(FACT_WORDS, WORD(HEADER_VIEW_WORD)),
               WORD(HEADER_VIEW_WORD));
    run_machine(s, tables, slot, WORD(step + STEP_MACHINE));
    if (!s->exec.inner_view) {
        s->exec.inner_view = WORD(step + STEP_VIEW);
        s->exec.inner = s->exec.at;
    }
    s->exec.mode = WORD(step + STEP_NEXT);
    if (s->exec.mode)
        next_string(slot);
    return 0;
}

INLINE void read_arguments(struct scratch *s, struct arena *tables, u32 slot, u32 mode) {
    s->exec.at = s->exec.first;
    s->exec.mode = mode;
    REPEAT_IN_TABLES(MOST_ROUNDS, read_argument, 0);
}

static long read_variable(u32 round, struct table_loop *loop) {
    UNPACK(loop);
    choose_string(loop->slot);
    run_machine(s, tables, loop->slot, WORD(HEADER_ENVIRONMENT));
    next_string(loop->slot);
    return stop_if(s->decision.fault != 0);
}

// One view: the program's path is in the region, and its arguments start at `exec.first`.
GLOBAL int match_view(u32 slot, u32 region, u32 facts) {
    SCRATCH(slot);
    ARENA();
    fill_facts(s, tables, s->facts, zeros, WORD(HEADER_VIEW_WORD));
    s->facts[0] = (s->facts[0] & ~VIEW_FACTS) | facts;
    s->exec.inner_view = VIEW_NONE;
    run_on(s, tables, slot, HEADER_PROGRAMS, region);
    u32 start = take_step(s, tables);
    if (s->facts[0] & FACT_WANTS_ARGUMENTS)
        read_arguments(s, tables, slot, WORD(HEADER_PLAIN_MODE));
    if (start)
        read_arguments(s, tables, slot, WORD(start + STEP_NEXT));
    if (s->facts[0] & FACT_WANTS_FOLDER) {
        name_working_folder(s, slot);
        run_on(s, tables, slot, HEADER_FOLDERS, FOLDER);
    }
    if (s->facts[0] & FACT_WANTS_ENVIRONMENT) {
        s->decision.stateful = true;
        s->exec.at = s->exec.first;
        REPEAT(s->exec.argc - s->exec.at.index, skip_string);
        REPEAT_IN_TABLES(s->exec.envc, read_variable, 0);
    }
    return try_triggers(slot, WORD(HEADER_VIEW_WORD), WORD(HEADER_VIEW_TRIGGER_END));
}

static long find_module(u32 at, struct loop *loop) {
    return stop_if(*text_at(loop->s, SPARE * REGION_BYTES + at) == 'm');
}

// A hook cannot resolve a path, so the supervisor is asked where the script that is named in SPARE leads. With
// `resolved`, its answer replaces JOINED. If there is none yet, the name is left in OTHER for the question.
GLOBAL int locate_script(u32 slot, u32 length, u32 depth, u32 resolved) {
    SCRATCH(slot);
    u64 subject = mix(thread_subject(s), hash_text(slot, SPARE * REGION_BYTES, length));
    struct answer *answer = find_answer(s, subject);
    if (!answer || answer->state == ANSWER_STATE_PENDING) {
        if (!s->exec.early || s->exec.unlocated)
            return 0;
        s->exec.unlocated = subject;
        bpf_probe_read_kernel(s->text + OTHER * REGION_BYTES, REGION_BYTES, s->text + SPARE * REGION_BYTES);
        s->decision.names[OTHER] = (struct text){OTHER * REGION_BYTES, length};
        return 0;
    }
    s->decision.located[BELOW(VIEW_DEPTH - 1, depth)] = subject;
    s->exec.met_link |= answer->length != 0;
    if (resolved && answer->length) {
        bpf_probe_read_kernel(s->text + JOINED * REGION_BYTES, REGION_BYTES, answer->path);
        s->decision.names[JOINED] = (struct text){JOINED * REGION_BYTES, BELOW(REGION_BYTES + 1, answer->length)};
    }
    return 0;
}

// Moves on to the program that the last view's arguments named, and puts its path into JOINED. False if there is none.
// `depth` counts such moves from 0. With `resolved`, a script's path is the one that its symlinks lead to.
GLOBAL int enter_inner_view(u32 slot, u32 depth, u32 resolved) {
    SCRATCH(slot);
    u32 kind = s->exec.inner_view;
    if (!kind)
        return false;
    s->exec.at = s->exec.first = s->exec.inner;
    u32 length = copy_string(s, slot), skip = kind == VIEW_ATTACHED_MODULE ? REPEAT(length, find_module) : 0;
    // What is longer than any path names no program.
    if (length >= REGION_BYTES - 1)
        return false;
    join_path(slot, skip, length, kind != VIEW_SCRIPT);
    if (kind == VIEW_SCRIPT)
        s->exec.facts = FACT_WEAK;
    s->exec.facts &= FACT_WEAK;
    // The kernel has resolved a script that it found the interpreter of.
    bool known = s->decision.names[SCRIPT].length && s->exec.first.index == s->exec.script.index;
    if (kind == VIEW_SCRIPT && length && !known)
        locate_script(slot, length, depth, resolved);
    return true;
}

// Sets up one of the four outer views: the script or the program, as invoked or as resolved. Returns its region, or
// 0 for one as invoked that is the same as resolved.
GLOBAL u32 enter_outer_view(u32 slot, u32 of_program, u32 resolved) {
    SCRATCH(slot);
    s->exec.first = of_program ? (struct cursor){s->exec.early ? 0 : s->exec.argv} : s->exec.script;
    s->exec.facts = of_program && s->decision.names[SCRIPT].length ? FACT_INTERPRETER : 0;
    u32 found = of_program ? PROGRAM : SCRIPT;
    if (resolved)
        return found;
    long size =
        bpf_probe_read_kernel_str(s->text + SPARE * REGION_BYTES, REGION_BYTES, (void *)s->exec.prefix[!of_program]);
    u32 length = size > 0 ? size - 1 : 0;
    if (length == name_of(s, found)->length &&
        hash_text(slot, SPARE * REGION_BYTES, length) == target_hash(s, slot, found))
        return 0;
    join_path(slot, 0, length, false);
    return JOINED;
}

// Takes up one effect that a `#!/usr/bin/env` script left for this exec.
static long resume_effect(u32 at, struct ending *chain) {
    struct effect *effect = &chain->job->effects[BELOW(JOB_EFFECTS, at)];
    return stop_if(add_effect(chain->slot, effect->action, effect->argument, effect->detail));
}

GLOBAL int ask_about_exec(u32 slot, u32 position) {
    SCRATCH(slot);
    ARENA();
    if (!begin_layer(slot, position))
        return 0;
    begin_probe(s, tables, slot, 0);
    // Each outer view is followed twice if a script within it is a symlink: as that is named, and as it is found.
    for (u32 pass = 0; pass < 8; pass++) {
        u32 view = pass >> 1, resolved = pass & 1;
        if (!WORD(HEADER_PROGRAMS) || (view < 2 && !s->decision.names[SCRIPT].length) ||
            (resolved && !s->exec.met_link))
            continue;
        s->exec.met_link = false;
        u32 region = enter_outer_view(slot, view >> 1, view & 1);
        if (!region)
            continue;
        match_view(slot, region, s->exec.facts);
        for (u32 depth = 0; depth < VIEW_DEPTH - 1 && enter_inner_view(slot, depth, resolved); depth++)
            match_view(slot, JOINED, s->exec.facts);
    }
    s->chains[BELOW(MAX_STACK, position)] = s->facts[0] & FACT_CHAINS;
    struct job *job = s->facts[0] & FACT_RESUMES ? find_job(s, s->marks.deferred) : NULL;
    if (job && !s->exec.early)
        load_command(s, job, OTHER);
    if (job)
        LOOP(job->count, resume_effect, &(struct ending){s, job, slot});
    return try_triggers(slot, 1, WORD(HEADER_TRIGGER_END));
}

// Where the command starts as its caller gave it, after the arguments that a `#!` line puts in front.
INLINE struct cursor first_argument(const struct scratch *s) {
    return s->decision.names[SCRIPT].length ? s->exec.script : (struct cursor){s->exec.early ? 0 : s->exec.argv};
}

static long quote_argument(u32 round, struct loop *loop) {
    struct scratch *s = loop->s;
    u32 used = s->decision.names[TARGET].length + (round > 0), length = copy_string(s, loop->slot);
    if (used >= REGION_BYTES)
        return 1;
    if (round)
        *text_at(s, used - 1) = 0;
    length = length < REGION_BYTES - used ? length : REGION_BYTES - used;
    bpf_probe_read_kernel(text_at(s, used), BELOW(REGION_BYTES, length), s->text + SPARE * REGION_BYTES);
    s->decision.names[TARGET].length = used + length;
    return stop_if(next_string(loop->slot));
}

// Puts the command line into TARGET, for reports and notes.
GLOBAL int quote_command(u32 slot) {
    SCRATCH(slot);
    s->exec.at = first_argument(s);
    s->decision.names[TARGET] = (struct text){};
    REPEAT(s->exec.argc - s->exec.at.index, quote_argument);
    return 0;
}
