//go:build !noasm && !race

#include "textflag.h"

// func copyLinesNonTemporal(dst, src *byte, blocks int)
TEXT ·copyLinesNonTemporal(SB), NOSPLIT, $0-24
	MOVQ dst+0(FP), DI
	MOVQ src+8(FP), SI
	MOVQ blocks+16(FP), CX

loop:
	// The processor's own prefetching stops at each page's end.
	PREFETCHT1 4096(SI)
	MOVOU      0(SI), X0
	MOVOU      16(SI), X1
	MOVOU      32(SI), X2
	MOVOU      48(SI), X3
	MOVNTO     X0, 0(DI)
	MOVNTO     X1, 16(DI)
	MOVNTO     X2, 32(DI)
	MOVNTO     X3, 48(DI)
	ADDQ       $64, SI
	ADDQ       $64, DI
	DECQ       CX
	JNZ        loop
	SFENCE
	RET
