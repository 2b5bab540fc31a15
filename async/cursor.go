package async

import (
	"context"
	"fmt"
	"io"
	"math"
	"sync"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/funcopt"
)

// IOOption is an option of [NewCursor] and [LoadFile].
type IOOption func(*ioOptions)

type ioOptions struct{ progress func(done, total int64) }

// OnProgress makes LoadFile, ReadFrom and WriteTo call fn every few MiB, on the calling
// goroutine, with the number of bytes moved so far. total is an upper bound on that
// number. fn must not use the cursor or close the device.
func OnProgress(fn func(done, total int64)) IOOption {
	return func(o *ioOptions) { o.progress = fn }
}

// Cursor presents the bytes of a buffer as a file of fixed size. Its reads and writes
// are downloads and uploads on one stream. It is safe to use from any goroutine, and
// there is nothing to close.
//
// Writing past the end writes what fits, and gives an error that matches
// [io.ErrShortWrite]. The errors of readers and writers are returned unchanged.
type Cursor struct {
	ctx     context.Context
	stream  *core.Stream
	span    core.Span
	options ioOptions

	mu     sync.Mutex
	offset int64
}

// NewCursor returns a cursor at the start of memory. The interfaces of package io take
// no context, so ctx applies to everything that the cursor does. It cannot interrupt a
// call to the reader given to ReadFrom or the writer given to WriteTo. Closing the
// device waits for such a call too.
func NewCursor(ctx context.Context, s *driver.Stream, memory driver.Memory, options ...IOOption) (*Cursor, error) {
	c := &Cursor{ctx: ctx, stream: bridge.CoreStream(s), span: core.SpanOf(memory), options: funcopt.Apply(options)}
	if err := checkTransfer(ctx, "make cursor", c.stream, c.span, 0, 0); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *Cursor) check(op string) error {
	if c == nil || c.stream == nil {
		return cudaerr.Wrap(op, cudaerr.Invalid("the cursor is nil or did not come from NewCursor"))
	}
	return checkTransfer(c.ctx, op, c.stream, c.span, 0, 0)
}

// window returns up to size bytes from offset.
func (c *Cursor) window(op string, offset int64, size int) (core.Span, error) {
	if err := c.check(op); err != nil {
		return core.Span{}, err
	}
	if offset < 0 {
		return core.Span{}, cudaerr.Wrap(op, cudaerr.Invalid("the offset %d is negative", offset))
	}
	start := int(min(offset, int64(c.span.Size())))
	return c.span.Sub(start, min(size, c.span.Size()-start)), nil
}

func (c *Cursor) errFull(op string) error {
	return cudaerr.Wrap(op, fmt.Errorf("%w: the buffer ends after %d bytes", io.ErrShortWrite, c.span.Size()))
}

// advance runs fn at the cursor's offset, and adds the count that fn returns to the
// offset.
func (c *Cursor) advance(op string, fn func(offset int64) (int, error)) (int, error) {
	if err := c.check(op); err != nil {
		return 0, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	n, err := fn(c.offset)
	c.offset += int64(n)
	return n, err
}

const (
	readOp  = "read buffer"
	writeOp = "write buffer"
)

// ReadAt implements [io.ReaderAt].
func (c *Cursor) ReadAt(p []byte, offset int64) (int, error) {
	span, err := c.window(readOp, offset, len(p))
	if span.Size() > 0 {
		err = download(c.ctx, readOp, c.stream, p[:span.Size()], span)
	}
	switch {
	case err != nil:
		return 0, err
	case span.Size() < len(p):
		return span.Size(), io.EOF
	}
	return len(p), nil
}

// WriteAt implements [io.WriterAt]. Later work on the stream sees the bytes.
func (c *Cursor) WriteAt(p []byte, offset int64) (int, error) {
	span, err := c.window(writeOp, offset, len(p))
	if span.Size() > 0 {
		err = upload(c.ctx, writeOp, c.stream, span, p[:span.Size()])
	}
	switch {
	case err != nil:
		return 0, err
	case span.Size() < len(p):
		return span.Size(), c.errFull(writeOp)
	}
	return len(p), nil
}

// Read implements [io.Reader].
func (c *Cursor) Read(p []byte) (int, error) {
	return c.advance(readOp, func(offset int64) (int, error) { return c.ReadAt(p, offset) })
}

// Write implements [io.Writer].
func (c *Cursor) Write(p []byte) (int, error) {
	return c.advance(writeOp, func(offset int64) (int, error) { return c.WriteAt(p, offset) })
}

// Seek implements [io.Seeker].
func (c *Cursor) Seek(offset int64, whence int) (int64, error) {
	const op = "seek in buffer"
	if err := c.check(op); err != nil {
		return 0, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch whence {
	case io.SeekStart:
	case io.SeekCurrent:
		offset += c.offset
	case io.SeekEnd:
		offset += int64(c.span.Size())
	default:
		return 0, cudaerr.Wrap(op, cudaerr.Invalid("whence is %d", whence))
	}
	if offset < 0 {
		return 0, cudaerr.Wrap(op, cudaerr.Invalid("the offset is before the start, or overflows"))
	}
	c.offset = offset
	return offset, nil
}

// ReadFrom implements [io.ReaderFrom]. It reads r straight into pinned memory, and
// with several goroutines if r is an [io.ReaderAt] and an [io.Seeker], as files and
// section readers are. The count is of the bytes that reach the buffer, and nothing
// beyond them is written.
//
// To learn whether r holds more than fits, it reads one byte further, which is lost
// unless r can seek. [io.LimitReader] avoids that, at no cost in speed.
func (c *Cursor) ReadFrom(r io.Reader) (int64, error) {
	const op = "read into buffer"
	n, err := c.advance(op, func(offset int64) (int, error) {
		span, err := c.window(op, offset, math.MaxInt)
		if err != nil {
			return 0, err
		}
		n, more, err := c.ioTransfer(op, toGPU, span).readFrom(r)
		if more {
			err = c.errFull(op)
		}
		return n, err
	})
	return int64(n), err
}

// WriteTo implements [io.WriterTo]. It writes to w straight from pinned memory.
func (c *Cursor) WriteTo(w io.Writer) (int64, error) {
	const op = "write from buffer"
	n, err := c.advance(op, func(offset int64) (int, error) {
		span, err := c.window(op, offset, math.MaxInt)
		if err != nil {
			return 0, err
		}
		return c.ioTransfer(op, toHost, span).writeTo(w)
	})
	return int64(n), err
}

func (c *Cursor) ioTransfer(op string, dir direction, span core.Span) *ioTransfer {
	return &ioTransfer{ctx: c.ctx, op: op, stream: c.stream, dir: dir, span: span, progress: c.options.progress}
}
