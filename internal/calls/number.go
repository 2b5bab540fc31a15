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

// Size returns the bytes of one element.
func (n Number) Size() int { return [...]int{8, 4, 2, 2, 1, 4, 8, 1, 4, 8}[n] }

// IsFloat reports whether n is a floating-point type.
func (n Number) IsFloat() bool { return n <= BFloat16 }

func (n Number) String() string {
	return [...]string{"float64", "float32", "Float16", "BFloat16", "int8", "int32", "int64", "uint8", "uint32", "uint64"}[n]
}
