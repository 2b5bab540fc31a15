//go:build !nocuda && !noasm && linux && !android

#include "go_asm.h"
#include "textflag.h"

// The trampoline's own frame. Arguments 8 to 15 come first, where the callee expects them.
#define REGS   64  // arguments 0 to 7, kept here across the push
#define FN     128
#define POP    136
#define STATUS 144
#define POPPED 152
#define LINK   160 // the caller's frame pointer and return address
#define SIZE   176

#define COPY2(from, to) LDP (from)(R0), (R10, R11); STP (R10, R11), (to)(RSP)
#define ARG(i) (frame_args+8*i)

// int trampoline(const frame *f), in the AAPCS64 calling convention. It lays out its own frame,
// because Go's prologue would put the return address where C expects the ninth argument.
TEXT trampoline<>(SB), NOSPLIT|NOFRAME, $0
	SUB $SIZE, RSP
	STP (R29, R30), LINK(RSP)
	ADD $LINK, RSP, R29

	COPY2(ARG(8), 0)
	COPY2(ARG(10), 16)
	COPY2(ARG(12), 32)
	COPY2(ARG(14), 48)
	MOVD frame_fn(R0), R12
	MOVD (frame_scope+Scope_Push)(R0), R9
	CBNZ R9, scoped

	LDP  ARG(6)(R0), (R6, R7)
	LDP  ARG(4)(R0), (R4, R5)
	LDP  ARG(2)(R0), (R2, R3)
	LDP  ARG(0)(R0), (R0, R1)
	CALL (R12)
	B    done

scoped:
	COPY2(ARG(0), REGS+0)
	COPY2(ARG(2), REGS+16)
	COPY2(ARG(4), REGS+32)
	COPY2(ARG(6), REGS+48)
	MOVD  (frame_scope+Scope_Pop)(R0), R13
	MOVD  R12, FN(RSP)
	MOVD  R13, POP(RSP)
	MOVD  frame_ctx(R0), R0
	CALL  (R9)
	CBNZW R0, done

	LDP  (REGS+0)(RSP), (R0, R1)
	LDP  (REGS+16)(RSP), (R2, R3)
	LDP  (REGS+32)(RSP), (R4, R5)
	LDP  (REGS+48)(RSP), (R6, R7)
	MOVD FN(RSP), R9
	CALL (R9)
	MOVD R0, STATUS(RSP)

	ADD  $POPPED, RSP, R0
	MOVD POP(RSP), R9
	CALL (R9)
	MOVD STATUS(RSP), R0

done:
	LDP LINK(RSP), (R29, R30)
	ADD $SIZE, RSP
	RET

GLOBL ·trampolineAddr(SB), NOPTR|RODATA, $8
DATA ·trampolineAddr(SB)/8, $trampoline<>(SB)
