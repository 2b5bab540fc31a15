package gputest

import "github.com/purecuda/purecuda/alloc"

// Number is the element types that products and collectives compute with.
type Number interface {
	int8 | uint8 | int32 | uint32 | int64 | uint64 | alloc.Float16 | alloc.BFloat16 | float32 | float64
}

// FromFloat converts x to a T. Go's own conversion would take a 16-bit float for an integer.
func FromFloat[T Number](x float64) (element T) {
	switch p := any(&element).(type) {
	case *alloc.Float16:
		*p = alloc.ToFloat16(float32(x))
	case *alloc.BFloat16:
		*p = alloc.ToBFloat16(float32(x))
	default:
		element = T(x)
	}
	return element
}

// ToFloat returns the value of an element.
func ToFloat[T Number](element T) float64 {
	if half, ok := any(element).(interface{ Float32() float32 }); ok {
		return float64(half.Float32())
	}
	return float64(element)
}

// IsFloat reports whether T is a floating-point type.
func IsFloat[T Number]() bool { return ToFloat(FromFloat[T](0.5)) != 0 }
