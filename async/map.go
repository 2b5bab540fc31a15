package async

import (
	"cmp"
	"context"
	"errors"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/funcopt"
	"github.com/purecuda/purecuda/internal/isolate"
	"github.com/purecuda/purecuda/internal/plain"
)

// Chunk is the part of the data that [Map] has on the GPU for one call of its
// function. The buffers are Map's, and are only for the work that the call queues.
type Chunk[In, Out any] struct {
	In     alloc.Buffer[In]  // a part of src, which the work may overwrite
	Out    alloc.Buffer[Out] // for the matching part of dst, and not cleared
	Offset int               // of In in src, or of Out in dst if src is empty
}

// MapOption is an option of [Map].
type MapOption func(*mapOptions)

type mapOptions struct{ stages, chunkLen *int }

// Stages sets how many chunks are on the GPU at once. The default, 3, overlaps an
// upload, a computation and a download; 1 takes the least memory.
func Stages(n int) MapOption { return func(o *mapOptions) { o.stages = &n } }

// ChunkLen sets the length of every chunk but the last, in elements of src, or of
// dst if src is empty. By default the larger side of a chunk is a sixteenth of the
// data, within 8 and 128 MiB, and at most a 64th of the GPU's memory.
func ChunkLen(n int) MapOption { return func(o *mapOptions) { o.chunkLen = &n } }

const (
	mapOp         = "map"
	defaultStages = 3
)

// defaultChunk returns the size of a chunk. Small chunks are wasteful because each has a
// fixed cost of up to half a millisecond, and large ones because the first upload and
// the last download overlap with nothing.
func defaultChunk(size int, memory int64) int {
	return int(min(int64(max(size/16, 8<<20)), 128<<20, memory/64))
}

// Map computes dst from src on the GPU, a chunk at a time, so both can be larger
// than its memory. While one chunk is computed, the next is uploaded and the one
// before is downloaded. Slices of pinned memory are copied without staging.
//
// Map calls compute for each chunk in order, on the calling goroutine, to queue
// work on s. compute should not wait for that work.
//
// One length is a multiple of the other, and the two sides of every chunk are in
// that proportion. dst is empty for a reduction, and src for data that is generated.
// dst may be the same memory as src, but may not overlap it otherwise.
//
// Map returns when dst is complete, or with the first error. That is compute's error,
// unchanged, or a copy's, or a kernel's panic, or ctx's with its cause. In every case Map
// has finished with both slices.
func Map[In, Out any](ctx context.Context, s *driver.Stream, dst []Out, src []In, compute func(Chunk[In, Out]) error, options ...MapOption) (err error) {
	if err := check(ctx, s, job{op: mapOp, needsHost: true}); err != nil {
		return err
	}
	m := mapRun[In, Out]{stream: s, in: mapSide[In]{dir: toGPU, data: src}, out: mapSide[Out]{dir: toHost, data: dst}}
	if err := m.plan(funcopt.Apply(options)); err != nil {
		return cudaerr.Wrap(mapOp, err)
	}
	if compute == nil {
		return cudaerr.Wrap(mapOp, errNilFunc)
	}
	if m.chunks == 0 {
		return nil
	}
	defer func() { // also after a panic
		err = cmp.Or(err, cudaerr.Wrap(mapOp, errors.Join(m.in.close(), m.out.close())))
	}()
	var computeErr error
	err = m.run(ctx, func(c Chunk[In, Out]) error {
		computeErr = compute(c)
		return computeErr
	})
	if err != nil {
		err = m.collectPanic(ctx, err)
	}
	return cmp.Or(computeErr, cudaerr.Wrap(mapOp, withCause(ctx, err)))
}

// chunkFailure is a panic in the work on a chunk, which the stream still has.
type chunkFailure struct{ error }

// mapRun is the state of one call of Map.
type mapRun[In, Out any] struct {
	stream         *driver.Stream
	in             mapSide[In]
	out            mapSide[Out]
	chunks, stages int
}

func (m *mapRun[In, Out]) plan(o mapOptions) error {
	inSize, inErr := plain.SizeOf[In]()
	outSize, outErr := plain.SizeOf[Out]()
	if err := cmp.Or(inErr, outErr); err != nil {
		return err
	}
	src, dst := hostInterval(plain.Bytes(m.in.data)), hostInterval(plain.Bytes(m.out.data))
	ins, outs := len(m.in.data), len(m.out.data)
	// An item is the smallest part of the data that has whole elements on both sides.
	items := cmp.Or(min(ins, outs), ins, outs, 1)
	inStep, outStep := ins/items, outs/items
	step := cmp.Or(inStep, outStep, 1)

	info, err := m.stream.Device().Info()
	if err != nil {
		return err
	}
	itemSize := max(inStep*inSize, outStep*outSize, 1)
	perChunk := max(defaultChunk(items*itemSize, info.Memory)/itemSize, 1)
	m.stages = defaultStages
	if o.stages != nil {
		m.stages = *o.stages
	}
	switch {
	case src != dst && src.overlaps(dst):
		return errOverlap
	case ins%items != 0 || outs%items != 0:
		return cudaerr.Invalid("the source has %d elements and the target %d, and neither is a multiple of the other", ins, outs)
	case m.stages < 1:
		return cudaerr.Invalid("%d stages, but there must be at least one", m.stages)
	case o.chunkLen != nil && (*o.chunkLen < 1 || *o.chunkLen%step != 0):
		return cudaerr.Invalid("the chunk length %d is not a positive multiple of %d", *o.chunkLen, step)
	case o.chunkLen != nil:
		perChunk = *o.chunkLen / step
	}
	if ins > 0 || outs > 0 {
		perChunk = min(perChunk, items)
		m.in.chunkLen, m.out.chunkLen = perChunk*inStep, perChunk*outStep
		m.chunks = (items-1)/perChunk + 1
		m.stages = min(m.stages, m.chunks)
	}
	return nil
}

func (m *mapRun[In, Out]) run(ctx context.Context, compute func(Chunk[In, Out]) error) error {
	if err := m.in.open(ctx, m.stream, m.stages); err != nil {
		return err
	}
	if err := m.out.open(ctx, m.stream, m.stages); err != nil {
		return err
	}
	for i := range m.stages {
		if err := m.in.move(ctx, i, core.Mark{}); err != nil {
			return err
		}
	}
	for i := range m.chunks {
		if err := m.step(ctx, i, compute); err != nil {
			return err
		}
	}
	if err := m.out.pipeline.WaitAll(ctx); err != nil {
		return err
	}
	return m.stream.Wait(ctx)
}

// collectPanic returns the error to report for a run that has failed with err. After a
// panic it waits for the chunks already queued, so that it leaves none of theirs behind.
func (m *mapRun[In, Out]) collectPanic(ctx context.Context, err error) error {
	var failed chunkFailure
	if !errors.As(err, &failed) {
		return err
	}
	return cmp.Or(m.stream.Wait(ctx), failed.error)
}

// step computes a chunk, and queues the copies that can follow that.
func (m *mapRun[In, Out]) step(ctx context.Context, i int, compute func(Chunk[In, Out]) error) error {
	for _, copied := range [...]*Completion{m.in.copied[i%m.stages], m.out.copied[i%m.stages]} {
		if err := After(ctx, m.stream, copied); err != nil {
			return err
		}
	}
	// compute has no context, and must not be the one to find the stream blocked.
	if err := bridge.CoreStream(m.stream).WaitForRoom(ctx); err != nil {
		return err
	}
	in, _ := m.in.chunk(i)
	out, _ := m.out.chunk(i)
	if err := compute(Chunk[In, Out]{in, out, i * cmp.Or(m.in.chunkLen, m.out.chunkLen)}); err != nil {
		return err
	}
	computed, err := bridge.CoreStream(m.stream).Checkpoint(mapOp)
	if err == nil {
		err = m.out.move(ctx, i, computed)
	}
	if err == nil && i+m.stages < m.chunks {
		err = m.in.move(ctx, i+m.stages, computed)
	}
	return err
}

// mapSide is the input or the output side of a Map.
type mapSide[T any] struct {
	dir      direction
	data     []T
	chunkLen int
	pinned   bool
	pipeline *Pipeline

	// direct follows the last copy that the driver makes of pinned data itself. The
	// pipeline's goroutine sets it.
	direct core.Mark

	// One for each stage.
	buffers []alloc.Buffer[T]
	copied  []*Completion
}

// open makes the pipeline and the buffers. That can block, so it works on a copy of
// side, which closes itself if ctx ends first.
func (side *mapSide[T]) open(ctx context.Context, s *driver.Stream, stages int) error {
	fresh := *side
	opened, err := isolate.CallContext(ctx, func() (*mapSide[T], error) {
		if err := fresh.allocate(s, stages); err != nil {
			return nil, errors.Join(err, fresh.close())
		}
		return &fresh, nil
	}, func(late *mapSide[T]) { _ = late.close() })
	if err == nil {
		*side = *opened
	}
	return err
}

func (side *mapSide[T]) allocate(s *driver.Stream, stages int) (err error) {
	if side.pinned, err = isPinned(bridge.CoreStream(s).Device(), plain.Bytes(side.data)); err != nil {
		return err
	}
	if side.pipeline, err = NewPipeline(s.Device()); err != nil {
		return err
	}
	for range stages {
		b, err := alloc.Make[T](s, side.chunkLen, alloc.Uninitialized())
		if err != nil {
			return err
		}
		side.buffers, side.copied = append(side.buffers, b), append(side.copied, new(Completion))
	}
	return nil
}

// isPinned reports whether all of b is within one range of pinned memory.
func isPinned(d *core.Device, b []byte) (pinned bool, err error) {
	if len(b) == 0 {
		return false, nil
	}
	err = d.Call(mapOp, func(t calls.Table, c cu.Context) error {
		at := hostInterval(b)
		info, err := t.PointerGetAttributes(c, uintptr(at.start))
		pinned = info.OnHost && !info.Managed && at.start >= uint64(info.Start) && at.end <= uint64(info.Start)+uint64(info.Size)
		return err
	})
	return pinned, err
}

func (side *mapSide[T]) chunk(i int) (alloc.Buffer[T], []T) {
	rest := side.data[i*side.chunkLen:]
	n := min(side.chunkLen, len(rest))
	return side.buffers[i%len(side.buffers)].Slice(0, n), rest[:n]
}

// move copies a chunk once the work that uses its buffer is done.
func (side *mapSide[T]) move(ctx context.Context, i int, after core.Mark) (err error) {
	buffer, slice := side.chunk(i)
	span, bytes := core.SpanOf(buffer), plain.Bytes(slice)
	var p packedTransfer
	p.add(span, bytes)
	j := p.job(mapOp, side.dir)
	if stage := j.run; stage != nil {
		j.run = func(ctx context.Context, s *core.Stream) error {
			// Wait on the pipeline's goroutine, not on its stream. A copy queued behind a
			// kernel would block a hardware queue, and could not be cancelled.
			if err := after.Wait(ctx); err != nil {
				return err
			}
			if err := after.Panic(); err != nil {
				return chunkFailure{err}
			}
			if side.pinned {
				if sent, err := side.copyDirectly(ctx, s, span, bytes); sent || err != nil {
					return err
				}
			}
			return stage(ctx, s)
		}
	}
	if err := submit(ctx, side.pipeline, j); err != nil {
		return err
	}
	side.copied[i%len(side.copied)], err = side.pipeline.Commit()
	return err
}

// copyDirectly has the driver copy a chunk of pinned data, and reports whether it
// did. Map cannot return while such a copy is pending, so it queues none that could
// be held up.
func (side *mapSide[T]) copyDirectly(ctx context.Context, s *core.Stream, span core.Span, bytes []byte) (sent bool, err error) {
	if err := s.WaitForAllocations(ctx, []*core.Object{span.Object()}); err != nil {
		return false, err
	}
	// Staging is much slower, so it is only for a driver that stays too busy for this.
	const attempts = 4
	for range attempts {
		if err := s.WaitUntilReady(ctx); err != nil {
			return false, err
		}
		if tail := s.Tail(); !tail.Before(side.direct) { // something else is ahead of the copy
			if err := tail.Wait(ctx); err != nil {
				return false, err
			}
		}
		sent, err = s.TryEnqueueWithCheckpoint(mapOp, func(t calls.Table, _ cu.Context, h cu.Stream) error {
			c := hostCopyContext(s, span)
			if side.dir == toGPU {
				return t.MemcpyHtoDAsync(c, span.Addr(), bytes, h)
			}
			return t.MemcpyDtoHAsync(c, bytes, span.Addr(), h)
		}, span.Object())
		if sent {
			side.direct = s.Tail()
		}
		if sent || err != nil {
			break
		}
	}
	return sent, err
}

func (side *mapSide[T]) close() error {
	var errs []error
	if side.pipeline != nil {
		errs = append(errs, side.pipeline.Close())
		errs = append(errs, side.direct.WaitUninterruptibly())
	}
	for _, b := range side.buffers {
		errs = append(errs, b.Close())
	}
	return errors.Join(errs...)
}
