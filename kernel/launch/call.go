package launch

import (
	"fmt"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/tensormap"
)

// A kernel's fast entry point takes sizes up to fastLimit, and slices that start on
// a multiple of fastAlignment.
const (
	fastLimit     = 1 << 30
	fastAlignment = 16
)

// Call is one launch. The functions of this package that take one check an argument
// on its way to [Call.Launch], which reports the first error.
type Call struct {
	module *Module
	index  int
	stream *driver.Stream
	config driver.LaunchConfig

	general bool // the launch does not suit the fast entry point
	err     error
}

// Call begins a launch of the kernel with the given index.
func (m *Module) Call(index int, s *driver.Stream, config driver.LaunchConfig) (c Call) {
	c.module, c.index, c.stream, c.config = m, index, s, config
	if stream, k := bridge.CoreStream(s), &m.format.Kernels[index]; !stream.Usable() {
		c.err = stream.Check(m.ops[index])
	} else if k.Block != [3]int{} {
		c.err = k.chooseBlock(&c.config.Block)
	}
	g, b := &c.config.Grid, &c.config.Block
	c.general = max(int64(g.X)*int64(b.X), int64(g.Y)*int64(b.Y), int64(g.Z)*int64(b.Z)) > fastLimit
	return c
}

// Launch queues the kernel with the arguments as its PTX takes them.
func (c *Call) Launch(args ...any) error {
	op := c.module.ops[c.index]
	if c.err != nil {
		return cudaerr.Wrap(op, c.err)
	}
	d := bridge.CoreStream(c.stream).Device()
	e := c.module.loadedEntries(d, c.index)
	if e == nil {
		var err error
		if e, err = c.module.entries(d, c.index); err != nil {
			return cudaerr.Wrap(op, err)
		}
	}
	entry := e.fast
	if c.general {
		entry = e.general
	}
	return cudaerr.Wrap(op, c.stream.Launch(entry, c.config, args...))
}

func (c *Call) refuse(name string, err error) {
	if c.err == nil {
		c.err = fmt.Errorf("argument %s: %w", name, err)
	}
}

// Slice passes the address of a buffer that the kernel sees as a slice.
func Slice[T any](c *Call, name string, b alloc.Buffer[T]) alloc.Buffer[T] {
	if err := core.SpanOf(b).Err(); err != nil {
		c.refuse(name, err)
	}
	c.general = c.general || b.Addr()%fastAlignment != 0
	return b
}

// Pointer passes a buffer whose first element the kernel gets a pointer to.
func Pointer[T any](c *Call, name string, b alloc.Buffer[T]) alloc.Buffer[T] {
	if err := core.SpanOf(b).Err(); err != nil {
		c.refuse(name, err)
	} else if b.Len() == 0 {
		c.refuse(name, cudaerr.Invalid("the buffer is empty, and the kernel takes a pointer to its first element"))
	}
	return b
}

// Int passes an int, or the length of a slice.
func Int[T ~int](c *Call, n T) int64 {
	c.general = c.general || n < 0 || n > fastLimit
	return int64(n)
}

// Shape passes what a kernel's TensorMap[T] must know about a tile.TensorMap.
func Shape[T any, M driver.Memory](c *Call, name string, tensorMap M) uint64 {
	shape := tensormap.Shape(core.NoteOf(tensorMap))
	if err := core.SpanOf(tensorMap).Err(); err != nil {
		c.refuse(name, cudaerr.Invalid("the tensor map is the zero value; make one with tile.NewTensorMap"))
	} else if shape.DataType() != tensormap.DataTypeOf[T, alloc.Float16, alloc.BFloat16]() {
		c.refuse(name, cudaerr.Invalid("the tensor's elements are not of the kernel's type %T", *new(T)))
	}
	return uint64(shape)
}

// PanicRecord is where a kernel written in Go describes a panic.
type PanicRecord struct{ ref }

type ref = core.Ref

// PanicRecord returns the last argument but one of a kernel written in Go.
func (c *Call) PanicRecord() (r PanicRecord) {
	if c.err == nil {
		r.ref, c.err = bridge.CoreStream(c.stream).PanicRecord(decodePanic)
	}
	return r
}

// PanicTag returns the last argument, by which a panic record names its kernel.
func (c *Call) PanicTag() uint64 { return c.module.firstTag + uint64(c.index) }
