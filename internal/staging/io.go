package staging

import (
	"context"
	"errors"
	"sync"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/core"
)

// Mode is how a reader or writer is called. Either may block for any time, so the
// crew, which every transfer shares, never calls one.
type Mode uint8

// The modes.
const (
	Serial   Mode = iota + 1 // in order, on the calling goroutine
	Parallel                 // at any offsets, from goroutines of the transfer's own; only for Read
)

const (
	serialDepth = 2 // one slot for each stage

	readers   = 12
	readPiece = 1 << 20 // enough to hide a system call
)

// ErrCrowded means that the ring had no slot to lend. The transfer has stopped
// where Progress last said, with nothing read or written beyond.
var ErrCrowded = errors.New("the staging ring is crowded")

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

	// Progress is told, on the calling goroutine, how many bytes from the start have
	// been queued for the GPU or taken by Host. Its last call gives the count.
	Progress func(done int)
}

func (t *IO) pipeline(up bool) *pipeline {
	return &pipeline{up: up, mode: t.Mode, Transfer: Transfer{Op: t.Op, Stream: t.Stream, Size: t.Size, Uses: t.Uses, Device: t.Device}}
}

var errEnded = errors.New("the host's side has ended")

// Read uploads what Host gives up to its error at the lowest offset, and nothing
// beyond. It returns that error unchanged.
func Read(ctx context.Context, t IO) error {
	var first ending
	first.at = t.Size
	p := t.pipeline(true)
	// An error does not stop the job, since what comes before it is still wanted.
	p.Host = func(mem []byte, offset int) error {
		if at, _ := first.get(); offset < at {
			if n, err := t.Host(mem, offset); err != nil {
				first.note(offset+n, err)
			}
		}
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
			return errEnded
		}
		return nil
	}
	err := p.run(ctx)
	if errors.Is(err, errEnded) {
		_, err = first.get()
	}
	return err
}

// ending is the error at the lowest offset so far.
type ending struct {
	mu  sync.Mutex
	at  int
	err error
}

func (e *ending) get() (int, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.at, e.err
}

func (e *ending) note(at int, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.err == nil || at < e.at {
		e.at, e.err = at, err
	}
}

// Write downloads to Host until that fails, and returns its error unchanged.
func Write(ctx context.Context, t IO) error {
	var ended error
	p := t.pipeline(false)
	p.Host = func(mem []byte, offset int) error {
		var n int
		n, ended = t.Host(mem, offset)
		t.Progress(offset + n)
		return ended
	}
	if err := p.run(ctx); ended == nil {
		return err
	}
	return ended
}

// startIO sets up the job for a reader or writer. The function that it returns is
// called once no chunk is on the host.
func (p *pipeline) startIO() (stop func()) {
	j := &p.job
	if p.mode == Serial || p.Size <= readPiece {
		j.piece = p.chunkSize
		return func() {}
	}
	j.piece, j.finished = readPiece, make(chan struct{}, 1)
	j.own = make(chan *chunk, depth*SlotSize/readPiece)
	var all sync.WaitGroup
	for range min(readers, p.Size/readPiece+1) {
		all.Go(func() {
			for c := range j.own {
				c.work()
			}
		})
	}
	return func() {
		close(j.own)
		all.Wait()
	}
}
