package calls

// Number is a type of element that another library computes with.
type Number uint8

// The types of element.
const (
	Float64 Number = iota
	Float32
	Float16
	BFloat16
	Int8
	Int32
	Int64
	Uint8
	Uint32
	Uint64
)

// NumberOf returns the Number of T, which is one of the types above. F16 and BF16 are the two
// 16-bit floats, which are declared in a package that imports this one.
func NumberOf[T, F16, BF16 any]() Number {
	switch any((*T)(nil)).(type) {
	case *float32:
		return Float32
	case *F16:
		return Float16
	case *BF16:
		return BFloat16
	case *int8:
		return Int8
	case *int32:
		return Int32
	case *int64:
		return Int64
	case *uint8:
		return Uint8
	case *uint32:
		return Uint32
	case *uint64:
		return Uint64
	}
	return Float64
}

// Size returns the bytes of one element.
func (n Number) Size() int { return [...]int{8, 4, 2, 2, 1, 4, 8, 1, 4, 8}[n] }

// IsFloat reports whether n is a floating-point type.
func (n Number) IsFloat() bool { return n <= BFloat16 }

func (n Number) String() string {
	return [...]string{"float64", "float32", "Float16", "BFloat16", "int8", "int32", "int64", "uint8", "uint32", "uint64"}[n]
}
