//go:build !cgo && !nocuda && !go1.27 && linux && !android && (amd64 || arm64)

#include "go_asm.h"
#include "textflag.h"

// The part of the record that the linker fills in. See package record.
DATA ·program+linkedRecord_Magic(SB)/16, $"purecuda:startup"
DATA ·program+linkedRecord_Self(SB)/8, $·program(SB)
DATA ·program+linkedRecord_Version(SB)/8, $const_recordVersion
DATA ·program+linkedRecord_Stub(SB)/8, $·entry(SB)
GLOBL ·program(SB), NOPTR, $linkedRecord__size

// Compiled Go code looks up its stack's bounds in the current goroutine's descriptor, which starts with
// the lowest and highest address. This one's stack is all of memory, so it never needs growing, and
// -d=checkptr does not search for a pointer in a heap that does not exist yet.
DATA ·goroutine+8(SB)/8, $-1
GLOBL ·goroutine(SB), NOPTR, $1024

DATA ·trialPreinit(SB)/8, $·endTrial(SB)
GLOBL ·trialPreinit(SB), NOPTR|RODATA, $8
