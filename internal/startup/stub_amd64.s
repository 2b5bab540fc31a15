//go:build !cgo && !nocuda && !go1.27 && linux && !android

#include "textflag.h"

#define SYS_write 1
#define SYS_arch_prctl 158
#define SYS_exit_group 231
#define ARCH_SET_FS 0x1002

// Go finds the current goroutine's descriptor in the word below the thread pointer.
DATA threadLocal<>(SB)/8, $·goroutine(SB)
GLOBL threadLocal<>(SB), NOPTR, $16

GLOBL nul<>(SB), NOPTR, $1

// func entry()
TEXT ·entry(SB), NOSPLIT|NOFRAME|TOPFRAME, $0-0
	MOVQ $ARCH_SET_FS, DI // glibc or the Go runtime sets its own thread pointer later
	LEAQ threadLocal<>+8(SB), SI
	MOVL $SYS_arch_prctl, AX
	SYSCALL

	MOVQ  SP, AX
	PUSHQ AX // start's argument
	CALL  ·start(SB)
	POPQ  AX // not reached
	RET

// func jump(pc uintptr, sp unsafe.Pointer)
TEXT ·jump(SB), NOSPLIT, $8-16
	MOVQ pc+0(FP), AX
	MOVQ sp+8(FP), SP
	XORL DX, DX // there is no function to register with atexit
	XORL BP, BP // and no caller
	JMP  AX

// func endTrial()
TEXT ·endTrial(SB), NOSPLIT|NOFRAME, $0-0
	MOVL $2, DI
	LEAQ nul<>(SB), SI
	MOVL $1, DX
	MOVL $SYS_write, AX
	SYSCALL

	XORL DI, DI
	MOVL $SYS_exit_group, AX
	SYSCALL
	UNDEF
