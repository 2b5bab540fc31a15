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
	"time"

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
func Upload(ctx context.Context, t Transfer) error {
	return (&pipeline{Transfer: t, up: true}).run(ctx)
}

// Download returns once Host has been given everything.
func Download(ctx context.Context, t Transfer) error { return (&pipeline{Transfer: t}).run(ctx) }

const (
	depth      = 8 // the most slots that one transfer has
	blindDepth = 2 // and while earlier work holds up its stream

	page = 4096 // divides every chunk but the last
)

// pipeline is a running transfer. A chunk passes through two stages, the host's
// and the GPU's in one order or the other, and chunks pass each in order.
type pipeline struct {
	Transfer
	up     bool
	mode   Mode                // of a reader or writer; zero for memory
	queued func(end int) error // if set, follows the queueing of each chunk of an upload

	ring      *ring
	job       job
	chunkSize int

	chunks [depth]*chunk
	offset int // of the next chunk
	opened int // chunks that have begun the first stage
	passed int // the second
	closed int // and that have finished it

	stuck time.Time // since when nothing has moved, or zero

	gate core.Mark // after the latest work on the stream that is not ours
	last core.Mark // after the latest that we know of
}

func (p *pipeline) run(ctx context.Context) (err error) {
	t := &p.Transfer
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
	p.chunkSize = chunkSize(t.Size)
	if p.ring, err = rings.Get(d.Keeper()); err != nil {
		return core.Wrap(t.Op, err)
	}
	p.job.move, p.job.piece = t.Host, pieceSize
	if p.mode != 0 {
		defer p.startIO()()
	} else if p.job.workers = workersFor(t.Size, p.up); p.job.workers > 0 {
		p.job.piece = min(pieceSize, p.chunkSize/4) &^ (page - 1)
		p.job.finished = make(chan struct{}, 1)
		crew.join(&p.job)
		defer crew.leave(&p.job)
	}
	defer p.stop()
	return core.Wrap(t.Op, p.flow(ctx))
}

// stop returns once no goroutine is touching the caller's memory, and gives
// back the slots.
func (p *pipeline) stop() {
	from, to := p.onHost()
	for n := from; n < to; n++ {
		p.at(n).abandon()
	}
	for n := from; n < to; n++ {
		p.at(n).await()
	}
	for p.closed < p.opened {
		p.close()
	}
}

// chunkSize cuts a transfer in at least four, so that the stages overlap, unless
// the further calls would cost more than that gains.
func chunkSize(size int) int {
	const whole = 256 << 10
	if size <= whole {
		return whole
	}
	return min((size/4+page)&^(page-1), SlotSize)
}

// nextSize returns the size of the next chunk. The bus stands idle while the crew
// empties a download's last, so those taper off.
func (p *pipeline) nextSize() int {
	left := p.Size - p.offset
	if p.up || p.job.workers == 0 || left <= pieceSize*4 {
		return min(left, p.chunkSize)
	}
	return min((left/2+page-1)&^(page-1), p.chunkSize)
}

func (p *pipeline) at(n int) *chunk { return p.chunks[n%depth] }

func (p *pipeline) flow(ctx context.Context) error {
	for p.offset < p.Size || p.passed < p.opened || !p.up && p.closed < p.opened {
		if err := cmp.Or(p.job.failure(), ctx.Err()); err != nil {
			return err
		}
		moved, err := p.step(ctx)
		switch {
		case err != nil:
		case moved || p.help():
			p.stuck = time.Time{}
		default:
			err = p.await(ctx)
		}
		if err != nil {
			return err
		}
	}
	return p.job.failure()
}

// help moves one of the transfer's own pieces, and reports whether there was one.
func (p *pipeline) help() bool {
	if p.job.own != nil {
		return false // a piece could take long, and keep the others' chunks from the GPU
	}
	for n, to := p.onHost(); n < to; n++ {
		if p.at(n).work() {
			return true
		}
	}
	return false
}

// step moves one chunk on, if any can. The GPU gets its work first.
func (p *pipeline) step(ctx context.Context) (moved bool, err error) {
	if p.up {
		if p.passed < p.opened && p.at(p.passed).finished() {
			if err := p.job.failure(); err != nil {
				return false, err // the slot is not all filled
			}
			p.passed++
			c := p.at(p.passed - 1)
			if err := p.queue(c); err != nil || p.queued == nil {
				return true, err
			}
			return true, p.queued(c.offset + c.size)
		}
	} else if p.closed < p.passed && p.at(p.closed).finished() {
		p.close()
		return true, nil
	}

	if p.offset < p.Size {
		if moved, err := p.open(ctx); moved || err != nil {
			return moved, err
		}
	}

	n, to := p.onGPU()
	if n == to || p.up && p.offset == p.Size { // an upload's last slots cool in the ring
		return false, nil
	}
	c := p.at(n)
	done, err := c.slot.mark.Poll()
	switch {
	case !done:
	case p.up:
		p.close()
	default:
		p.passed++
		c.post()
	}
	return done, err
}

// onGPU returns the range of chunks that are in the GPU's stage.
func (p *pipeline) onGPU() (from, to int) { return p.stage(!p.up) }

// onHost returns the range of chunks that are in the host's stage.
func (p *pipeline) onHost() (from, to int) { return p.stage(p.up) }

func (p *pipeline) stage(first bool) (from, to int) {
	if first {
		return p.passed, p.opened
	}
	return p.closed, p.passed
}

// await waits until step may be able to move a chunk. While workers are
// standing by, it only begins to wait when they would have given up.
func (p *pipeline) await(ctx context.Context) error {
	if p.job.workers > 0 {
		if p.stuck.IsZero() {
			p.stuck = time.Now()
		}
		if time.Since(p.stuck) < linger {
			return nil
		}
	}
	if n, to := p.onHost(); n < to { // which does not depend on the stream
		p.at(n).await()
		return nil
	}
	n, _ := p.onGPU()
	return p.at(n).slot.mark.Wait(ctx)
}

// open starts the next chunk if it can have a slot.
func (p *pipeline) open(ctx context.Context) (bool, error) {
	s, err := p.acquire(ctx)
	if s == nil {
		return false, err
	}
	c := &chunk{job: &p.job, slot: s, offset: p.offset, size: p.nextSize()}
	p.chunks[p.opened%depth] = c
	p.offset += c.size
	p.opened++
	if p.up {
		c.post()
		return true, nil
	}
	return true, p.queue(c)
}

// acquire takes a slot if the transfer should have another, and waits for one
// only if it has none. A stream that is held up by other work gets few or none,
// so that it cannot keep the ring from streams that are moving.
func (p *pipeline) acquire(ctx context.Context) (*slot, error) {
	held := p.opened - p.closed
	if held == depth || p.mode == Serial && held == serialDepth {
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
		if p.mode != 0 {
			return p.ring.lend()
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
