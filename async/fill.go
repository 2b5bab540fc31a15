package async

import (
	"bytes"
	"context"
	"encoding/binary"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/core"
)

// Fill sets every element of dst to value. Kernels on c's GPU must be able to
// reach dst.
//
// Fill can be captured in a graph.
func Fill[T any](ctx context.Context, c Copier, dst alloc.Buffer[T], value T) error {
	const op = "fill"
	span := core.SpanOf(dst)
	if err := span.Err(); err != nil {
		return core.Wrap(op, err)
	}
	f, err := newFilling(c, span, core.Bytes([]T{value}))
	if err != nil {
		return core.Wrap(op, err)
	}
	j := job{op: op, uses: []*core.Object{span.Object()}}
	if span.Size() > 0 {
		j.run = func(_ context.Context, s *core.Stream) error { return f.enqueue(op, s) }
	}
	return submit(ctx, c, j)
}

// filling is a span to be covered with a pattern. The zero filling does nothing.
type filling struct {
	dst     core.Span
	pattern []byte // a whole number of these make dst
}

func newFilling(c Copier, dst core.Span, element []byte) (filling, error) {
	if s := streamOf(c); s.Valid() && dst.Size() > 0 { // else submit has the better error
		if err := dst.CheckReach(s.Device()); err != nil {
			return filling{}, err
		}
	}
	for _, period := range [...]int{1, 2, 4} {
		if n := len(element); n%period == 0 && bytes.Equal(element[period:], element[:n-period]) {
			return filling{dst, element[:period]}, nil
		}
	}
	return filling{dst, element}, nil
}

// seedSize is how much of a wide fill is written word by word. Beyond it,
// doubling what is there is quicker.
const seedSize = 128 << 10

func (f filling) enqueue(op string, s *core.Stream) error {
	size := f.dst.Size()
	if size == 0 {
		return nil
	}
	var n census
	how := routeOf(s.Device(), f.dst, f.dst)
	if !f.native() && how == byKernel {
		n[how]++
	}
	return enqueueRouted(op, s, n, []*core.Object{f.dst.Object()}, func(r *router) {
		var filled int
		filled, r.err = f.seed(r)
		for filled < size && r.flush() == nil {
			more := min(filled, size-filled)
			r.add(how, f.dst.Addr()+cu.DevicePtr(filled), f.dst.Addr(), more)
			filled += more
		}
	})
}

// native reports whether the driver has a fill for the pattern.
func (f filling) native() bool {
	width := len(f.pattern)
	return (width == 1 || width == 2 || width == 4) && f.dst.Addr()%cu.DevicePtr(width) == 0
}

// seed writes the pattern at least once, and returns how many bytes that covers.
func (f filling) seed(r *router) (filled int, err error) {
	addr, width := f.dst.Addr(), len(f.pattern)
	count := f.dst.Size() / width
	switch {
	case f.native():
		var word [4]byte
		copy(word[:], f.pattern)
		err = r.table.MemsetAsync(r.context, addr, binary.LittleEndian.Uint32(word[:]), width, count, r.stream)
	case addr%4 == 0 && width%4 == 0:
		count = min(count, seedSize/width+1)
		for i := 0; i < width && err == nil; i += 4 {
			word := binary.LittleEndian.Uint32(f.pattern[i:])
			err = r.table.MemsetD2D32Async(r.context, addr+cu.DevicePtr(i), width, word, 1, count, r.stream)
		}
	default:
		count = 1
		for i := 0; i < width && err == nil; i++ {
			err = r.table.MemsetAsync(r.context, addr+cu.DevicePtr(i), uint32(f.pattern[i]), 1, 1, r.stream)
		}
	}
	return count * width, err
}
