package ptx

// Space is a state space.
type Space string

// The state spaces.
const (
	Reg    Space = "reg"
	Const  Space = "const"
	Global Space = "global"
	Local  Space = "local"
	Param  Space = "param"
	Shared Space = "shared"
	Tex    Space = "tex"
)

// Type is a fundamental type such as "u32", or an opaque one such as "texref".
type Type string

// The types that variables can have.
const (
	Pred       Type = "pred"
	B8         Type = "b8"
	B16        Type = "b16"
	B32        Type = "b32"
	B64        Type = "b64"
	B128       Type = "b128"
	U8         Type = "u8"
	U16        Type = "u16"
	U32        Type = "u32"
	U64        Type = "u64"
	S8         Type = "s8"
	S16        Type = "s16"
	S32        Type = "s32"
	S64        Type = "s64"
	F16        Type = "f16"
	F16x2      Type = "f16x2"
	BF16       Type = "bf16"
	BF16x2     Type = "bf16x2"
	F32        Type = "f32"
	F64        Type = "f64"
	TexRef     Type = "texref"
	SamplerRef Type = "samplerref"
	SurfRef    Type = "surfref"
)

// Size returns the bytes in a value of the type, or 0 if t is none of the
// types above. A predicate counts as one byte, and an opaque type as a handle.
func (t Type) Size() int {
	switch t {
	case Pred, B8, U8, S8:
		return 1
	case B16, U16, S16, F16, BF16:
		return 2
	case B32, U32, S32, F32, F16x2, BF16x2:
		return 4
	case B64, U64, S64, F64, TexRef, SamplerRef, SurfRef:
		return 8
	case B128:
		return 16
	}
	return 0
}

// IsFloat reports whether t is a floating-point type, or a pair of them.
func (t Type) IsFloat() bool {
	return t == F32 || t == F64 || t == F16 || t == F16x2 || t == BF16 || t == BF16x2
}

// IsSigned reports whether t is a signed integer type.
func (t Type) IsSigned() bool { return t == S8 || t == S16 || t == S32 || t == S64 }

// IsUnsigned reports whether t is an unsigned integer type. The untyped b8 to b128 are not.
func (t Type) IsUnsigned() bool { return t == U8 || t == U16 || t == U32 || t == U64 }

// IsOpaque reports whether t is a texture, sampler or surface reference.
func (t Type) IsOpaque() bool { return t == TexRef || t == SamplerRef || t == SurfRef }

// Variable declares a variable, a parameter or a range of registers. A
// declaration of several names is read as several variables.
type Variable struct {
	Linkage    Linkage
	Space      Space
	Attributes []Attribute
	Align      int // from .align, or 0; see [Variable.Alignment]
	Lanes      int // 2, 4 or 8 for a vector, or 0
	Type       Type
	Pointer    *Pointer // a kernel parameter's .ptr attribute
	Name       string
	Count      int // "%r<8>" declares %r0 to %r7, and has the Name "%r" and the Count 8
	// Dims are an array's dimensions. The first is 0 for "[]", unless the reader
	// could take it from an initializer.
	Dims   []int64
	Init   Operand // nil, a constant, a Name, a Symbol, or a Vector of these or of Vectors
	Fields []Field // the initializer of an opaque type
	Line   int
}

// Pointer describes the memory that a kernel parameter points to.
type Pointer struct {
	Space Space // empty for a generic address
	Align int   // or 0
}

// Field sets a property of an opaque variable, as in "filter_mode = nearest".
type Field struct {
	Name  string
	Value Operand
}

// ElementSize returns the bytes in one element of an array, or in the whole of
// any other variable. A vector is one element.
func (v *Variable) ElementSize() int { return v.Type.Size() * max(v.Lanes, 1) }

// Size returns the variable's size in bytes. It is 0 for an array declared with "[]".
func (v *Variable) Size() int64 {
	size := int64(v.ElementSize())
	for _, n := range v.Dims {
		size *= n
	}
	return size
}

// Alignment returns the alignment in bytes, whether declared or natural.
func (v *Variable) Alignment() int { return max(v.Align, v.ElementSize(), 1) }

// Managed reports whether the variable is in managed memory.
func (v *Variable) Managed() bool {
	for _, a := range v.Attributes {
		if a.Name == "managed" {
			return true
		}
	}
	return false
}
