package async

import (
	"math"
	"reflect"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/plain"
)

// CopyOption is an option of [Upload] and [Copy].
type CopyOption struct{ pad padValue }

type padValue uint8

const (
	noPad padValue = iota
	padZero
	padNaN
)

// PadZero allows a source that is shorter than its target, and zeroes the rest.
func PadZero() CopyOption { return CopyOption{pad: padZero} }

// PadNaN allows a source that is shorter than its target, and sets the rest to a
// quiet NaN. The elements are floats, [alloc.Float16] or [alloc.BFloat16].
func PadNaN() CopyOption { return CopyOption{pad: padNaN} }

// planPadding checks that a source of length n suits dst, which is valid, and returns
// the fill for the rest of dst.
func planPadding[T any](c Copier, dst alloc.Buffer[T], n int, options []CopyOption) (fillPlan, error) {
	var pad padValue
	for _, o := range options {
		if o.pad != noPad {
			pad = o.pad
		}
	}
	var element []byte
	switch {
	case n > dst.Len(), n < dst.Len() && pad == noPad:
		return fillPlan{}, cudaerr.Invalid("the source has %d elements and the target %d; Slice a buffer to match, or pad a short source", n, dst.Len())
	case pad == noPad:
		return fillPlan{}, nil
	case pad == padZero:
		element = []byte{0}
	default:
		if element = nan(reflect.TypeFor[T]()); element == nil {
			return fillPlan{}, cudaerr.Invalid("the type %v has no NaN", reflect.TypeFor[T]())
		}
	}
	return newFillPlan(c, core.SpanOf(dst.Slice(n, dst.Len())), element)
}

// nan returns the bytes of a quiet NaN, or nil if t is not a float.
func nan(t reflect.Type) []byte {
	switch single := float32(math.NaN()); {
	case t == reflect.TypeFor[alloc.Float16]():
		return plain.Bytes([]alloc.Float16{alloc.ToFloat16(single)})
	case t == reflect.TypeFor[alloc.BFloat16]():
		return plain.Bytes([]alloc.BFloat16{alloc.ToBFloat16(single)})
	case t.Kind() == reflect.Float32:
		return plain.Bytes([]float32{single})
	case t.Kind() == reflect.Float64:
		return plain.Bytes([]float64{math.NaN()})
	}
	return nil
}
