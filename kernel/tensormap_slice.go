package kernel

import (
	"math"
	"slices"
	"sync"
	"unsafe"

	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/tensormap"
)

// sliceTensor is what a TensorMap copies to and from on the CPU.
type sliceTensor[T Number] struct {
	data       []T
	shape, box []int
	mapOptions
}

type mapOptions struct {
	swizzle int
	nan     bool
}

// A TensorMapOption changes what [NewTensorMap] makes.
type TensorMapOption struct{ apply func(*mapOptions) }

// Swizzle lays a box out in shared memory as tile.Swizzle does, with the 16-byte pieces of
// each row of span bytes shuffled. span is 32, 64 or 128.
func Swizzle(span int) TensorMapOption {
	return TensorMapOption{func(o *mapOptions) { o.swizzle = span }}
}

// PadNaN makes a load give NaN, and not zero, for what lies outside the tensor.
func PadNaN() TensorMapOption { return TensorMapOption{func(o *mapOptions) { o.nan = true }} }

// NewTensorMap returns a tensor map of Go memory, to pass to a kernel that runs on the CPU.
// It is the counterpart of tile.NewTensorMap(tile.Of(buffer, shape...), box).
func NewTensorMap[T Number](data []T, shape, box []int, options ...TensorMapOption) (TensorMap[T], error) {
	s := &sliceTensor[T]{data: data, shape: slices.Clone(shape), box: slices.Clone(box)}
	for _, o := range options {
		if o.apply != nil {
			o.apply(&s.mapOptions)
		}
	}
	dataType := tensormap.DataTypeOf[T, Float16, BFloat16]()
	if err := s.check(isFloat[T]() || dataType == tensormap.Float16 || dataType == tensormap.BFloat16); err != nil {
		return TensorMap[T]{}, cudaerr.Wrap("make tensor map", err)
	}
	rowSize := shape[len(shape)-1] * int(unsafe.Sizeof(data[0]))
	return TensorMap[T]{shape: tensormap.New(dataType, len(shape), int(product(box)), s.swizzle, rowSize), slice: s}, nil
}

// product is a float, so that it cannot overflow.
func product(sides []int) float64 {
	p := 1.0
	for _, n := range sides {
		p *= float64(n)
	}
	return p
}

func (s *sliceTensor[T]) check(float bool) error {
	const maxBoxSide = 256
	rank := len(s.shape)
	if rank < 1 || rank > maxRank || len(s.box) != rank {
		return cudaerr.Invalid("the shape %v and the box %v need the same number of dimensions, from 1 to %d", s.shape, s.box, maxRank)
	}
	size := int(unsafe.Sizeof(s.data[0]))
	switch row := s.box[rank-1] * size; {
	case slices.Min(s.shape) < 1 || product(s.shape) != float64(len(s.data)):
		return cudaerr.Invalid("the shape %v is empty, or does not have the slice's %d elements", s.shape, len(s.data))
	case slices.Min(s.box) < 1 || slices.Max(s.box) > maxBoxSide:
		return cudaerr.Invalid("the box %v has a side that is not between 1 and %d", s.box, maxBoxSide)
	case product(s.box)*float64(size) > maxSharedBytes:
		return cudaerr.Invalid("the box %v does not fit in a block's shared memory", s.box)
	case row%16 != 0 || rank > 1 && s.shape[rank-1]*size%16 != 0:
		return cudaerr.Invalid("the rows of the shape %v and of the box %v must be multiples of 16 bytes", s.shape, s.box)
	case s.swizzle != 0 && (s.swizzle != row || !slices.Contains([]int{32, 64, 128}, row)):
		return cudaerr.Invalid("a swizzle spans 32, 64 or 128 bytes, which a row of the box %v must have, not %d", s.box, s.swizzle)
	case s.nan && !float:
		return cudaerr.Invalid("the type %T has no NaN to pad with", s.data[0])
	}
	return nil
}

// each calls visit for the elements of a box and of the tensor that belong
// together. The tensor's is nil where the box sticks out.
func (s *sliceTensor[T]) each(box []T, at []int, visit func(inBox, inTensor *T)) {
	size := int(unsafe.Sizeof(box[0]))
	for i := range int(product(s.box)) {
		index, stride, inside := 0, 1, true
		for d, rest := len(at)-1, i; d >= 0; d-- {
			x := at[d] + rest%s.box[d]
			inside = inside && x >= 0 && x < s.shape[d]
			index, stride, rest = index+x*stride, stride*s.shape[d], rest/s.box[d]
		}
		offset := i * size
		if s.swizzle != 0 {
			offset ^= offset / 128 % (s.swizzle / 16) * 16
		}
		if inside {
			visit(&box[offset/size], &s.data[index])
		} else {
			visit(&box[offset/size], nil)
		}
	}
}

func (s *sliceTensor[T]) load(box []T, at []int) {
	var padding T
	if s.nan {
		padding = fromBits[T](math.MaxUint64) // a NaN in every format
	}
	s.each(box, at, func(inBox, inTensor *T) {
		*inBox = padding
		if inTensor != nil {
			*inBox = *inTensor
		}
	})
}

func (s *sliceTensor[T]) store(box []T, at []int) {
	s.each(box, at, func(inBox, inTensor *T) {
		if inTensor != nil {
			*inTensor = *inBox
		}
	})
}

// reducing makes reductions atomic, also through two maps of one slice.
var reducing sync.Mutex

func (s *sliceTensor[T]) reduce(op ReduceOp, box []T, at []int) {
	reducing.Lock()
	defer reducing.Unlock()
	s.each(box, at, func(inBox, inTensor *T) {
		if inTensor != nil {
			*inTensor = reduceElement(op, *inTensor, *inBox)
		}
	})
}

func reduceElement[T Number](op ReduceOp, a, b T) T {
	switch any(a).(type) {
	case Float16:
		return T(ToFloat16(reduceHalves(op, Float16(a).Float32(), Float16(b).Float32())))
	case BFloat16:
		return T(ToBFloat16(reduceHalves(op, BFloat16(a).Float32(), BFloat16(b).Float32())))
	}
	switch op {
	case ReduceAdd:
		return a + b
	case ReduceMin:
		return min(a, b)
	case ReduceMax:
		return max(a, b)
	case ReduceInc:
		if a >= b {
			return 0
		}
		return a + 1
	case ReduceDec:
		if a == 0 || a > b {
			return b
		}
		return a - 1
	case ReduceAnd:
		return T(uint64(a) & uint64(b))
	case ReduceOr:
		return T(uint64(a) | uint64(b))
	}
	return T(uint64(a) ^ uint64(b))
}

func reduceHalves(op ReduceOp, a, b float32) float32 {
	switch {
	case op != ReduceAdd && IsNaN(a):
		return b
	case op != ReduceAdd && IsNaN(b):
		return a
	}
	return reduceElement(op, a, b)
}
