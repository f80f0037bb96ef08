// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Questions about an exec. They are asked at its first verdict, while the call can still wait and fail. The second
// verdict computes the same subject from the final arguments and environment, and so finds the answer only if no other
// thread has rewritten them.
#pragma once
#include "command.h"

// Takes the next piece of the arguments and then the environment, each with its NUL. `a` says to send it too.
static long pass_piece(u32 round, struct loop *loop) {
    struct scratch *s = loop->s;
    struct question *question = &s->ruling.question;
    if (!s->more) {
        if (s->exec.at.index >= s->exec.argc + s->exec.envc)
            return 1;
        choose_string(loop->slot);
        s->input = (struct text){CHUNK * REGION_BYTES, s->whole.length};
        s->more = s->user_input;
        next_string(loop->slot);
    }
    if (s->more)
        refill(s);
    *text_at(s, CHUNK * REGION_BYTES + s->input.length) = 0;
    u64 size = BELOW(REGION_BYTES + 1, s->input.length + !s->more);
    s->exec.hash = mix(s->exec.hash, hash_text(loop->slot, CHUNK * REGION_BYTES, size));
    void *ring = loop->a ? ring_of(s->decision.run) : NULL;
    if (ring) {
        s->piece.kind = REPORT_KIND_PIECE;
        s->piece.thread = question->thread;
        s->piece.offset = question->command_bytes;
        bpf_probe_read_kernel(s->piece.text, size, s->text + CHUNK * REGION_BYTES);
        bpf_ringbuf_output(ring, &s->piece, __builtin_offsetof(struct piece, text) + size, 0);
    }
    question->command_bytes += size;
    if (question->command_bytes > MAX_COMMAND_BYTES)
        fail(s, FAULT_COMMAND_TOO_LONG);
    return stop_if(s->decision.fault != 0);
}

INLINE u32 program_region(const struct scratch *s) {
    return s->decision.names[SCRIPT].length ? SCRIPT : PROGRAM;
}

// Sets the subject from the program, its folder, arguments and environment. With `sending`, the helper gets the last
// two.
GLOBAL int set_command_subject(u32 slot, u32 sending) {
    SCRATCH(slot);
    s->exec.at = first_argument(s);
    s->ruling.question =
        (struct question){.thread = bpf_get_current_pid_tgid(), .argc = s->exec.argc - s->exec.at.index};
    s->exec.hash = s->ruling.question.argc;
    s->more = 0;
    name_working_folder(s, slot);
    REPEAT(MAX_COMMAND_BYTES + 1, pass_piece, sending);
    return set_subject(slot, program_region(s), FOLDER, s->exec.hash);
}

// For the first verdict. False if the call must be restarted. An answer that allows the exec is left for the second.
INLINE bool is_command_answered(struct scratch *s, u32 slot) {
    if (!s->decision.awaited_asks || !allowed(s))
        return true;
    set_command_subject(slot, false);
    if (s->decision.fault)
        return true;
    if (!find_answer(s, s->ruling.question.subject)) {
        set_command_subject(slot, true);
        pose_question(slot, REPORT_KIND_QUESTION, program_region(s), FOLDER);
    }
    return await_answer(s, slot, WAIT_YIELDING) == ANSWER_STATE_ALLOWED || take_answer(slot);
}

// For the second verdict, which cannot wait.
INLINE void require_command_answer(struct scratch *s, u32 slot) {
    if (!s->decision.asks || !allowed(s))
        return;
    if (s->decision.awaited_asks)
        set_command_subject(slot, false);
    if (!take_answer(slot))
        fail(s, FAULT_UNASKED);
}

// Asks where the script in OTHER leads. False if the call must be restarted.
INLINE bool is_script_located(struct scratch *s, u32 slot) {
    s->ruling.question.subject = s->exec.unlocated;
    name_working_folder(s, slot);
    pose_question(slot, REPORT_KIND_SCRIPT, OTHER, FOLDER);
    return await_answer(s, slot, WAIT_YIELDING) != ANSWER_STATE_PENDING;
}

INLINE void forget_scripts(struct scratch *s) {
    for (int at = 0; at < VIEW_DEPTH - 1; at++)
        if (s->decision.located[at])
            drop_answer(s, s->decision.located[at]);
}
