//go:build !nocuda && !noasm && linux && !android

#include "go_asm.h"
#include "textflag.h"

// AAPCS64 convention. The functions lay out their own stack frames, because Go's prologue would put
// the return address where C expects the ninth argument. A size is a multiple of 16.

#define ENTER(size) SUB $(size+16), RSP; STP (R29, R30), size(RSP); ADD $size, RSP, R29
#define LEAVE(size) LDP size(RSP), (R29, R30); ADD $(size+16), RSP
#define COPY2(from, to) LDP (from)(R0), (R10, R11); STP (R10, R11), (to)(RSP)

TEXT call6<>(SB), NOSPLIT|NOFRAME, $0
	MOVD frame6_fn(R0), R16
	LDP  (frame6_args+32)(R0), (R4, R5)
	LDP  (frame6_args+16)(R0), (R2, R3)
	LDP  (frame6_args+0)(R0), (R0, R1)
	JMP  (R16)

TEXT call16<>(SB), NOSPLIT|NOFRAME, $0
	ENTER(64)
	COPY2(frame16_args+64, 0)
	COPY2(frame16_args+80, 16)
	COPY2(frame16_args+96, 32)
	COPY2(frame16_args+112, 48)
	MOVD frame16_fn(R0), R9
	LDP  (frame16_args+48)(R0), (R6, R7)
	LDP  (frame16_args+32)(R0), (R4, R5)
	LDP  (frame16_args+16)(R0), (R2, R3)
	LDP  (frame16_args+0)(R0), (R0, R1)
	CALL (R9)
	LEAVE(64)
	RET

// callWide has room for 24 words of arguments, and keeps the address for the result above them.
#define OUT 192

TEXT callWide<>(SB), NOSPLIT|NOFRAME, $0
	ENTER(208)
	MOVD wideFrame_out(R0), R9
	MOVD R9, OUT(RSP)
	MOVD wideFrame_stacked(R0), R12
	CBZ  R12, registers
	ADD  $(wideFrame_words+64), R0, R10
	MOVD RSP, R11

copy:
	MOVD.P 8(R10), R9
	MOVD.P R9, 8(R11)
	SUB    $1, R12
	CBNZ   R12, copy

registers:
	FLDPD (wideFrame_floats+0)(R0), (F0, F1)
	FLDPD (wideFrame_floats+16)(R0), (F2, F3)
	FLDPD (wideFrame_floats+32)(R0), (F4, F5)
	FLDPD (wideFrame_floats+48)(R0), (F6, F7)
	MOVD  wideFrame_fn(R0), R9
	LDP   (wideFrame_words+48)(R0), (R6, R7)
	LDP   (wideFrame_words+32)(R0), (R4, R5)
	LDP   (wideFrame_words+16)(R0), (R2, R3)
	LDP   (wideFrame_words+0)(R0), (R0, R1)
	CALL  (R9)

	MOVD  OUT(RSP), R9
	CBZ   R9, done
	MOVD  R0, result_word(R9)
	FMOVD F0, result_float(R9)

done:
	LEAVE(208)
	RET

// callIn keeps a copy of the frame16 at the bottom of its stack frame, and these above it.
#define POP      (frame16__size+0)
#define EXCHANGE (frame16__size+8)
#define MODE     (frame16__size+16)
#define STATUS   (frame16__size+24)
#define POPPED   (frame16__size+32)

// SWAP_MODE exchanges the thread's capture mode with MODE, if the scope asks for that.
#define SWAP_MODE \
	MOVD EXCHANGE(RSP), R9; \
	CBZ  R9, 3(PC);         \
	ADD  $MODE, RSP, R0;    \
	CALL (R9)

TEXT callIn<>(SB), NOSPLIT|NOFRAME, $0
	ENTER(176)
	ADD  $scopedFrame_call, R0, R10
	MOVD RSP, R11
	MOVD $frame16__size, R12

copy:
	MOVD.P 8(R10), R9
	MOVD.P R9, 8(R11)
	SUB    $8, R12
	CBNZ   R12, copy
	MOVD   (scopedFrame_scope+Scope_Pop)(R0), R9
	MOVD   R9, POP(RSP)
	MOVD   (scopedFrame_scope+Scope_Exchange)(R0), R9
	MOVD   R9, EXCHANGE(RSP)
	MOVD   $const_RelaxedMode, R9
	MOVW   R9, MODE(RSP)

	MOVD  (scopedFrame_scope+Scope_Push)(R0), R9
	MOVD  scopedFrame_ctx(R0), R0
	CALL  (R9)
	CBNZW R0, done

	SWAP_MODE
	MOVD RSP, R0
	CALL call16<>(SB)
	MOVD R0, STATUS(RSP)
	SWAP_MODE

	ADD  $POPPED, RSP, R0
	MOVD POP(RSP), R9
	CALL (R9)
	MOVD STATUS(RSP), R0

done:
	LEAVE(176)
	RET

GLOBL ·call6Addr(SB), NOPTR|RODATA, $8
DATA ·call6Addr(SB)/8, $call6<>(SB)

GLOBL ·call16Addr(SB), NOPTR|RODATA, $8
DATA ·call16Addr(SB)/8, $call16<>(SB)

GLOBL ·callWideAddr(SB), NOPTR|RODATA, $8
DATA ·callWideAddr(SB)/8, $callWide<>(SB)

GLOBL ·callInAddr(SB), NOPTR|RODATA, $8
DATA ·callInAddr(SB)/8, $callIn<>(SB)
