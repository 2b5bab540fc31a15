package async

import (
	"bytes"
	"context"
	"encoding/binary"
	"math/bits"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/plain"
)

// Fill sets every element of dst to value. Kernels on c's GPU must be able to
// reach dst.
//
// Fill can be captured in a graph.
func Fill[T any](ctx context.Context, c Copier, dst alloc.Buffer[T], value T) error {
	const op = "fill"
	span := core.SpanOf(dst)
	if err := span.Err(); err != nil {
		return cudaerr.Wrap(op, err)
	}
	f, err := newFillPlan(c, span, plain.Bytes([]T{value}))
	if err != nil {
		return cudaerr.Wrap(op, err)
	}
	j := job{op: op, uses: []*core.Object{span.Object()}}
	if span.Size() > 0 {
		j.run = func(ctx context.Context, s *core.Stream) error { return f.enqueue(ctx, op, s) }
	}
	return submit(ctx, c, j)
}

// fillPlan is a span and the pattern to repeat over it. The zero fillPlan does nothing.
type fillPlan struct {
	dst     core.Span
	pattern []byte // its length divides dst's size
}

func newFillPlan(c Copier, dst core.Span, element []byte) (fillPlan, error) {
	if s := streamOf(c); s.Valid() && dst.Size() > 0 { // submit reports an invalid stream
		if err := dst.CheckAccess(s.Device()); err != nil {
			return fillPlan{}, err
		}
	}
	for _, period := range [...]int{1, 2, 4} {
		if n := len(element); n%period == 0 && bytes.Equal(element[period:], element[:n-period]) {
			return fillPlan{dst, element[:period]}, nil
		}
	}
	return fillPlan{dst, element}, nil
}

// directFillSize is how much of a fill with a wide pattern is written by memsets. The
// rest is filled faster by copying what is already written, doubling it each time.
const directFillSize = 128 << 10

func (f fillPlan) enqueue(ctx context.Context, op string, s *core.Stream) error {
	size := f.dst.Size()
	if size == 0 {
		return nil
	}
	var n routeCounts
	plan := copyPlan{routeOf(s.Device(), f.dst, f.dst), contextsOf(s.Device(), f.dst, f.dst)}
	if !f.native() {
		// At most a memset for each byte of the pattern, and a copy for each doubling.
		n[routeDriver] = len(f.pattern) + bits.Len(uint(size))
		if plan.via == routeKernel {
			n[routeKernel]++
		}
	}
	return enqueueRouted(ctx, op, s, n, []*core.Object{f.dst.Object()}, func(r *router) {
		var filled int
		filled, r.err = f.writePattern(r)
		for filled < size && r.flush() == nil {
			more := min(filled, size-filled)
			r.add(plan, f.dst.Addr()+cu.DevicePtr(filled), f.dst.Addr(), more)
			filled += more
		}
	})
}

// native reports whether the driver has a fill for the pattern.
func (f fillPlan) native() bool {
	width := len(f.pattern)
	return (width == 1 || width == 2 || width == 4) && f.dst.Addr()%cu.DevicePtr(width) == 0
}

// writePattern writes the pattern at least once, and returns how many bytes that covers.
func (f fillPlan) writePattern(r *router) (filled int, err error) {
	addr, width := f.dst.Addr(), len(f.pattern)
	count := f.dst.Size() / width
	switch {
	case f.native():
		var word [4]byte
		copy(word[:], f.pattern)
		err = r.table.MemsetAsync(r.context, addr, binary.LittleEndian.Uint32(word[:]), width, count, r.stream)
	case addr%4 == 0 && width%4 == 0:
		count = min(count, directFillSize/width+1)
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
