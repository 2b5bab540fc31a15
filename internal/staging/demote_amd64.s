//go:build !noasm && !race

#include "textflag.h"

// func hasCLDEMOTE() bool
TEXT ·hasCLDEMOTE(SB), NOSPLIT, $0-1
	MOVB $0, ret+0(FP)
	XORL AX, AX
	CPUID
	CMPL AX, $7 // the last leaf
	JLT  done
	MOVL $7, AX
	XORL CX, CX
	CPUID
	BTL  $25, CX
	SETCS ret+0(FP)

done:
	RET

// func demote(mem []byte)
TEXT ·demote(SB), NOSPLIT, $0-24
	MOVQ mem_base+0(FP), DI
	MOVQ mem_len+8(FP), CX
	SHRQ $6, CX
	JZ   done

loop:
	CLDEMOTE (DI)
	ADDQ     $64, DI
	DECQ     CX
	JNZ      loop

done:
	RET
