package tensormap

import "reflect"

// DataTypeOf returns the data type of a map of Ts, which have 1, 2, 4 or 8 bytes.
// F16 and BF16 are the two 16-bit floats, which Go sees as integers. What is not
// a number counts as unsigned.
func DataTypeOf[T, F16, BF16 any]() uint32 {
	t := reflect.TypeFor[T]()
	signed := t.Kind() >= reflect.Int && t.Kind() <= reflect.Int64
	switch {
	case t == reflect.TypeFor[F16]():
		return Float16
	case t == reflect.TypeFor[BF16]():
		return BFloat16
	case t.Kind() == reflect.Float32:
		return Float32
	case t.Kind() == reflect.Float64:
		return Float64
	case t.Size() == 1:
		return Uint8
	case t.Size() == 2:
		return Uint16
	case t.Size() == 4 && signed:
		return Int32
	case t.Size() == 4:
		return Uint32
	case signed:
		return Int64
	}
	return Uint64
}
