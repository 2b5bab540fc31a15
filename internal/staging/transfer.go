// Package staging moves ordinary host memory to and from a GPU at nearly the
// speed of pinned memory.
//
// A transfer is cut into chunks, and each chunk goes through a slot of the
// context's ring of pinned memory: several goroutines copy between the slot and
// the caller's memory, while the GPU copies between other slots and its own.
//
// The GPU's copies go on the caller's stream, so they need no event to be ordered with
// its other work. Private streams would be no faster, because they share one copy
// engine, and unrelated streams on the same hardware queue could hold them up. Only the
// calling goroutine calls the driver, because workers would contend for the driver's
// lock.
package staging

import (
	"cmp"
	"context"
	"time"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
)

// Transfer describes Size bytes to be staged.
type Transfer struct {
	Op     string
	Stream *core.Stream
	Size   int
	Uses   []*core.Object // the objects that Device uses

	// Host is called from several goroutines at once, and never after the transfer
	// has returned.
	Host HostFunc

	// Device queues the move between a chunk and the GPU. It is called in order. If
	// the context ends, one call may come after the transfer has returned.
	Device func(t calls.Table, c cu.Context, s cu.Stream, chunk Chunk) error

	// Operations is the most that one call of Device queues. Zero means one.
	Operations int

	// Rows says that Host and Device work on a row at a time. They, and not the bus, then
	// limit the speed.
	Rows bool
}

// HostFunc moves the bytes at an offset of a transfer between mem and the host. If that is
// a copy, it uses stores.
type HostFunc func(mem []byte, offset int, stores Stores) error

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
	maxDepth           = 8 // the most slots that one transfer holds
	blockedStreamDepth = 2 // the same, while earlier work is pending on its stream

	pageSize = 4096 // every chunk but the last is a multiple of this
)

// pipeline is a running transfer. Each chunk passes through two stages: the host copy
// and then the GPU copy for an upload, and the reverse for a download. Chunks pass
// through each stage in order.
type pipeline struct {
	Transfer
	up     bool
	mode   Mode                // of a reader or writer; zero for memory
	queued func(end int) error // if set, called after each chunk of an upload is queued

	ring *ring
	job  job
	plan plan

	chunks     [maxDepth]*chunk
	offset     int // of the next chunk
	started    int // chunks that have begun the first stage
	handedOver int // chunks that have begun the second stage
	retired    int // chunks whose slots have been released

	idleSince time.Time // when the transfer last stopped making progress, or zero

	otherWork core.Mark // after the latest work on the stream that is not this transfer's
	last      core.Mark // the end of the stream when this transfer last looked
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
			return cudaerr.Wrap(t.Op, err)
		}
		defer o.DropContext(ctx)
	}
	p.plan = planTransfer(t.Size, p.up, p.mode, t.Rows)
	defer NoteTransfer(t.Size)
	if p.ring, err = rings.Get(d.ContextOwner()); err != nil {
		return cudaerr.Wrap(t.Op, err)
	}
	p.job.copyHost, p.job.stores = t.Host, p.plan.stores
	p.job.pieceSize, p.job.workers = p.plan.pieceSize, p.plan.workers
	if p.mode != 0 {
		defer p.startIO()()
	} else if p.job.workers > 0 {
		p.job.finished = make(chan struct{}, 1)
		sharedWorkers.addJob(&p.job)
		defer sharedWorkers.removeJob(&p.job)
	}
	defer p.stop()
	if err = p.loop(ctx); err == nil && !p.up {
		err = t.Stream.TakePanic()
	}
	return cudaerr.Wrap(t.Op, err)
}

// stop returns once no goroutine is touching the caller's memory, and releases
// the slots.
func (p *pipeline) stop() {
	from, to := p.onHost()
	for n := from; n < to; n++ {
		p.at(n).cancelUnclaimed()
	}
	for n := from; n < to; n++ {
		p.at(n).waitForClaimed()
	}
	for p.retired < p.started {
		p.retire()
	}
}

func (p *pipeline) at(n int) *chunk { return p.chunks[n%maxDepth] }

func (p *pipeline) loop(ctx context.Context) error {
	for p.offset < p.Size || p.handedOver < p.started || !p.up && p.retired < p.started {
		if err := cmp.Or(p.job.failure(), ctx.Err()); err != nil {
			return err
		}
		moved, err := p.step(ctx)
		switch {
		case err != nil:
		case moved || p.copyOwnPiece():
			p.idleSince = time.Time{}
		default:
			err = p.waitForProgress(ctx)
		}
		if err != nil {
			return err
		}
	}
	return p.job.failure()
}

// copyOwnPiece copies one piece of this transfer on the calling goroutine, and reports
// whether there was one.
func (p *pipeline) copyOwnPiece() bool {
	if p.job.readerQueue != nil {
		return false // a read may block, and finished chunks would not be queued meanwhile
	}
	size := p.job.pieceSize
	if p.job.workers > 0 {
		size = ownPieceSize
	}
	for n, to := p.onHost(); n < to; n++ {
		if p.at(n).copyPieceOf(size) {
			return true
		}
	}
	return false
}

// step advances one chunk to its next stage, if any is ready. Giving the GPU work has
// priority.
func (p *pipeline) step(ctx context.Context) (moved bool, err error) {
	if p.up {
		if p.handedOver < p.started && p.at(p.handedOver).finished() {
			if err := p.job.failure(); err != nil {
				return false, err // the slot is not all filled
			}
			p.handedOver++
			c := p.at(p.handedOver - 1)
			if err := p.enqueue(ctx, c); err != nil || p.queued == nil {
				return true, err
			}
			return true, p.queued(c.offset + c.size)
		}
	} else if p.retired < p.handedOver && p.at(p.retired).finished() {
		p.retire()
		return true, nil
	}

	if p.offset < p.Size {
		if moved, err := p.startChunk(ctx); moved || err != nil {
			return moved, err
		}
	}

	n, to := p.onGPU()
	if n == to || p.up && p.offset == p.Size { // an upload releases its last slots while in flight
		return false, nil
	}
	c := p.at(n)
	done, err := c.slot.mark.Poll()
	switch {
	case !done:
	case p.up:
		p.retire()
	default:
		p.handedOver++
		c.startHostStage()
	}
	return done, err
}

// onGPU returns the range of chunks that are in the GPU's stage.
func (p *pipeline) onGPU() (from, to int) { return p.stage(!p.up) }

// onHost returns the range of chunks that are in the host's stage.
func (p *pipeline) onHost() (from, to int) { return p.stage(p.up) }

func (p *pipeline) stage(first bool) (from, to int) {
	if first {
		return p.handedOver, p.started
	}
	return p.retired, p.handedOver
}

// waitForProgress waits until step may be able to advance a chunk. If the transfer has
// workers, it lets the caller spin for spinTime first, as the workers do.
func (p *pipeline) waitForProgress(ctx context.Context) error {
	if p.job.workers > 0 {
		if p.idleSince.IsZero() {
			p.idleSince = time.Now()
		}
		if time.Since(p.idleSince) < spinTime {
			return nil
		}
	}
	if n, to := p.onHost(); n < to { // a host copy finishes whatever the stream does
		p.at(n).waitForClaimed()
		return nil
	}
	n, _ := p.onGPU()
	return p.at(n).slot.mark.Wait(ctx)
}

// startChunk starts the next chunk if it can get a slot.
func (p *pipeline) startChunk(ctx context.Context) (bool, error) {
	s, err := p.acquireSlot(ctx)
	if s == nil {
		return false, err
	}
	c := &chunk{job: &p.job, slot: s, offset: p.offset, size: p.plan.nextChunk(p.offset, p.Size)}
	p.chunks[p.started%maxDepth] = c
	p.offset += c.size
	p.started++
	if p.up {
		c.startHostStage()
		return true, nil
	}
	return true, p.enqueue(ctx, c)
}

// acquireSlot takes a slot if the transfer should have another, and waits only if the
// transfer holds none. A transfer whose stream has earlier work pending gets few slots
// or none, so that a stalled stream cannot take the whole ring.
func (p *pipeline) acquireSlot(ctx context.Context) (*slot, error) {
	held := p.started - p.retired
	if held == p.plan.depth {
		return nil, nil
	}
	p.updateOtherWork()
	if !p.otherWork.Reached() && held < blockedStreamDepth {
		if s, err := p.ring.tryAcquire(ctx, blockedStreamLimit); s != nil || err != nil {
			return s, err
		}
	}
	if held == 0 {
		if err := p.otherWork.Wait(ctx); err != nil {
			return nil, err
		}
		if p.mode != 0 {
			return p.ring.acquireForIO(ctx)
		}
		return p.ring.acquire(ctx)
	}
	if done, err := p.otherWork.Poll(); !done {
		return nil, err
	}
	s, _ := p.ring.tryAcquire(ctx, extraSlotLimit) // if pinning fails, go on with the slots already held
	return s, nil
}

// updateOtherWork moves otherWork to the end of the stream if anything else has been
// queued there since this transfer last looked.
func (p *pipeline) updateOtherWork() {
	if !p.last.Last() {
		p.otherWork = p.Stream.Tail()
		p.last = p.otherWork
	}
}

// enqueue starts the GPU's stage of a chunk.
func (p *pipeline) enqueue(ctx context.Context, c *chunk) error {
	p.updateOtherWork()
	device, chunk := p.Device, Chunk{c.slot.mem[:c.size], c.slot.addr, c.offset}
	err := p.Stream.EnqueueContext(ctx, p.Op, p.Operations, func(t calls.Table, cuCtx cu.Context, s cu.Stream) error {
		return device(t, cuCtx, s, chunk)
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

// retire releases the oldest chunk's slot.
func (p *pipeline) retire() {
	p.ring.release(p.at(p.retired).slot)
	p.retired++
}
