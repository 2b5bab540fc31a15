package alloc

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/funcopt"
	"github.com/purecuda/purecuda/internal/share"
)

// Send shares a buffer with the process that calls [Receive] at the other end of
// conn. [New] made the buffer with [ShareByHandle] or [ShareByFile], and it is
// still the caller's to close.
//
// Send first waits for the work queued so far on the buffer, so the receiver
// finds its results. If ctx ends during the write, conn's write deadline is cleared.
func Send[T any](ctx context.Context, conn *net.UnixConn, b Buffer[T]) error {
	return cudaerr.Wrap("send buffer", send(ctx, conn, b.bytes()))
}

func send(ctx context.Context, conn *net.UnixConn, s core.Span) error {
	if err := checkConn(ctx, conn); err != nil {
		return err
	}
	h, file, err := export(s, 0)
	if err != nil {
		return err
	}
	if file != nil {
		defer file.Close()
	}
	message, err := h.record.Encode()
	if err != nil {
		return err
	}
	if err := s.Wait(ctx); err != nil {
		return err
	}
	return interruptible(ctx, conn.SetWriteDeadline, func() error {
		if file != nil {
			return writeWithFile(conn, message, file)
		}
		_, err := conn.Write(message)
		return err
	})
}

// Receive opens the buffer that the other end of conn gave to [Send], as [Open]
// or [OpenFile] would. The caller closes it.
//
// It reads exactly one message, so conn can carry other data in between, provided
// that nothing reads ahead: an ordinary read loses descriptors. If the other end
// has closed conn instead, the error matches [io.EOF]. If ctx ends first, conn's
// read deadline is cleared.
func Receive[T any](ctx context.Context, conn *net.UnixConn, dev *driver.Device, options ...Option) (Buffer[T], error) {
	const op = "receive buffer"
	if err := checkReceive[T](ctx, conn, bridge.CoreDevice(dev), options); err != nil {
		return Buffer[T]{}, cudaerr.Wrap(op, err)
	}
	var in incoming
	defer in.closeFiles()
	err := interruptible(ctx, conn.SetReadDeadline, func() error { return in.read(conn) })

	var b Buffer[T]
	switch {
	case err != nil:
	case in.handle.record.Type == share.Memory && len(in.files) == 0:
		b, err = Open[T](dev, in.handle, options...)
	case in.handle.record.Type == share.File && len(in.files) == 1:
		b, err = OpenFile[T](dev, in.handle, in.files[0], options...)
	case len(in.files) == 0:
		err = cudaerr.Invalid("the message lost its descriptor on the way, or this process has no room for another")
	default:
		err = cudaerr.Invalid("the message came with too many descriptors")
	}
	return b, cudaerr.Wrap(op, err)
}

// checkReceive validates the arguments first, so that a bad call consumes no message.
func checkReceive[T any](ctx context.Context, conn *net.UnixConn, dev *core.Device, options []Option) error {
	if err := dev.Check(""); err != nil {
		return err
	}
	b := builder{options: funcopt.Apply(options), dev: dev}
	return errors.Join(checkElements[T](0, 0), b.checkForExisting(), b.checkPeers(), checkConn(ctx, conn))
}

// incoming is a message, and the files that came with it.
type incoming struct {
	handle Handle
	files  []*os.File
}

func (in *incoming) read(conn *net.UnixConn) error {
	var message [share.Length]byte
	for got := 0; got < len(message); {
		n, files, err := readWithFiles(conn, message[got:])
		in.files = append(in.files, files...)
		got += max(n, 0)
		switch {
		case err == nil:
		case got == 0:
			return err
		case errors.Is(err, io.EOF):
			return fmt.Errorf("the message ends after %d bytes: %w", got, io.ErrUnexpectedEOF)
		default:
			return fmt.Errorf("the connection is out of step, %d bytes into a message: %w", got, err)
		}
		if err := share.CheckPrefix(message[:got]); err != nil {
			return err
		}
	}
	return in.handle.UnmarshalBinary(message[:])
}

func (in *incoming) closeFiles() {
	for _, f := range in.files {
		_ = f.Close() // nothing was written to it
	}
}

func checkConn(ctx context.Context, conn *net.UnixConn) error {
	if conn == nil {
		return cudaerr.Invalid("the connection is nil")
	}
	return core.ContextErr(ctx)
}

// interruptible runs transfer, and ends it through its deadline if ctx ends.
func interruptible(ctx context.Context, setDeadline func(time.Time) error, transfer func() error) error {
	expired := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		_ = setDeadline(time.Unix(1, 0)) // fails only on a closed connection
		close(expired)
	})
	err := transfer()
	if stop() {
		return err
	}
	<-expired
	_ = setDeadline(time.Time{})
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return fmt.Errorf("%w: %s", ctx.Err(), err.Error())
	}
	return err
}
