package staging

import (
	"context"
	"errors"
	"sync"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/isolate"
)

// Mode is how a reader or writer is called. Either may block indefinitely, so the worker
// pool, which every transfer shares, never calls one.
type Mode uint8

// The modes.
const (
	Serial   Mode = iota + 1 // in order, on the calling goroutine
	Parallel                 // at any offsets, from goroutines started for this transfer; only for Read
)

const (
	serialDepth = 2 // one slot for each stage

	readers   = 12
	readPiece = 1 << 20 // large enough that the cost of a system call is negligible
)

// ErrRingBusy means that the ring had no slot to spare for a reader or writer. The
// transfer has stopped at the last count given to Progress, and nothing beyond that was
// read or written.
var ErrRingBusy = errors.New("the staging ring is busy")

// IOFunc moves the bytes at an offset of a transfer between mem and the host. If
// it moves fewer than all, it returns an error, which ends the transfer there.
type IOFunc func(mem []byte, offset int) (n int, err error)

// IO is a [Transfer] of at most Size bytes, whose host side is a reader or writer.
type IO struct {
	Op     string
	Stream *core.Stream
	Size   int
	Uses   []*core.Object
	Device func(t calls.Table, c cu.Context, s cu.Stream, chunk Chunk) error

	Mode Mode
	Host IOFunc

	// Progress is called on the calling goroutine with the number of bytes, from the
	// start, that have been queued for the GPU or accepted by Host. Its last call gives
	// the total.
	Progress func(done int)
}

func (t *IO) pipeline(up bool) *pipeline {
	return &pipeline{up: up, mode: t.Mode, Transfer: Transfer{Op: t.Op, Stream: t.Stream, Size: t.Size, Uses: t.Uses, Device: t.Device}}
}

var errReaderDone = errors.New("the reader is done")

// Read uploads the bytes that Host provides. If Host fails, Read uploads everything
// before the lowest offset at which it failed and nothing after, and returns that error
// unchanged.
func Read(ctx context.Context, t IO) error {
	var first firstError
	first.at = t.Size
	p := t.pipeline(true)
	// A read error does not stop the job, because the bytes before it must still be
	// uploaded.
	p.Host = func(mem []byte, offset int, _ Stores) error {
		if at, _ := first.get(); offset >= at {
			return nil
		}
		n, err := 0, cudaerr.Wrap(t.Op, isolate.ErrGoexit) // stays if Host never returns
		defer func() {
			if err != nil {
				first.record(offset+n, err)
			}
		}()
		n, err = t.Host(mem, offset)
		return nil
	}
	// When a chunk is queued, all reads up to its end have returned.
	p.Device = func(table calls.Table, c cu.Context, s cu.Stream, chunk Chunk) error {
		at, _ := first.get()
		if chunk.Mem = chunk.Mem[:min(len(chunk.Mem), at-chunk.Offset)]; len(chunk.Mem) == 0 {
			return nil
		}
		return t.Device(table, c, s, chunk)
	}
	p.queued = func(end int) error {
		at, err := first.get()
		t.Progress(min(end, at))
		if err != nil && at <= end {
			return errReaderDone
		}
		return nil
	}
	err := p.run(ctx)
	if errors.Is(err, errReaderDone) {
		_, err = first.get()
	}
	return err
}

// firstError records the read error at the lowest offset so far.
type firstError struct {
	mu  sync.Mutex
	at  int
	err error
}

func (e *firstError) get() (int, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.at, e.err
}

func (e *firstError) record(at int, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.err == nil || at < e.at {
		e.at, e.err = at, err
	}
}

// Write downloads to Host until that fails, and returns its error unchanged.
func Write(ctx context.Context, t IO) error {
	var writeErr error
	p := t.pipeline(false)
	p.Host = func(mem []byte, offset int, _ Stores) error {
		var n int
		n, writeErr = t.Host(mem, offset)
		t.Progress(offset + n)
		return writeErr
	}
	if err := p.run(ctx); writeErr == nil {
		return err
	}
	return writeErr
}

// startIO prepares the job for a reader or writer, and starts the goroutines of a
// parallel read. The caller calls stop once no chunk is in the host stage.
func (p *pipeline) startIO() (stop func()) {
	j := &p.job
	if p.mode == Serial || p.Size <= readPiece {
		j.pieceSize = p.plan.chunkSize
		return func() {}
	}
	j.pieceSize, j.finished = readPiece, make(chan struct{}, 1)
	j.readerQueue = make(chan *chunk, maxDepth*SlotSize/readPiece)
	var group sync.WaitGroup
	var read func()
	read = func() {
		exited := true
		defer func() {
			if exited { // the reader called Goexit, and the remaining pieces still need a goroutine
				group.Go(read)
			}
		}()
		for c := range j.readerQueue {
			c.copyPiece()
		}
		exited = false
	}
	for range min(readers, p.Size/readPiece+1) {
		group.Go(read)
	}
	return func() {
		close(j.readerQueue)
		group.Wait()
	}
}
