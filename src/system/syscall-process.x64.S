// The whole program of a `SyscallProcess` on x86-64. It uses no runtime and no memory but its list of steps.

	.intel_syntax noprefix
	.text

// Makes the system calls listed at its argument until one fails. A step is eight 64-bit words: the call's number, six
// arguments, and room for the result.
run_steps:
	push rbx
	mov rbx, rdi
1:	mov rax, [rbx]
	mov rdi, [rbx + 8]
	mov rsi, [rbx + 16]
	mov rdx, [rbx + 24]
	mov r10, [rbx + 32]
	mov r8, [rbx + 40]
	mov r9, [rbx + 48]
	syscall
	mov [rbx + 56], rax
	add rbx, 64
	test rax, rax
	jns 1b
	pop rbx
	ret

// A signal handler that does nothing, so that the signal only interrupts a call.
ignore_signal:
	ret

// Where a handler returns to.
restore_after_signal:
	mov eax, 15 // rt_sigreturn
	syscall
