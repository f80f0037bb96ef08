// The whole program of a `SyscallProcess` on arm64. It uses no runtime and no memory but its list of steps.

	.text

// Makes the system calls listed at its argument until one fails. A step is eight 64-bit words: the call's number, six
// arguments, and room for the result.
run_steps:
	mov x9, x0
1:	ldp x8, x0, [x9]
	ldp x1, x2, [x9, #16]
	ldp x3, x4, [x9, #32]
	ldr x5, [x9, #48]
	svc #0
	str x0, [x9, #56]
	add x9, x9, #64
	tbz x0, #63, 1b
	ret

// A signal handler that does nothing, so that the signal only interrupts a call.
ignore_signal:
	ret

// Where a handler returns to.
restore_after_signal:
	mov x8, #139 // rt_sigreturn
	svc #0
