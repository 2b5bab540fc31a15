package async

import (
	"context"
	"fmt"
	"io"
	"math"
	"os"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/funcopt"
	"github.com/purecuda/purecuda/internal/plain"
)

// LoadFile returns a new buffer of device memory with the contents of a regular
// file, as elements in the machine's byte order. The caller closes it. Later work on
// s sees the data.
//
// Several goroutines read the file straight into the ring of pinned memory, so the
// host needs no more than that, however large the file. For part of a file, or
// another kind of memory, see [Cursor.ReadFrom].
func LoadFile[T any](ctx context.Context, s *driver.Stream, name string, options ...IOOption) (alloc.Buffer[T], error) {
	const op = "load file"
	if err := check(ctx, s, job{op: op, needsHost: true}); err != nil {
		return alloc.Buffer[T]{}, err
	}
	n, err := fileLen[T](name)
	if err != nil {
		return alloc.Buffer[T]{}, cudaerr.Wrap(op, err)
	}
	buf, err := alloc.MakeContext[T](ctx, s, n, alloc.Uninitialized())
	if err != nil {
		return alloc.Buffer[T]{}, cudaerr.Wrap(op, err)
	}
	f := &ioTransfer{ctx: ctx, op: op, stream: bridge.CoreStream(s), dir: toGPU, span: core.SpanOf(buf), progress: funcopt.Apply(options).progress}
	returned := false
	defer func() {
		if !returned { // the progress function has panicked or called Goexit
			_ = buf.Close()
		}
	}()
	err = f.readFile(name)
	if returned = true; err != nil {
		return alloc.Buffer[T]{}, closeAfter(op, err, buf)
	}
	return buf, nil
}

// fileLen returns how many elements a file holds. It does not open it, which for
// a named pipe would block.
func fileLen[T any](name string) (int, error) {
	width, err := plain.SizeOf[T]()
	if err != nil {
		return 0, err
	}
	info, err := os.Stat(name)
	switch {
	case err != nil:
		return 0, err
	case !info.Mode().IsRegular():
		return 0, cudaerr.Invalid("%s is not a regular file", name)
	case info.Size() > math.MaxInt:
		return 0, cudaerr.Invalid("the %d bytes of %s overflow an int", info.Size(), name)
	case info.Size()%int64(width) != 0:
		return 0, cudaerr.Invalid("the %d bytes of %s are not a whole number of %d-byte elements", info.Size(), name, width)
	}
	return int(info.Size()) / width, nil
}

func (f *ioTransfer) readFile(name string) error {
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	n, more, err := f.readFrom(file)
	switch {
	case more:
		return fmt.Errorf("%s holds more than its size of %d bytes", name, n)
	case err == nil && n < f.span.Size():
		return fmt.Errorf("%s ends after %d of its %d bytes: %w", name, n, f.span.Size(), io.ErrUnexpectedEOF)
	}
	return err
}
