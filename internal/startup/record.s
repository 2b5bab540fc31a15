//go:build !cgo && !nocuda && !go1.27 && linux && !android && (amd64 || arm64)

#include "go_asm.h"
#include "textflag.h"

// The part of the record that the linker fills in. See package record.
DATA ·program+linkedRecord_Magic(SB)/16, $"purecuda:startup"
DATA ·program+linkedRecord_Self(SB)/8, $·program(SB)
DATA ·program+linkedRecord_Version(SB)/8, $const_recordVersion
DATA ·program+linkedRecord_Stub(SB)/8, $·entry(SB)
GLOBL ·program(SB), NOPTR, $linkedRecord__size

DATA ·trialPreinit(SB)/8, $·endTrial(SB)
GLOBL ·trialPreinit(SB), NOPTR|RODATA, $8
