//go:build !noasm

#include "textflag.h"

// A goroutine's descriptor begins with the bounds of its stack, low and then high.
#define stackHigh 8

// func Stack() uint64
TEXT ·Stack(SB), NOSPLIT|NOFRAME, $0-8
	MOVQ (TLS), AX
	MOVQ stackHigh(AX), R8
	SUBQ $16, R8                  // the highest place for a saved frame pointer and a return address
	MOVQ $0x9e3779b97f4a7c15, R9
	MOVQ (SP), AX                 // the hash starts from this call's own return address
	MOVQ SP, DX
	MOVQ BP, SI
	MOVQ $64, CX

frame:
	CMPQ  SI, DX
	JLS   done
	CMPQ  SI, R8
	JHI   done
	IMULQ R9, AX
	ROLQ  $29, AX
	XORQ  8(SI), AX
	MOVQ  SI, DX
	MOVQ  (SI), SI
	DECQ  CX
	JNZ   frame

done:
	MOVQ AX, ret+0(FP)
	RET

// func Goroutine() uint64
TEXT ·Goroutine(SB), NOSPLIT|NOFRAME, $0-8
	MOVQ (TLS), AX
	MOVQ AX, ret+0(FP)
	RET
