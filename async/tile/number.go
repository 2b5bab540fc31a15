package tile

import (
	"reflect"

	"github.com/purecuda/purecuda/alloc"
	tk "github.com/purecuda/purecuda/internal/tilekernel"
)

// Number is the element types that [Reduce] takes. [alloc.Float16] and
// [alloc.BFloat16] are among them, and count as floating point.
type Number interface {
	~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~float32 | ~float64
}

// The driver's CUtensorMapDataType.
const (
	mapUint8    = 0
	mapUint16   = 1
	mapUint32   = 2
	mapInt32    = 3
	mapUint64   = 4
	mapInt64    = 5
	mapFloat16  = 6
	mapFloat32  = 7
	mapFloat64  = 8
	mapBFloat16 = 9
)

// number is an element type as kernels and tensor maps know it.
type number struct {
	kernel      tk.Type
	mapDataType uint32
	float       bool
}

// numberOf describes T. What is not a number counts as unsigned.
func numberOf[T any]() number {
	t := reflect.TypeFor[T]()
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[alloc.Float16]():
		return number{tk.F16, mapFloat16, true}
	case t == reflect.TypeFor[alloc.BFloat16]():
		return number{tk.BF16, mapBFloat16, true}
	case kind == reflect.Float32:
		return number{tk.F32, mapFloat32, true}
	case kind == reflect.Float64:
		return number{tk.F64, mapFloat64, true}
	default:
		return integer(int(t.Size()), kind >= reflect.Int && kind <= reflect.Int64)
	}
}

func integer(width int, signed bool) number {
	var unsigned, withSign number
	switch width {
	case 1:
		unsigned, withSign = number{kernel: tk.U8, mapDataType: mapUint8}, number{kernel: tk.I8, mapDataType: mapUint8}
	case 2:
		unsigned, withSign = number{kernel: tk.U16, mapDataType: mapUint16}, number{kernel: tk.I16, mapDataType: mapUint16}
	case 4:
		unsigned, withSign = number{kernel: tk.U32, mapDataType: mapUint32}, number{kernel: tk.I32, mapDataType: mapInt32}
	default:
		unsigned, withSign = number{kernel: tk.U64, mapDataType: mapUint64}, number{kernel: tk.I64, mapDataType: mapInt64}
	}
	if signed {
		return withSign
	}
	return unsigned
}
