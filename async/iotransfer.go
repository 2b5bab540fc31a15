package async

import (
	"context"
	"errors"
	"io"
	"math"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/isolate"
	"github.com/purecuda/purecuda/internal/staging"
)

// ioTransfer is a transfer between a span and a reader or writer.
type ioTransfer struct {
	ctx      context.Context
	op       string
	stream   *core.Stream
	dir      direction
	span     core.Span
	progress func(done, total int64)

	done int // bytes moved so far, from the start of the span
}

// readFrom reads r until it ends or the span is full. more reports that it is full
// and r has not ended.
func (f *ioTransfer) readFrom(r io.Reader) (n int, more bool, err error) {
	limit := int64(math.MaxInt64)
	if limited, ok := r.(*io.LimitedReader); ok && limited != nil {
		r, limit = limited.R, max(limited.N, 0) // the wrapped reader may allow parallel reads
		defer func() { limited.N -= int64(n) }()
	}
	if r == nil {
		return 0, false, cudaerr.Wrap(f.op, cudaerr.Invalid("the reader is nil"))
	}
	capacity := int(min(limit, int64(f.span.Size())))
	read := func(p []byte, _ int) (int, error) { return r.Read(p) }

	file, start, size := asSeekable(r)
	if size > 0 {
		err = f.move(int(min(size, int64(capacity))), staging.Parallel, func(p []byte, offset int) (int, error) {
			return file.ReadAt(p, start+int64(offset))
		})
	}
	if file != nil {
		if _, seekErr := file.Seek(start+int64(f.done), io.SeekStart); err == nil {
			err = seekErr
		}
	}
	// A file's size is only a hint: it may have grown, or report no size.
	if err == nil {
		err = f.move(capacity, staging.Serial, read)
	}
	if err == nil && int64(f.done) < limit {
		var extra int
		if extra, err = f.fully(read)(make([]byte, 1), 0); extra > 0 && file != nil {
			_, err = file.Seek(-1, io.SeekCurrent)
		}
		more = extra > 0
	}
	if err == io.EOF { //nolint:errorlint // a wrapped one is a failure, as for io.Copy
		err = nil
	}
	return f.done, more, err
}

type seekerAt interface {
	io.ReaderAt
	io.Seeker
}

// asSeekable returns r if it can be read at any offset, with its current offset and the
// number of bytes after that. It may leave r positioned at its end.
func asSeekable(r io.Reader) (file seekerAt, start, size int64) {
	file, ok := r.(seekerAt)
	if !ok {
		return nil, 0, 0
	}
	start, err := file.Seek(0, io.SeekCurrent)
	if err != nil {
		return nil, 0, 0 // such as a pipe
	}
	end, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return file, start, 0
	}
	return file, start, end - start
}

func (f *ioTransfer) writeTo(w io.Writer) (int, error) {
	if w == nil {
		return 0, cudaerr.Wrap(f.op, cudaerr.Invalid("the writer is nil"))
	}
	err := f.move(f.span.Size(), staging.Serial, func(p []byte, _ int) (int, error) {
		n, err := w.Write(p)
		if n < len(p) && err == nil {
			err = io.ErrShortWrite
		}
		return n, err
	})
	return f.done, err
}

// fully returns a function that calls fn until all of p has been moved or there is an
// error. It checks the counts that fn returns, and turns a panic into an error.
func (f *ioTransfer) fully(fn staging.IOFunc) staging.IOFunc {
	const maxEmptyReads = 100 // the same limit as in package bufio
	return func(p []byte, offset int) (done int, err error) {
		defer func() {
			if p := recover(); p != nil {
				err = cudaerr.Wrap(f.op, isolate.PanicError(p))
			}
		}()
		for idle := 0; done < len(p) && err == nil; {
			if err := f.ctx.Err(); err != nil {
				return done, cudaerr.Wrap(f.op, err)
			}
			var n int
			switch n, err = fn(p[done:len(p):len(p)], offset+done); {
			case n < 0 || n > len(p)-done:
				return done, cudaerr.Wrap(f.op, cudaerr.Invalid("a read or write of %d bytes gave the count %d", len(p)-done, n))
			case n > 0:
				done, idle = done+n, 0
			case err == nil:
				if idle++; idle == maxEmptyReads {
					err = io.ErrNoProgress
				}
			}
		}
		return done, err
	}
}

// move moves the span's bytes from done up to end, or to the first error. fn is
// given offsets in the span.
func (f *ioTransfer) move(end int, mode staging.Mode, fn staging.IOFunc) error {
	fn = f.fully(fn)
	for f.done < end {
		err := f.stage(end, mode, fn)
		if errors.Is(err, staging.ErrRingBusy) {
			err = f.moveViaHeap(end, fn)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (f *ioTransfer) reportProgress(done, end int) {
	if done > f.done {
		if f.done = done; f.progress != nil {
			f.progress(int64(done), int64(end))
		}
	}
}

func (f *ioTransfer) stage(end int, mode staging.Mode, fn staging.IOFunc) error {
	start, addr := f.done, f.span.Addr()+cu.DevicePtr(f.done)
	t := staging.IO{
		Op: f.op, Stream: f.stream, Size: end - start, Uses: []*core.Object{f.span.Object()}, Mode: mode,
		Host:     func(mem []byte, offset int) (int, error) { return fn(mem, start+offset) },
		Progress: func(done int) { f.reportProgress(start+done, end) },
		Device: func(t calls.Table, _ cu.Context, h cu.Stream, chunk staging.Chunk) error {
			c := hostCopyContext(f.stream, f.span)
			if f.dir == toGPU {
				return t.MemcpyHtoDAsync(c, addr+cu.DevicePtr(chunk.Offset), chunk.Mem, h)
			}
			return t.MemcpyDtoHAsync(c, chunk.Mem, addr+cu.DevicePtr(chunk.Offset), h)
		},
	}
	if f.dir == toGPU {
		return staging.Read(f.ctx, t)
	}
	return staging.Write(f.ctx, t)
}

// moveViaHeap moves some bytes through ordinary Go memory. It is the fallback for when
// the ring has no slot to spare for a reader or writer, which may block.
func (f *ioTransfer) moveViaHeap(end int, fn staging.IOFunc) error {
	const size = 1 << 20
	mem := make([]byte, min(size, end-f.done))
	if f.dir == toHost {
		if err := download(f.ctx, f.op, f.stream, mem, f.span.Sub(f.done, len(mem))); err != nil {
			return err
		}
	}
	n, err := fn(mem, f.done)
	if f.dir == toGPU && n > 0 {
		if err := upload(f.ctx, f.op, f.stream, f.span.Sub(f.done, n), mem[:n]); err != nil {
			return err
		}
	}
	f.reportProgress(f.done+n, end)
	return err
}
