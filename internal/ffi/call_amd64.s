//go:build !nocuda && !noasm && linux && !android

#include "go_asm.h"
#include "textflag.h"

// System V convention. With the return address and the saved frame pointer, a frame size that is a
// multiple of 16 keeps the stack aligned.

#define COPY(from, to) MOVQ (from)(DI), AX; MOVQ AX, (to)(SP)

// LOAD fills the six argument registers from the words at args(DI). A zero AX tells a variadic
// callee that no vector register is in use.
#define LOAD(args) \
	MOVQ (args+40)(DI), R9; \
	MOVQ (args+32)(DI), R8; \
	MOVQ (args+24)(DI), CX; \
	MOVQ (args+16)(DI), DX; \
	MOVQ (args+8)(DI), SI;  \
	MOVQ (args+0)(DI), DI;  \
	XORL AX, AX

TEXT call6<>(SB), NOSPLIT|NOFRAME, $0
	MOVQ frame6_fn(DI), R10
	LOAD(frame6_args)
	JMP  R10

TEXT call16<>(SB), NOSPLIT, $80
	COPY(frame16_args+48, 0)
	COPY(frame16_args+56, 8)
	COPY(frame16_args+64, 16)
	COPY(frame16_args+72, 24)
	COPY(frame16_args+80, 32)
	COPY(frame16_args+88, 40)
	COPY(frame16_args+96, 48)
	COPY(frame16_args+104, 56)
	COPY(frame16_args+112, 64)
	COPY(frame16_args+120, 72)
	MOVQ frame16_fn(DI), R10
	LOAD(frame16_args)
	CALL R10
	RET

// callWide has room for 26 words of arguments, and keeps the address for the result above them.
#define OUT 208

TEXT callWide<>(SB), NOSPLIT, $224
	COPY(wideFrame_out, OUT)
	MOVQ  wideFrame_stacked(DI), CX
	TESTQ CX, CX
	JZ    registers

copy:
	MOVQ (wideFrame_words+40)(DI)(CX*8), AX
	DECQ CX
	MOVQ AX, (SP)(CX*8)
	JNZ  copy

registers:
	MOVSD (wideFrame_floats+0)(DI), X0
	MOVSD (wideFrame_floats+8)(DI), X1
	MOVSD (wideFrame_floats+16)(DI), X2
	MOVSD (wideFrame_floats+24)(DI), X3
	MOVSD (wideFrame_floats+32)(DI), X4
	MOVSD (wideFrame_floats+40)(DI), X5
	MOVSD (wideFrame_floats+48)(DI), X6
	MOVSD (wideFrame_floats+56)(DI), X7
	MOVQ  wideFrame_fn(DI), R10
	LOAD(wideFrame_words)
	MOVL  $8, AX // a variadic callee saves this many vector registers
	CALL  R10

	MOVQ  OUT(SP), CX
	TESTQ CX, CX
	JZ    done
	MOVQ  AX, result_word(CX)
	MOVSD X0, result_float(CX)

done:
	RET

// callIn keeps a copy of the frame16 at the bottom of its stack frame, and these above it.
#define POP      (frame16__size+0)
#define EXCHANGE (frame16__size+8)
#define MODE     (frame16__size+16)
#define STATUS   (frame16__size+24)
#define POPPED   (frame16__size+32)

// SWAP_MODE exchanges the thread's capture mode with MODE, if the scope asks for that.
#define SWAP_MODE \
	MOVQ  EXCHANGE(SP), R10; \
	TESTQ R10, R10;          \
	JZ    3(PC);             \
	LEAQ  MODE(SP), DI;      \
	CALL  R10

TEXT callIn<>(SB), NOSPLIT, $176
	XORL CX, CX

copy:
	MOVQ scopedFrame_call(DI)(CX*1), AX
	MOVQ AX, (SP)(CX*1)
	ADDQ $8, CX
	CMPQ CX, $frame16__size
	JLT  copy
	COPY(scopedFrame_scope+Scope_Pop, POP)
	COPY(scopedFrame_scope+Scope_Exchange, EXCHANGE)
	MOVL $const_RelaxedMode, MODE(SP)

	MOVQ  (scopedFrame_scope+Scope_Push)(DI), R10
	MOVQ  scopedFrame_ctx(DI), DI
	CALL  R10
	TESTL AX, AX
	JNZ   done

	SWAP_MODE
	MOVQ SP, DI
	CALL call16<>(SB)
	MOVL AX, STATUS(SP)
	SWAP_MODE

	LEAQ POPPED(SP), DI
	MOVQ POP(SP), R10
	CALL R10
	MOVL STATUS(SP), AX

done:
	RET

GLOBL ·call6Addr(SB), NOPTR|RODATA, $8
DATA ·call6Addr(SB)/8, $call6<>(SB)

GLOBL ·call16Addr(SB), NOPTR|RODATA, $8
DATA ·call16Addr(SB)/8, $call16<>(SB)

GLOBL ·callWideAddr(SB), NOPTR|RODATA, $8
DATA ·callWideAddr(SB)/8, $callWide<>(SB)

GLOBL ·callInAddr(SB), NOPTR|RODATA, $8
DATA ·callInAddr(SB)/8, $callIn<>(SB)
