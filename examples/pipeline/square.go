package main

import (
	"context"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/driver"
)

// squarer sets dst[i] to src[i] squared.
type squarer struct {
	stream *driver.Stream
	kernel *driver.Kernel
	chunk  int
}

func (q squarer) launch(out, in alloc.Buffer[float32]) error {
	return q.stream.Launch(q.kernel, driver.Cover(in.Len(), 256), out, in, int64(in.Len()))
}

// atOnce needs room for all the data on the GPU, and uses one direction of the
// bus at a time.
func (q squarer) atOnce(ctx context.Context, dst, src []float32) error {
	buf, err := alloc.Make[float32](q.stream, len(src), alloc.Uninitialized())
	if err != nil {
		return err
	}
	defer buf.Close()
	if err := async.Upload(ctx, q.stream, buf, src); err != nil {
		return err
	}
	if err := q.launch(buf, buf); err != nil {
		return err
	}
	return async.Download(ctx, q.stream, dst, buf)
}

// withMap needs room for a few chunks, and keeps both directions busy.
func (q squarer) withMap(ctx context.Context, dst, src []float32) error {
	return async.Map(ctx, q.stream, dst, src, func(c async.Chunk[float32, float32]) error {
		return q.launch(c.Out, c.In)
	}, async.ChunkLen(q.chunk))
}

// withPipelines does the same by hand, as a program would whose chunks arrive
// one by one.
func (q squarer) withPipelines(ctx context.Context, dst, src []float32) error {
	const stages = 3
	bufs, err := alloc.Make[float32](q.stream, stages*q.chunk, alloc.Uninitialized())
	if err != nil {
		return err
	}
	defer bufs.Close()
	up, err := async.NewPipeline(q.stream.Device())
	if err != nil {
		return err
	}
	defer up.Close()
	down, err := async.NewPipeline(q.stream.Device())
	if err != nil {
		return err
	}
	defer down.Close()

	for i, from := 0, 0; from < len(src); i, from = i+1, from+q.chunk {
		to, stage := min(from+q.chunk, len(src)), i%stages*q.chunk
		buf := bufs.Slice(stage, stage+to-from)

		// This is the only wait: for the chunk that last had this buffer.
		if err := down.WaitGroup(ctx, stages-1); err != nil {
			return err
		}
		if err := async.Upload(ctx, up, buf, src[from:to]); err != nil {
			return err
		}
		squared, err := up.Then(q.stream, func() error { return q.launch(buf, buf) })
		if err != nil {
			return err
		}
		if err := async.After(ctx, down, squared); err != nil {
			return err
		}
		if err := async.Download(ctx, down, dst[from:to], buf); err != nil {
			return err
		}
		if _, err := down.Commit(); err != nil {
			return err
		}
	}
	return down.WaitAll(ctx)
}
