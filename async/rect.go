package async

import (
	"cmp"
	"context"
	"math"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/plain"
	"github.com/purecuda/purecuda/internal/staging"
)

// Rect is the shape of a two-dimensional copy, counted in elements. On each side
// it starts at the first element, so slice a side to start elsewhere. What lies
// between and after the rows is left alone.
type Rect struct {
	Rows, Cols int

	// A stride is the distance from the start of one row to the start of the next.
	// Zero means Cols.
	DstStride, SrcStride int
}

// Copy2D copies a rectangle between buffers. They may be parts of one, so long as
// no element is both read and written.
//
// Copy2D can be captured in a graph.
func Copy2D[T any](ctx context.Context, c Copier, dst, src alloc.Buffer[T], rect Rect) error {
	const op = "copy rectangle"
	to, from := core.SpanOf(dst), core.SpanOf(src)
	if err := cmp.Or(to.Err(), from.Err()); err != nil {
		return cudaerr.Wrap(op, err)
	}
	g, err := rect.inBytes(plain.Width[T](), dst.Len(), src.Len())
	if err == nil && g.overlaps(to.Addr(), from.Addr()) {
		err = errOverlap
	}
	if err != nil {
		return cudaerr.Wrap(op, err)
	}
	uses := []*core.Object{to.Object(), from.Object()}
	j := job{op: op, uses: uses}
	if g.rows > 0 {
		j.run = func(ctx context.Context, s *core.Stream) error {
			plan, err := planCopy(op, s, to, from)
			if err != nil {
				return err
			}
			var n routeCounts
			if plan.via == routeKernel {
				n[routeKernel] = g.rows
			}
			return enqueueRouted(ctx, op, s, n, uses, func(r *router) { g.add(r, plan.contexts, to.Addr(), from.Addr()) })
		}
	}
	return submit(ctx, c, j)
}

// Upload2D is [Copy2D] from a Go slice.
func Upload2D[T any](ctx context.Context, c Copier, dst alloc.Buffer[T], src []T, rect Rect) error {
	return transfer2D(ctx, "upload rectangle", c, toGPU, dst, src, rect)
}

// Download2D is [Copy2D] to a Go slice.
func Download2D[T any](ctx context.Context, c Copier, dst []T, src alloc.Buffer[T], rect Rect) error {
	return transfer2D(ctx, "download rectangle", c, toHost, src, dst, rect)
}

func transfer2D[T any](ctx context.Context, op string, c Copier, dir direction, buffer alloc.Buffer[T], slice []T, rect Rect) error {
	span := core.SpanOf(buffer)
	if err := span.Err(); err != nil {
		return cudaerr.Wrap(op, err)
	}
	dstLen, srcLen := buffer.Len(), len(slice)
	if dir == toHost {
		dstLen, srcLen = srcLen, dstLen
	}
	g, err := rect.inBytes(plain.Width[T](), dstLen, srcLen)
	if err != nil {
		return cudaerr.Wrap(op, err)
	}
	uses := []*core.Object{span.Object()}
	j := job{op: op, uses: uses, needsHost: true}
	if g.rows > 0 {
		j.run = func(ctx context.Context, s *core.Stream) error {
			return stageRetained(ctx, dir, uses, g.transfer(op, s, dir, span, plain.Bytes(slice)))
		}
	}
	return submit(ctx, c, j)
}

// byteRect is a Rect in bytes that fits both sides. If it is empty, it has no rows.
type byteRect struct{ rows, width, dstPitch, srcPitch int }

func (r Rect) inBytes(size, dstLen, srcLen int) (byteRect, error) {
	if min(r.Rows, r.Cols, r.DstStride, r.SrcStride) < 0 {
		return byteRect{}, cudaerr.Invalid("%+v has a negative field", r)
	}
	dstStride, dstErr := r.stride("target", r.DstStride, dstLen)
	srcStride, srcErr := r.stride("source", r.SrcStride, srcLen)
	if err := cmp.Or(dstErr, srcErr); err != nil || r.Rows == 0 || r.Cols == 0 {
		return byteRect{}, err
	}
	if dstStride == r.Cols && srcStride == r.Cols {
		all := r.Rows * r.Cols * size
		return byteRect{1, all, all, all}, nil
	}
	return byteRect{r.Rows, r.Cols * size, dstStride * size, srcStride * size}, nil
}

// stride checks one side of r, and returns a stride that is no more than its length.
func (r Rect) stride(side string, stride, length int) (int, error) {
	switch stride = cmp.Or(stride, r.Cols); {
	case stride < r.Cols:
		return 0, cudaerr.Invalid("the %s's stride %d is less than the %d columns", side, stride, r.Cols)
	case r.Rows == 0 || r.Cols == 0:
		return 0, nil
	case r.Cols > length || r.Rows-1 > (length-r.Cols)/stride:
		return 0, cudaerr.Invalid("%d rows of %d elements, %d apart, do not fit in the %s's %d", r.Rows, r.Cols, stride, side, length)
	case r.Rows == 1:
		return r.Cols, nil
	}
	return stride, nil
}

// overlaps reports whether a row of the target shares a byte with one of the source.
func (g byteRect) overlaps(dst, src cu.DevicePtr) bool {
	row := func(base cu.DevicePtr, pitch, i int) interval {
		start := uint64(base) + uint64(i*pitch)
		return interval{start, start + uint64(g.width)}
	}
	if g.rows == 0 || row(dst, g.dstPitch, g.rows-1).end <= uint64(src) || row(src, g.srcPitch, g.rows-1).end <= uint64(dst) {
		return false
	}
	for i, j := 0, 0; i < g.rows && j < g.rows; {
		switch to, from := row(dst, g.dstPitch, i), row(src, g.srcPitch, j); {
		case to.overlaps(from):
			return true
		case to.start < from.start:
			i++
		default:
			j++
		}
	}
	return false
}

// add queues the copy, row by row if r has a kernel or the driver refuses the pitch.
func (g byteRect) add(r *router, c copyContexts, dst, src cu.DevicePtr) {
	if r.err != nil {
		return
	}
	if g.rows > 1 && r.list == nil && max(g.dstPitch, g.srcPitch) < math.MaxInt32 {
		// Within one GPU, the driver may refuse a pitch that did not come from
		// cuMemAllocPitch.
		var err error
		if c.isPeer() {
			to := calls.PeerRows{Context: c.dst, Addr: dst, Pitch: g.dstPitch}
			from := calls.PeerRows{Context: c.src, Addr: src, Pitch: g.srcPitch}
			err = r.table.Memcpy3DPeerAsync(r.context, to, from, g.width, g.rows, r.stream)
		} else {
			err = r.table.Memcpy2DAsync(cmp.Or(c.dst, r.context), dst, g.dstPitch, src, g.srcPitch, g.width, g.rows, r.stream)
		}
		if err != cu.ErrorInvalidValue { //nolint:errorlint // the table does not wrap errors
			r.err = err
			return
		}
	}
	for i := range g.rows {
		r.add(copyPlan{routeEither, c}, dst+cu.DevicePtr(i*g.dstPitch), src+cu.DevicePtr(i*g.srcPitch), g.width)
	}
}

// transfer stages the rows end to end, so that no gap crosses the bus.
func (g byteRect) transfer(op string, s *core.Stream, dir direction, span core.Span, user []byte) staging.Transfer {
	addr, contexts := span.Addr(), hostCopyContexts(s.Device(), span)
	gpuPitch, userPitch := g.dstPitch, g.srcPitch
	if dir == toHost {
		gpuPitch, userPitch = userPitch, gpuPitch
	}
	return staging.Transfer{
		Op: op, Stream: s, Size: g.rows * g.width, Operations: 3, Rows: true,
		Host: func(mem []byte, offset int, stores staging.Stores) error {
			for row, col := offset/g.width, offset%g.width; len(mem) > 0; row, col = row+1, 0 {
				n := min(g.width-col, len(mem))
				dir.move(stores, mem[:n], user[row*userPitch+col:][:n], offset)
				mem = mem[n:]
			}
			return nil
		},
		Device: func(t calls.Table, c cu.Context, h cu.Stream, chunk staging.Chunk) error {
			r := newRouter(nil, t, c, h)
			// A chunk is the end of a row, whole rows and the start of a row.
			for done := 0; done < len(chunk.Mem); {
				row, col, left := (chunk.Offset+done)/g.width, (chunk.Offset+done)%g.width, len(chunk.Mem)-done
				part := byteRect{1, min(g.width-col, left), gpuPitch, g.width}
				if part.width == g.width {
					part.rows = left / g.width
				}
				dst, src := addr+cu.DevicePtr(row*gpuPitch+col), chunk.Addr+cu.DevicePtr(done)
				if dir == toHost {
					dst, src, part.dstPitch, part.srcPitch = src, dst, part.srcPitch, part.dstPitch
				}
				part.add(&r, contexts, dst, src)
				done += part.rows * part.width
			}
			return r.flush()
		},
	}
}
