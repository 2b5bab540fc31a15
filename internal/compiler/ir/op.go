package ir

import "strings"

// Op is an operation.
type Op uint8

// The operations. A suffix S or U says whether integers are read as signed.
const (
	Const  Op = iota
	Input     // a parameter or special register; Aux is an *InputInfo
	Symbol    // the address of a table or shared variable; Aux is a *Variable
	Alloc     // the address of a new local variable; Aux is a *Variable
	Phi

	Add
	Sub
	Mul
	MulHiU   // the upper half of the product
	MulWideS // the I64 product of two I32s
	MulWideU
	DivS // unspecified for a divisor of 0, and for the least number over -1
	DivU
	RemS
	RemU
	And // also of Bools, as are Or and Xor
	Or
	Xor
	Shl // the count is an unsigned I32, and may exceed the width
	ShrS
	ShrU
	MinS
	MinU
	MaxS
	MaxU
	Not // of a Bool
	Eq  // of integers or pointers
	Ne
	LtS
	LeS
	LtU
	LeU
	Select // Args[1] if Args[0], else Args[2]
	ExtS   // I32 to I64
	ExtU
	Trunc // I64 to I32
	Ext8  // sign-extends the low 8 bits of an I32
	Ext16
	OnesCount // the result is an I32
	LeadingZeros
	Reverse

	FAdd
	FSub
	FMul
	FDiv
	FMA
	FNeg
	FAbs
	FSqrt
	FMin // as Go's min: NaN if either is
	FMax
	FFloor
	FCeil
	FTrunc
	FRoundEven
	FEq
	FLt
	FLe
	FConvert // between F32 and F64
	SToF
	UToF
	FToS
	FToU
	Bitcast

	PtrAdd    // a pointer plus an I64 number of bytes
	PtrBits   // a pointer's address in its own space, as an I64
	InSpace   // whether a pointer is in the Space given by Int
	ToSpace   // a pointer's address in that Space: an I32 if shared, else an I64
	ToGeneric // the generic address for an address in that Space

	Closure   // a function value; Aux is the front end's, and Args are its bindings
	Interface // an interface value; Aux is its dynamic type, and Args are its contents
	Conceal   // a copy of an integer, which the assembler cannot tell is one
	Result    // result number Int of a Tuple, which it follows in the same block

	Load     // Args are an address and perhaps a guard, without which it gives 0; Aux is an Access
	Store    // Args are an address, a value and perhaps a guard; Aux is an Access
	Atomic   // Args are an address and operands; Aux is an AtomicInfo
	Asm      // inline PTX; Aux is an *AsmInfo
	Check    // panics unless Args[0]; Args[1:3] are I64s for the message; Aux is a *Site
	Assume   // Args[0] is known to be true here
	Print    // Args are the address of a printf format, and 64-bit values
	Panicked // whether any thread has panicked
	Require  // the kernel needs compute capability Int
	Call     // a call of Args[0], which is not yet known; Aux is the front end's
)

var opNames = strings.Fields(`Const Input Symbol Alloc Phi Add Sub Mul MulHiU MulWideS MulWideU DivS DivU RemS RemU
	And Or Xor Shl ShrS ShrU MinS MinU MaxS MaxU Not Eq Ne LtS LeS LtU LeU Select ExtS ExtU Trunc Ext8 Ext16
	OnesCount LeadingZeros Reverse FAdd FSub FMul FDiv FMA FNeg FAbs FSqrt FMin FMax FFloor FCeil FTrunc FRoundEven
	FEq FLt FLe FConvert SToF UToF FToS FToU Bitcast PtrAdd PtrBits InSpace ToSpace ToGeneric Closure Interface Conceal Result
	Load Store Atomic Asm Check Assume Print Panicked Require Call`)

func (op Op) String() string { return opNames[op] }

// IsCompare reports whether op compares integers or pointers.
func (op Op) IsCompare() bool { return Eq <= op && op <= LeU }

// IsArithmetic reports whether op computes a number or Bool from its arguments
// alone, so that it has no use for Int or Aux.
func (op Op) IsArithmetic() bool { return Add <= op && op <= PtrBits }

func (op Op) commutes() bool {
	switch op {
	case Add, Mul, MulHiU, MulWideS, MulWideU, And, Or, Xor, MinS, MinU, MaxS, MaxU, Eq, Ne:
		return true
	}
	return false
}

// IsPure reports whether v depends only on its arguments and has no effect.
func (v *Value) IsPure() bool {
	switch v.Op {
	case Asm:
		return !v.Aux.(*AsmInfo).Volatile
	case Result:
		return v.Args[0].IsPure()
	}
	return Add <= v.Op && v.Op <= Conceal
}

// HasEffect reports whether v must run even if its result is not used.
func (v *Value) HasEffect() bool { return v.Op > Load && v.Op != Panicked && !v.IsPure() }

// IsConvergent reports whether threads wait for each other at v, as at a barrier.
func (v *Value) IsConvergent() bool { return v.Op == Asm && v.Aux.(*AsmInfo).Convergent }

// IsAligned reports whether v is convergent and the threads of a warp must run the
// very same instruction. They must then not be sent to different copies of it.
func (v *Value) IsAligned() bool { return v.Op == Asm && v.Aux.(*AsmInfo).Aligned }

// Guard returns the condition under which a Load or Store happens, or nil.
func (v *Value) Guard() *Value {
	if v.Op == Load && len(v.Args) == 2 || v.Op == Store && len(v.Args) == 3 {
		return v.Args[len(v.Args)-1]
	}
	return nil
}

// Space is a set of the GPU's state spaces. An address whose set has more than
// one is generic.
type Space uint8

// The state spaces.
const (
	Global Space = 1 << iota
	Shared
	Local
)

// Name returns PTX's name for s, or "" if s is not exactly one space.
func (s Space) Name() string {
	switch s {
	case Global:
		return "global"
	case Shared:
		return "shared"
	case Local:
		return "local"
	}
	return ""
}

// InputInfo describes a value that a thread is given.
type InputInfo struct {
	Name     string // of a special register, which begins with %, or of a parameter
	Offset   int64  // within the parameter
	Size     int64  // in bytes; or 0 for the generic address of the parameter itself
	Min, Max int64  // of an integer
	Align    int64  // a number that a pointer is a multiple of
}

// Variable is a piece of memory that the kernel declares.
type Variable struct {
	Name        string // in Go
	Space       Space
	Size, Align int64
	Dynamic     bool // the shared memory whose size the launch gives
	// A global variable is never written. It holds Data, to which at the offsets
	// in Pointers the addresses of other global variables are added.
	Data     []byte
	Pointers map[int64]*Variable
}

// Access describes a load or store. A load of 1 or 2 bytes extends with zeros.
type Access struct {
	Size, Align int64
	Space       Space  // set when pointers are lowered
	Qualifiers  string // for global memory, such as ".nc"
}

// AtomicInfo describes an atomic operation.
type AtomicInfo struct {
	Op      string // "ld", "st", or an operation of PTX's atom
	Space   Space  // set when pointers are lowered
	Relaxed bool   // else it is sequentially consistent
}

// AsmInfo describes inline PTX, in the notation of package intrinsic.
type AsmInfo struct {
	Text                          string
	Volatile, Convergent, Aligned bool
	Results                       int
	Operands                      []AsmOperand // the results, and then the arguments
}

// AsmOperand is an operand of inline PTX.
type AsmOperand struct {
	Type   Type
	Narrow bool  // an I32 that the text sees as a 16-bit register
	Space  Space // of a pointer, once pointers are lowered
}

// Site describes a panic, in the notation of compiler.Site.
type Site struct {
	Text     string
	Negative string // the text to use instead if x is negative, or ""
}
