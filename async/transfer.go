package async

import (
	"context"
	"sync"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/plain"
	"github.com/purecuda/purecuda/internal/staging"
)

// Upload copies src to dst, which has the same length unless it is padded, after
// the work already queued on c. On a stream, src is the caller's again when Upload
// returns. The data may still be on its way, but later work on the stream sees it.
//
// A long upload, or many, waits for the stream to make room. If ctx ends first,
// part of dst may be written, and the stream is still usable.
//
// If src is a memory-mapped file, the file must not shrink during the upload.
func Upload[T any](ctx context.Context, c Copier, dst alloc.Buffer[T], src []T, options ...CopyOption) error {
	const op = "upload"
	s, ok := c.(*driver.Stream)
	if !ok || len(options) > 0 {
		return uploadGeneral(ctx, op, c, dst, src, options)
	}
	stream, span := bridge.CoreStream(s), core.SpanOf(dst)
	if err := checkTransfer(ctx, op, stream, span, dst.Len(), len(src)); err != nil || len(src) == 0 {
		return err
	}
	return upload(ctx, op, stream, span, plain.Bytes(src))
}

// Download copies src to dst, which has the same length, after the work already
// queued on c. On a stream, dst holds the data when Download returns.
//
// If ctx ends first, part of dst may have been written, but no more will be, and
// the stream is still usable.
func Download[T any](ctx context.Context, c Copier, dst []T, src alloc.Buffer[T]) error {
	const op = "download"
	s, ok := c.(*driver.Stream)
	if !ok {
		return downloadGeneral(ctx, op, c, dst, src)
	}
	stream, span := bridge.CoreStream(s), core.SpanOf(src)
	if err := checkTransfer(ctx, op, stream, span, src.Len(), len(dst)); err != nil || len(dst) == 0 {
		return err
	}
	return download(ctx, op, stream, plain.Bytes(dst), span)
}

func checkTransfer(ctx context.Context, op string, s *core.Stream, buffer core.Span, bufferLen, sliceLen int) error {
	if err := s.CheckNotCapturingContext(ctx, op); err != nil {
		return err
	}
	err := buffer.Check()
	switch {
	case err != nil:
	case bufferLen != sliceLen:
		err = cudaerr.Invalid("the slice has %d elements and the buffer %d; Slice the buffer to match", sliceLen, bufferLen)
	default:
		err = core.ContextErr(ctx)
	}
	return cudaerr.Wrap(op, err)
}

const (
	// For a lone upload of up to directIdleLimit bytes, the driver's own copy of Go
	// memory is the fastest, but it cannot be cancelled. So it is used only where it will
	// not wait: on an idle stream, or for data that goes into the stream's command buffer
	// while that has room. The command buffer holds about 4 MiB or a thousand copies, so
	// a stream may have directWindow bytes pending, with each copy counted as at least
	// directMinCost.
	directIdleLimit = 2 << 20
	directWindow    = 512 << 10
	directMinCost   = 4 << 10
)

// sharesPageTables says whether a GPU walks the CPU's page tables. The driver then
// need not stage pageable memory, and does not promise to have read it on return.
var sharesPageTables = core.NewPerDevice(func(d *core.Device) (*bool, error) {
	t, _ := d.Calls()
	value, err := t.DeviceGetAttribute(d.GPU(), cu.DeviceAttributePageableMemoryAccessUsesHostPageTables)
	shares := value != 0
	return &shares, err
})

func upload(ctx context.Context, op string, s *core.Stream, dst core.Span, src []byte) error {
	switch shares, err := sharesPageTables.Get(s.Device()); {
	case err != nil:
		return s.Device().Wrap(op, err)
	case *shares:
		return uploadStaged(ctx, op, s, dst, src)
	}
	// If src is pinned, the driver would read it after Upload had returned. For a small
	// src, copying it to pageable memory is faster than asking whether it is pinned.
	if len(src) <= len(page{}) {
		return uploadSmall(ctx, op, s, dst, src)
	}
	if len(src) <= calls.InlineCopy || len(src) <= directIdleLimit && s.Tail().Reached() && !staging.BeatsDriver(len(src)) {
		if sent, err := uploadDirect(ctx, op, s, dst, src); sent || err != nil {
			staging.NoteTransfer(len(src))
			return err
		}
	}
	return uploadStaged(ctx, op, s, dst, src)
}

func uploadStaged(ctx context.Context, op string, s *core.Stream, dst core.Span, src []byte) error {
	return staging.Upload(ctx, staging.Transfer{
		Op: op, Stream: s, Size: len(src), Uses: []*core.Object{dst.Object()},
		Host: staging.From(src),
		Device: func(t calls.Table, _ cu.Context, h cu.Stream, chunk staging.Chunk) error {
			return t.MemcpyHtoDAsync(hostCopyContext(s, dst), dst.Addr()+cu.DevicePtr(chunk.Offset), chunk.Mem, h)
		},
	})
}

// uploadSmall uploads at most a page through a copy of it.
func uploadSmall(ctx context.Context, op string, s *core.Stream, dst core.Span, src []byte) error {
	if err := s.Throttle(ctx, op, directMinCost, directWindow); err != nil {
		return err
	}
	scratch := pages.Get().(*page)
	data := scratch[:copy(scratch[:], src)]
	sent, err := s.TryEnqueue(op, func(t calls.Table, _ cu.Context, h cu.Stream) error {
		return t.MemcpyHtoDAsync(hostCopyContext(s, dst), dst.Addr(), data, h)
	}, dst.Object())
	if sent || err != nil {
		pages.Put(scratch)
		return err
	}

	// This copy may outlast the call, so it gives back the page itself.
	if err := dst.Object().Hold(); err != nil {
		return cudaerr.Wrap(op, err)
	}
	defer dst.Object().DropContext(ctx)
	return s.EnqueueContext(ctx, op, 1, func(t calls.Table, _ cu.Context, h cu.Stream) error {
		defer pages.Put(scratch)
		return t.MemcpyHtoDAsync(hostCopyContext(s, dst), dst.Addr(), data, h)
	}, dst.Object())
}

// uploadDirect hands src to the driver if it is pageable and that will not block,
// and reports whether it did.
func uploadDirect(ctx context.Context, op string, s *core.Stream, dst core.Span, src []byte) (sent bool, err error) {
	if err := s.Throttle(ctx, op, int64(len(src)), directWindow); err != nil {
		return false, err
	}
	_, err = s.TryEnqueue(op, func(t calls.Table, c cu.Context, h cu.Stream) (err error) {
		if sent, err = t.Pageable(c, src); !sent || err != nil {
			return err
		}
		return t.MemcpyHtoDAsync(hostCopyContext(s, dst), dst.Addr(), src, h)
	}, dst.Object())
	return sent, err
}

// page is memory that is never pinned. Go aligns it to a whole page, so registering a
// neighbouring allocation cannot pin it.
type page [4096]byte

var pages = sync.Pool{New: func() any { return new(page) }}

func download(ctx context.Context, op string, s *core.Stream, dst []byte, src core.Span) error {
	return staging.Download(ctx, staging.Transfer{
		Op: op, Stream: s, Size: len(dst), Uses: []*core.Object{src.Object()},
		Host: staging.To(dst),
		Device: func(t calls.Table, _ cu.Context, h cu.Stream, chunk staging.Chunk) error {
			return t.MemcpyDtoHAsync(hostCopyContext(s, src), chunk.Mem, src.Addr()+cu.DevicePtr(chunk.Offset), h)
		},
	})
}
