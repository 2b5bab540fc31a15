package tile

import (
	"reflect"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/internal/tensormap"
	tk "github.com/purecuda/purecuda/internal/tilekernel"
)

// Number is the element types that [Reduce] takes. [alloc.Float16] and
// [alloc.BFloat16] are among them, and count as floating point.
type Number interface {
	~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~float32 | ~float64
}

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
		return number{tk.F16, tensormap.Float16, true}
	case t == reflect.TypeFor[alloc.BFloat16]():
		return number{tk.BF16, tensormap.BFloat16, true}
	case kind == reflect.Float32:
		return number{tk.F32, tensormap.Float32, true}
	case kind == reflect.Float64:
		return number{tk.F64, tensormap.Float64, true}
	default:
		return integer(int(t.Size()), kind >= reflect.Int && kind <= reflect.Int64)
	}
}

func integer(width int, signed bool) number {
	var unsigned, withSign number
	switch width {
	case 1:
		unsigned, withSign = number{kernel: tk.U8, mapDataType: tensormap.Uint8}, number{kernel: tk.I8, mapDataType: tensormap.Uint8}
	case 2:
		unsigned, withSign = number{kernel: tk.U16, mapDataType: tensormap.Uint16}, number{kernel: tk.I16, mapDataType: tensormap.Uint16}
	case 4:
		unsigned, withSign = number{kernel: tk.U32, mapDataType: tensormap.Uint32}, number{kernel: tk.I32, mapDataType: tensormap.Int32}
	default:
		unsigned, withSign = number{kernel: tk.U64, mapDataType: tensormap.Uint64}, number{kernel: tk.I64, mapDataType: tensormap.Int64}
	}
	if signed {
		return withSign
	}
	return unsigned
}
