//go:build !nocuda && !noasm && linux && !android

#include "go_asm.h"
#include "textflag.h"

// The trampoline's own frame. Arguments 6 to 15 come first, where the callee expects them.
#define REGS   80  // arguments 0 to 5, kept here across the push
#define FN     128
#define POP    136
#define STATUS 144
#define POPPED 152

#define COPY(from, to) MOVQ (from)(DI), AX; MOVQ AX, (to)(SP)
#define ARG(i) (frame_args+8*i)

// int trampoline(const frame *f), in the System V calling convention. With the return address and
// the saved frame pointer, a frame size that is a multiple of 16 keeps the stack aligned.
TEXT trampoline<>(SB), NOSPLIT, $160
	COPY(ARG(6), 0)
	COPY(ARG(7), 8)
	COPY(ARG(8), 16)
	COPY(ARG(9), 24)
	COPY(ARG(10), 32)
	COPY(ARG(11), 40)
	COPY(ARG(12), 48)
	COPY(ARG(13), 56)
	COPY(ARG(14), 64)
	COPY(ARG(15), 72)
	MOVQ  (frame_scope+Scope_Push)(DI), R10
	TESTQ R10, R10
	JNZ   scoped

	MOVQ frame_fn(DI), R10
	MOVQ ARG(5)(DI), R9
	MOVQ ARG(4)(DI), R8
	MOVQ ARG(3)(DI), CX
	MOVQ ARG(2)(DI), DX
	MOVQ ARG(1)(DI), SI
	MOVQ ARG(0)(DI), DI
	XORL AX, AX // a variadic callee is told that no vector register is used
	CALL R10
	RET

scoped:
	COPY(ARG(0), REGS+0)
	COPY(ARG(1), REGS+8)
	COPY(ARG(2), REGS+16)
	COPY(ARG(3), REGS+24)
	COPY(ARG(4), REGS+32)
	COPY(ARG(5), REGS+40)
	COPY(frame_fn, FN)
	COPY(frame_scope+Scope_Pop, POP)
	MOVQ  frame_ctx(DI), DI
	CALL  R10
	TESTL AX, AX
	JNZ   done

	MOVQ (REGS+0)(SP), DI
	MOVQ (REGS+8)(SP), SI
	MOVQ (REGS+16)(SP), DX
	MOVQ (REGS+24)(SP), CX
	MOVQ (REGS+32)(SP), R8
	MOVQ (REGS+40)(SP), R9
	MOVQ FN(SP), R10
	CALL R10 // AX is zero here too
	MOVL AX, STATUS(SP)

	LEAQ POPPED(SP), DI
	MOVQ POP(SP), R10
	CALL R10
	MOVL STATUS(SP), AX

done:
	RET

GLOBL ·trampolineAddr(SB), NOPTR|RODATA, $8
DATA ·trampolineAddr(SB)/8, $trampoline<>(SB)
