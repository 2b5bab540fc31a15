package triton

import (
	"context"
	"math"
	"slices"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/plain"
)

// Element is a Go type that Triton has a datatype for.
type Element interface {
	bool | uint8 | uint16 | uint32 | uint64 | int8 | int16 | int32 | int64 |
		alloc.Float16 | alloc.BFloat16 | float32 | float64
}

func datatype[T Element]() string {
	var zero T
	return datatypes[zero]
}

var datatypes = map[any]string{
	false:    "BOOL",
	uint8(0): "UINT8", uint16(0): "UINT16", uint32(0): "UINT32", uint64(0): "UINT64",
	int8(0): "INT8", int16(0): "INT16", int32(0): "INT32", int64(0): "INT64",
	alloc.Float16(0): "FP16", alloc.BFloat16(0): "BF16", float32(0): "FP32", float64(0): "FP64",
}

// Tensor is an input or output of a model, in a region and in row-major order.
// It is a small value, and lasts until its region is closed.
type Tensor[T Element] struct {
	region *Region
	name   string
	shape  []int64
	offset int
	buffer alloc.Buffer[T]
}

// tensorAlign is what CUDA's own allocations are aligned to, and kernels assume.
const tensorAlign = 256

// NewTensor takes the region's next free bytes, from a multiple of 256, for the
// model's input or output of that name. The region may already be registered.
func NewTensor[T Element](r *Region, name string, shape ...int64) (Tensor[T], error) {
	t, err := newTensor[T](r, name, shape)
	return t, cudaerr.Wrap("create tensor", err)
}

func newTensor[T Element](r *Region, name string, shape []int64) (Tensor[T], error) {
	n, err := elements[T](shape)
	switch {
	case err != nil:
		return Tensor[T]{}, err
	case !r.valid():
		return Tensor[T]{}, errNoRegion
	case name == "":
		return Tensor[T]{}, cudaerr.Invalid("the tensor's name is empty")
	}
	memory, offset, err := r.allocate(n * plain.Width[T]())
	if err != nil {
		return Tensor[T]{}, err
	}
	buffer, err := alloc.View[T](memory)
	return Tensor[T]{r, name, append([]int64{}, shape...), offset, buffer}, err
}

// elements returns how many elements a shape has. Their bytes fit in an int.
func elements[T Element](shape []int64) (int, error) {
	if slices.ContainsFunc(shape, func(d int64) bool { return d < 0 }) {
		return 0, cudaerr.Invalid("the shape %v has a negative dimension", shape)
	}
	if slices.Contains(shape, 0) {
		return 0, nil
	}
	n, limit := int64(1), int64(math.MaxInt/plain.Width[T]())
	for _, d := range shape {
		if d > limit/n {
			return 0, cudaerr.Invalid("the shape %v overflows an int", shape)
		}
		n *= d
	}
	return int(n), nil
}

// allocate opens size free bytes as a buffer of their own. So each tensor's use is
// tracked by itself, and closing one frees nothing that the server has.
func (r *Region) allocate(size int) (memory alloc.Buffer[byte], offset int, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.checkOpen(); err != nil {
		return memory, 0, err
	}
	if size > 0 { // an empty tensor stays at 0, since the server refuses an offset at the end
		offset = (r.used + tensorAlign - 1) / tensorAlign * tensorAlign
	}
	if room := r.memory.Size() - offset; size > room {
		return memory, 0, cudaerr.Invalid("the tensor needs %d bytes, and the region has %d of %d left", size, max(room, 0), r.memory.Size())
	}
	h, err := r.memory.Slice(offset, offset+size).Export()
	if err != nil {
		return memory, 0, err
	}
	if memory, err = alloc.Open[byte](r.memory.Device(), h); err != nil {
		return memory, 0, err
	}
	r.used, r.tensors = max(r.used, offset+size), append(r.tensors, memory)
	return memory, offset, nil
}

// Buffer returns the elements, for kernels and copies. The region closes it.
func (t Tensor[T]) Buffer() alloc.Buffer[T] { return t.buffer }

// Reshape returns the start of t under a shape with no more elements, such as
// that of a smaller batch.
func (t Tensor[T]) Reshape(shape ...int64) (Tensor[T], error) {
	n, err := elements[T](shape)
	switch {
	case err != nil:
	case t.region == nil:
		err = errNoTensor
	case n > t.buffer.Len():
		err = cudaerr.Invalid("the shape %v has more elements than %v", shape, t.shape)
	default:
		t.shape, t.buffer = append([]int64{}, shape...), t.buffer.Slice(0, n)
		return t, nil
	}
	return Tensor[T]{}, cudaerr.Wrap("reshape tensor", err)
}

var errNoTensor = cudaerr.Invalid("the tensor did not come from NewTensor")

// Input is an entry of a request's inputs. Its JSON is that of the HTTP protocol.
// For a BYTES tensor, use a Tensor[byte] and change Datatype and Shape.
type Input struct {
	Name       string     `json:"name"`
	Shape      []int64    `json:"shape"`
	Datatype   string     `json:"datatype"`
	Parameters Parameters `json:"parameters"`
}

// Output is an entry of a request's outputs. Its JSON is that of the HTTP protocol.
type Output struct {
	Name       string     `json:"name"`
	Parameters Parameters `json:"parameters"`
}

// Parameters says where a tensor is. In gRPC the keys are the JSON names, the
// region is a string_param, and the others are int64_param.
type Parameters struct {
	Region   string `json:"shared_memory_region"`
	ByteSize int64  `json:"shared_memory_byte_size"`
	Offset   int64  `json:"shared_memory_offset,omitempty"`
}

// Input waits for the work queued so far on the tensor, since the server cannot,
// and describes it as an input. Call it for each request, and leave the tensor
// alone until the reply.
func (t Tensor[T]) Input(ctx context.Context) (Input, error) {
	p, err := t.waitForWork(ctx)
	if err != nil {
		return Input{}, cudaerr.Wrap("prepare input", err)
	}
	return Input{t.name, slices.Clone(t.shape), datatype[T](), p}, nil
}

// Output is [Tensor.Input] for a tensor that the server is to write. The reply
// gives the shape of what it wrote.
func (t Tensor[T]) Output(ctx context.Context) (Output, error) {
	p, err := t.waitForWork(ctx)
	if err != nil {
		return Output{}, cudaerr.Wrap("prepare output", err)
	}
	return Output{t.name, p}, nil
}

func (t Tensor[T]) waitForWork(ctx context.Context) (Parameters, error) {
	if t.region == nil {
		return Parameters{}, errNoTensor
	}
	if err := core.ContextErr(ctx); err != nil {
		return Parameters{}, err
	}
	if err := core.SpanOf(t.buffer).Wait(ctx); err != nil {
		return Parameters{}, err
	}
	return Parameters{t.region.name, int64(t.buffer.Size()), int64(t.offset)}, nil
}
