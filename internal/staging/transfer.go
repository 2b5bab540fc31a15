// Package staging moves ordinary host memory to and from a GPU at nearly the
// speed of pinned memory.
//
// A transfer is cut into chunks, and each chunk goes through a slot of the
// context's ring of pinned memory: several goroutines copy between the slot and
// the caller's memory, while the GPU copies between other slots and its own.
//
// The GPU's copies go on the caller's stream, which orders them with no further
// event. Private streams would be no faster, since the copy engine is one, and
// could be held up by unrelated streams that share their hardware queue. Only
// the calling goroutine talks to the driver, whose lock the others would fight for.
package staging

import (
	"cmp"
	"context"
	"runtime"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/core"
)

// Transfer describes Size bytes to be staged.
type Transfer struct {
	Op     string
	Stream *core.Stream
	Size   int
	Uses   []*core.Object // what Device touches

	// Host moves the bytes at an offset of the transfer between mem and the host.
	// It is called from several goroutines at once, and never after the transfer
	// has returned.
	Host func(mem []byte, offset int) error

	// Device queues the move between a chunk and the GPU. It is called in order.
	Device func(t calls.Table, c cu.Context, s cu.Stream, chunk Chunk) error
}

// Chunk is pinned memory for the bytes at Offset of a transfer.
type Chunk struct {
	Mem    []byte
	Addr   cu.DevicePtr // of Mem, as the GPU sees it
	Offset int
}

// Upload returns once Host has read everything and the GPU's part is queued.
func Upload(ctx context.Context, t Transfer) error { return run(ctx, t, true) }

// Download returns once Host has been given everything.
func Download(ctx context.Context, t Transfer) error { return run(ctx, t, false) }

const (
	depth      = 8 // the most slots that one transfer has
	blindDepth = 2 // and while earlier work holds up its stream

	// Ten cores fill a PCIe 5 link even where one copies only 6 GB/s. Each has to
	// earn its waking.
	maxWorkers     = 10
	bytesPerWorker = 512 << 10
)

// pipeline is a running transfer. A chunk passes through two stages, the host's
// and the GPU's in one order or the other, and chunks pass each in order.
type pipeline struct {
	Transfer
	up        bool
	ring      *ring
	crew      crew
	chunkSize int

	chunks [depth]chunk
	opened int // chunks that have begun the first stage
	passed int // the second
	closed int // and that have finished it

	gate core.Mark // after the latest work on the stream that is not ours
	last core.Mark // after the latest that we know of
}

func run(ctx context.Context, t Transfer, up bool) (err error) {
	d := t.Stream.Device()
	if err := d.Enter(t.Op); err != nil {
		return err
	}
	defer d.Leave()
	for _, o := range t.Uses {
		if err := o.Hold(); err != nil {
			return core.Wrap(t.Op, err)
		}
		defer o.Drop()
	}
	p := &pipeline{Transfer: t, up: up, chunkSize: chunkSize(t.Size)}
	if p.ring, err = rings.Get(d.Keeper()); err != nil {
		return core.Wrap(t.Op, err)
	}
	p.crew.move, p.crew.piece = t.Host, pieceSize
	p.crew.start(workers(t.Size))
	defer func() {
		err = core.Wrap(t.Op, cmp.Or(p.crew.stop(), err))
		for p.closed < p.opened {
			p.close()
		}
	}()
	return p.flow(ctx)
}

// chunkSize cuts a transfer in at least four, so that the stages overlap, unless
// the further calls would cost more than that gains.
func chunkSize(size int) int {
	const page, whole = 4096, 256 << 10
	if size <= whole {
		return whole
	}
	return min((size/4+page)&^(page-1), SlotSize)
}

func workers(size int) int {
	if size <= 2*bytesPerWorker {
		return 0
	}
	return min(size/bytesPerWorker, maxWorkers, runtime.GOMAXPROCS(0)-1)
}

func (p *pipeline) at(n int) *chunk { return &p.chunks[n%depth] }

func (p *pipeline) flow(ctx context.Context) error {
	total := (p.Size + p.chunkSize - 1) / p.chunkSize
	for p.closed < total && (!p.up || p.passed < total) && !p.crew.failed.Load() {
		if err := ctx.Err(); err != nil {
			return err
		}
		moved, err := p.step(ctx, total)
		if err == nil && !moved && !p.crew.work(false) {
			err = p.await(ctx)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// step moves one chunk on, if any can. The GPU gets its work first.
func (p *pipeline) step(ctx context.Context, total int) (moved bool, err error) {
	if p.up {
		if p.passed < p.opened && p.at(p.passed).left.Load() == 0 {
			p.passed++
			return true, p.queue(p.at(p.passed - 1))
		}
	} else if p.closed < p.passed && p.at(p.closed).left.Load() == 0 {
		p.close()
		return true, nil
	}

	if p.opened < total {
		if moved, err := p.open(ctx); moved || err != nil {
			return moved, err
		}
	}

	c := p.onGPU()
	if c == nil || p.up && p.opened == total { // an upload's last slots cool in the ring
		return false, nil
	}
	done, err := c.slot.mark.Poll()
	switch {
	case !done:
	case p.up:
		p.close()
	default:
		p.passed++
		p.crew.post(c)
	}
	return done, err
}

// onGPU returns the oldest chunk in the GPU's stage, or nil.
func (p *pipeline) onGPU() *chunk { return p.oldest(!p.up) }

// onHost returns the oldest chunk in the host's stage, or nil.
func (p *pipeline) onHost() *chunk { return p.oldest(p.up) }

func (p *pipeline) oldest(firstStage bool) *chunk {
	switch {
	case firstStage && p.passed < p.opened:
		return p.at(p.passed)
	case !firstStage && p.closed < p.passed:
		return p.at(p.closed)
	}
	return nil
}

// await waits until step can move a chunk. The host's stage goes first, since
// it is sure to end soon.
func (p *pipeline) await(ctx context.Context) error {
	if c := p.onHost(); c != nil {
		p.crew.await(c)
		return nil
	}
	return p.onGPU().slot.mark.Wait(ctx)
}

// open starts the next chunk if it can have a slot.
func (p *pipeline) open(ctx context.Context) (bool, error) {
	s, err := p.acquire(ctx)
	if s == nil {
		return false, err
	}
	c, offset := p.at(p.opened), p.opened*p.chunkSize
	c.slot, c.offset, c.size, c.claimed = s, offset, min(p.chunkSize, p.Size-offset), 0
	p.opened++
	if p.up {
		p.crew.post(c)
		return true, nil
	}
	return true, p.queue(c)
}

// acquire takes a slot if the transfer should have another, and waits for one
// only if it has none. A stream that is held up by other work gets few or none,
// so that it cannot keep the ring from streams that are moving.
func (p *pipeline) acquire(ctx context.Context) (*slot, error) {
	held := p.opened - p.closed
	if held == depth {
		return nil, nil
	}
	p.noteOthers()
	if !p.gate.Reached() && held < blindDepth {
		if s, err := p.ring.try(blindLimit); s != nil || err != nil {
			return s, err
		}
	}
	if held == 0 {
		if err := p.gate.Wait(ctx); err != nil {
			return nil, err
		}
		return p.ring.wait(ctx)
	}
	if open, err := p.gate.Poll(); !open {
		return nil, err
	}
	s, _ := p.ring.try(spareLimit) // if no more can be pinned, the slots in hand will do
	return s, nil
}

// noteOthers moves the gate behind whatever else has been queued on the stream.
func (p *pipeline) noteOthers() {
	if !p.last.Last() {
		p.gate = p.Stream.Tail()
		p.last = p.gate
	}
}

// queue starts the GPU's stage of a chunk.
func (p *pipeline) queue(c *chunk) error {
	p.noteOthers()
	err := p.Stream.EnqueueHeld(p.Op, func(t calls.Table, ctx cu.Context, s cu.Stream) error {
		return p.Device(t, ctx, s, Chunk{c.slot.mem[:c.size], c.slot.addr, c.offset})
	}, p.Uses...)
	if err == nil {
		c.slot.mark, err = p.Stream.Checkpoint(p.Op)
	}
	if err != nil {
		c.slot.mark = p.Stream.Tail() // some of the work may have been queued
	}
	p.last = c.slot.mark
	return err
}

// close gives back the oldest chunk's slot.
func (p *pipeline) close() {
	p.ring.give(p.at(p.closed).slot)
	p.closed++
}
