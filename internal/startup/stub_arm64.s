//go:build !cgo && !nocuda && !go1.27 && linux && !android

#include "textflag.h"

#define SYS_write 64
#define SYS_exit_group 94

GLOBL nul<>(SB), NOPTR, $1

// func entry()
TEXT ·entry(SB), NOSPLIT|NOFRAME|TOPFRAME, $0-0
	MOVD $·goroutine(SB), g
	MOVD RSP, R0
	SUB  $16, RSP
	MOVD R0, 8(RSP) // start's argument
	CALL ·start(SB)
	RET // not reached

// func jump(pc uintptr, sp unsafe.Pointer)
TEXT ·jump(SB), NOSPLIT, $8-16
	MOVD pc+0(FP), R16
	MOVD sp+8(FP), R1
	MOVD R1, RSP
	MOVD ZR, R0  // there is no function to register with atexit
	MOVD ZR, R29 // and no caller
	MOVD ZR, R30
	JMP  (R16)

// func endTrial()
TEXT ·endTrial(SB), NOSPLIT|NOFRAME, $0-0
	MOVD $2, R0
	MOVD $nul<>(SB), R1
	MOVD $1, R2
	MOVD $SYS_write, R8
	SVC

	MOVD ZR, R0
	MOVD $SYS_exit_group, R8
	SVC
	UNDEF
