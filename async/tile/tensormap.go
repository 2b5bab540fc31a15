package tile

import (
	"reflect"
	"slices"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/funcopt"
	"github.com/purecuda/purecuda/internal/tensormap"
	tk "github.com/purecuda/purecuda/internal/tilekernel"
)

// TensorMap tells the copy engine how a tensor is laid out, and
// the shape of the box that each bulk copy moves.
//
// Pass it to [driver.Stream.Launch] for a parameter declared as
// "const __grid_constant__ tile::TensorMap", or CUtensorMap. The launch then keeps the
// tensor's buffer in use. A launcher takes it for a kernel.TensorMap.
// A TensorMap is a plain value, with nothing to close.
type TensorMap struct{ packed }

type packed = core.Packed

// A TensorMapOption changes what [NewTensorMap] makes.
type TensorMapOption func(*mapOptions)

type mapOptions struct {
	swizzle, prefetch int
	steps             []int
}

// Swizzle shuffles each box in shared memory so that reading down its columns
// uses all the banks. span is the size of a row of the box, which must be
// 32, 64 or 128 bytes. The byte at offset i moves to
//
//	i ^ (i / 128 % (span / 16) * 16)
//
// if the box is aligned to 8 times span.
func Swizzle(span int) TensorMapOption { return func(o *mapOptions) { o.swizzle = span } }

// Prefetch widens reads from memory into L2 to 64, 128 or 256 bytes.
func Prefetch(bytes int) TensorMapOption { return func(o *mapOptions) { o.prefetch = bytes } }

// Every takes only every steps[i]-th element of the box along dimension i, so
// that a side of n gives n/steps[i] elements, rounded up. Steps are 1 to 8, and
// the last is 1.
func Every(steps ...int) TensorMapOption {
	steps = append([]int{}, steps...)
	return func(o *mapOptions) { o.steps = steps }
}

// The limits of a tensor map.
const (
	maxBoxSide        = 256
	maxStep           = 8
	maxSide     int64 = 1 << 32
	strideLimit int64 = 1 << 40
)

// fillNaN is the driver's CU_TENSOR_MAP_FLOAT_OOB_FILL_NAN_REQUEST_ZERO_FMA.
const fillNaN = 1

const opMap = "make tensor map"

// NewTensorMap maps t for bulk copies of boxes of the given shape. Like t's, the shape
// is outermost first. So are the coordinates that a kernel in Go gives, but those of a
// kernel in C++ are innermost first.
// A load pads what lies outside t with zero, or NaN after [Tensor.PadNaN].
//
// The GPU has compute capability 9.0 or later, and T is 1, 2, 4 or 8 bytes. The
// first element, the strides and a row of the box are multiples of 16 bytes. A
// side of the box is at most 256. The error says which rule is broken.
//
// The rows of t may have any length, and loads respect it. But stores and
// reductions write whole pieces of 16 bytes, and so run past the end of a row
// that is not a multiple of that. A kernel in Go panics instead.
func NewTensorMap[T any](t Tensor[T], box []int, options ...TensorMapOption) (TensorMap, error) {
	o := funcopt.Apply(options)
	if err := t.w.checkInside(); err != nil {
		return TensorMap{}, cudaerr.Wrap(opMap, err)
	}
	if !slices.Contains([]int{1, 2, 4, 8}, t.w.width) {
		return TensorMap{}, cudaerr.Wrap(opMap, cudaerr.Invalid("an element has 1, 2, 4 or 8 bytes, and %v has %d", reflect.TypeFor[T](), t.w.width))
	}
	p, err := newMap(&t.w, numberOf[T]().mapDataType, box, &o)
	return TensorMap{p}, cudaerr.Wrap(opMap, err)
}

func newMap(w *window, dataType uint32, box []int, o *mapOptions) (core.Packed, error) {
	t := calls.Tiling{DataType: dataType, Rank: w.rank}
	if err := describeTensor(&t, w); err != nil {
		return core.Packed{}, err
	}
	bytes, err := describeBox(&t, w, box, o)
	if err != nil {
		return core.Packed{}, err
	}

	dev := w.memory.Object().Device()
	info, err := bridge.PublicDevice(dev).Info()
	if err != nil {
		return core.Packed{}, err
	}
	if !info.Capability.AtLeast(9, 0) {
		return core.Packed{}, cudaerr.Unsupported("tensor maps need compute capability 9.0, and this GPU has %v", info.Capability)
	}
	room, err := info.Attribute(cu.DeviceAttributeMaxSharedMemoryPerBlockOptin)
	if err != nil {
		return core.Packed{}, err
	}
	if bytes > int64(room) {
		return core.Packed{}, cudaerr.Invalid("the box %v has %d bytes, and a block's shared memory holds %d", box, bytes, room)
	}
	p, err := encode(dev, w.memory, &t)
	return core.WithNote(p, uint64(tensormap.New(dataType, w.rank, int(bytes)/w.width, o.swizzle, w.dims[0].n*w.width))), err
}

func describeTensor(t *calls.Tiling, w *window) error {
	if w.empty() {
		return cudaerr.Invalid("the tensor of shape %v is empty", w.shape())
	}
	t.Base = w.boundingSpan().Addr()
	if off := t.Base % tk.Vector; off != 0 {
		return cudaerr.Invalid("the first element is %d bytes past a multiple of 16; start the slice or the box on one", off)
	}
	for i, d := range w.dims[:w.rank] {
		which := w.rank - 1 - i
		if int64(d.n) > maxSide {
			return cudaerr.Invalid("dimension %d has %d elements, and the most is 2^32; give the tensor more dimensions", which, d.n)
		}
		t.Dims[i] = uint64(d.n)
		switch {
		case i == 0:
		case d.stride%tk.Vector != 0:
			return cudaerr.Invalid("the stride of dimension %d is %d bytes, which is not a multiple of 16; allocate rows of %d elements and map a Box of them",
				which, d.stride, ceilDiv(w.dims[1].stride, tk.Vector)*tk.Vector/w.width)
		case int64(d.stride) >= strideLimit:
			return cudaerr.Invalid("the stride of dimension %d is %d bytes, and must be less than 2^40", which, d.stride)
		default:
			t.Strides[i-1] = uint64(d.stride)
		}
	}
	if w.nan {
		t.OOBFill = fillNaN
	}
	return nil
}

// describeBox returns the size of a box in shared memory.
func describeBox(t *calls.Tiling, w *window, box []int, o *mapOptions) (bytes int64, err error) {
	steps := o.steps
	if steps == nil {
		steps = slices.Repeat([]int{1}, w.rank)
	}
	switch {
	case len(box) != w.rank:
		return 0, cudaerr.Invalid("the box %v needs a side for each dimension of the shape %v", box, w.shape())
	case slices.Min(box) < 1 || slices.Max(box) > maxBoxSide:
		return 0, cudaerr.Invalid("the box %v has a side that is not between 1 and %d", box, maxBoxSide)
	case len(steps) != w.rank:
		return 0, cudaerr.Invalid("the steps %v need one for each dimension of the shape %v", steps, w.shape())
	case slices.Min(steps) < 1 || slices.Max(steps) > maxStep:
		return 0, cudaerr.Invalid("the steps %v have one that is not between 1 and %d", steps, maxStep)
	case steps[w.rank-1] != 1:
		return 0, cudaerr.Invalid("the last of the steps %v must be 1: the copy engine reads whole rows", steps)
	}
	bytes = int64(w.width)
	for i := range w.rank {
		side, step := box[w.rank-1-i], steps[w.rank-1-i]
		t.Box[i], t.ElementStrides[i] = uint32(side), uint32(step)
		bytes *= int64(ceilDiv(side, step))
	}

	// The driver numbers its choices in these orders.
	swizzle := slices.Index([]int{0, 32, 64, 128}, o.swizzle)
	prefetch := slices.Index([]int{0, 64, 128, 256}, o.prefetch)
	switch row := box[w.rank-1] * w.width; {
	case row%tk.Vector != 0:
		return 0, cudaerr.Invalid("a row of the box %v has %d bytes, which is not a multiple of 16", box, row)
	case swizzle < 0:
		return 0, cudaerr.Invalid("a swizzle spans 32, 64 or 128 bytes, not %d", o.swizzle)
	case swizzle > 0 && row != o.swizzle:
		// The driver takes a shorter row, but the engine then spreads the rows out to
		// the span, and so writes past a tile of the box's size.
		return 0, cudaerr.Invalid("a row of the box %v has %d bytes, and must have the swizzle's span of %d", box, row, o.swizzle)
	case prefetch < 0:
		return 0, cudaerr.Invalid("a prefetch is 64, 128 or 256 bytes, not %d", o.prefetch)
	}
	t.Swizzle, t.L2Promotion = uint32(swizzle), uint32(prefetch)
	return bytes, nil
}

func encode(dev *core.Device, memory core.Span, tiling *calls.Tiling) (p core.Packed, err error) {
	err = dev.Call(opMap, func(t calls.Table, c cu.Context) error {
		bytes, err := t.TensorMapEncodeTiled(c, tiling)
		if err == nil {
			p = core.Pack(memory, bytes)
		}
		return err
	})
	return p, err
}
