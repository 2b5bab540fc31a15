//go:build !noasm

#include "textflag.h"

// A goroutine's descriptor begins with the bounds of its stack, low and then high.
#define stackHigh 8

// func Stack() uint64
TEXT ·Stack(SB), NOSPLIT|NOFRAME, $0-8
	MOVD stackHigh(g), R1
	SUB  $16, R1                  // the highest place for a saved frame pointer and a return address
	MOVD $0x9e3779b97f4a7c15, R2
	MOVD R30, R0                  // the hash starts from this call's own return address
	MOVD RSP, R3
	SUB  $16, R3                  // a frame pointer is just below its frame
	MOVD R29, R4
	MOVD $64, R5

frame:
	CMP  R3, R4
	BLS  done
	CMP  R1, R4
	BHI  done
	MUL  R2, R0
	ROR  $35, R0
	MOVD 8(R4), R6
	EOR  R6, R0
	MOVD R4, R3
	MOVD (R4), R4
	SUBS $1, R5
	BNE  frame

done:
	MOVD R0, ret+0(FP)
	RET

// func Goroutine() uint64
TEXT ·Goroutine(SB), NOSPLIT|NOFRAME, $0-8
	MOVD g, ret+0(FP)
	RET
