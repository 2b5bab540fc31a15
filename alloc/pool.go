package alloc

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/fit"
)

// Pool is a [Resource] of device memory from a private pool of the driver's
// stream-ordered allocator, cuMemAllocAsync. Free never waits. Every call goes
// to the driver, so it is slower than a [Cache], but it joins free memory that
// does not adjoin. Kernels on other GPUs cannot reach its memory.
type Pool struct {
	dev        *core.Device
	handle     cu.MemoryPool
	threshold  int64
	idle       *idlePools   // where the handle goes in the end
	freeStream *core.Stream // frees the blocks that no user's stream should wait for
	hook       *core.Hook

	mu      sync.Mutex
	closed  bool
	emptied bool // closed, and giving back its memory has begun
	refs    int  // live blocks and calls in flight, which keep the handle this pool's
	live    map[cu.DevicePtr]poolBlock
	freeing []*core.Stream // those with a free that the driver may not have seen finish
	stats   Stats
}

type poolBlock struct {
	allocated core.Mark // on the stream that allocated it
	size      int
}

const createPoolOp = "create pool"

// NewPool returns a pool for the streams of dev. Whenever the host waits for the
// GPU, the driver may shrink the pool to releaseThreshold bytes; math.MaxInt64
// keeps everything. The caller closes it, or leaves that to the device.
func NewPool(dev *driver.Device, releaseThreshold int64) (*Pool, error) {
	d := bridge.CoreDevice(dev)
	p := &Pool{dev: d, threshold: releaseThreshold, live: map[cu.DevicePtr]poolBlock{}}
	err := d.Call(createPoolOp, func(calls.Table, cu.Context) (err error) {
		if releaseThreshold < 0 {
			return cudaerr.Invalid("the release threshold of %d bytes is negative", releaseThreshold)
		}
		if p.idle, err = contextIdlePools.Get(d.ContextOwner()); err != nil {
			return err
		}
		if p.freeStream, err = d.NewStream(0); err != nil {
			return err
		}
		if p.handle, err = p.idle.take(d, releaseThreshold); err != nil {
			return errors.Join(err, p.freeStream.Close())
		}
		p.hook = d.OnClose(core.Suppliers, p.release)
		d.AddCache((*poolAsCache)(p))
		return nil
	})
	if err != nil {
		return nil, err
	}
	return p, nil
}

func (p *Pool) valid() bool { return p != nil && p.dev != nil }

// withHandle runs fn, unless the pool is closed, and keeps it from being emptied meanwhile.
func (p *Pool) withHandle(op string, fn func(calls.Table, cu.Context) error) error {
	if !p.valid() {
		return cudaerr.Wrap(op, errNoResource)
	}
	return p.dev.Call(op, func(t calls.Table, c cu.Context) error {
		p.mu.Lock()
		if p.closed {
			p.mu.Unlock()
			return fmt.Errorf("the pool is %w", cudaerr.ErrClosed)
		}
		p.refs++
		p.mu.Unlock()
		err := fn(t, c)
		if unrefErr := p.unref(); unrefErr != nil {
			return errors.Join(err, unrefErr)
		}
		return err
	})
}

// Allocate implements [Resource].
func (p *Pool) Allocate(s *driver.Stream, size int) (Block, error) {
	var addr cu.DevicePtr
	err := p.withHandle(allocateOp, func(t calls.Table, c cu.Context) error {
		r := newRequest(s, size)
		if err := r.checkOn(p.dev); err != nil {
			return err
		}
		home := r.stream
		if err := home.CheckNotCapturing(allocateOp); err != nil {
			return err
		}
		allocate := func() error {
			if err := p.checkRoom(size); err != nil {
				return err
			}
			return home.Enqueue(allocateOp, func(t calls.Table, c cu.Context, h cu.Stream) (err error) {
				addr, err = t.MemAllocFromPoolAsync(c, size, p.handle, h)
				return err
			})
		}
		err := p.dev.RetryOutOfMemoryNested(allocate)
		if outOfMemory(err) && p.trim(t, c) == nil {
			err = allocate()
		}
		reserved, _, _ := t.MemPoolUsage(c, p.handle) // only for the statistics

		p.mu.Lock()
		defer p.mu.Unlock()
		if err != nil {
			p.stats.Failures++
			return explainOutOfMemory(p.dev, err, size, p.statsAt(reserved))
		}
		p.refs++
		p.live[addr] = poolBlock{home.Tail(), size}
		p.stats.Allocations++
		p.stats.Live += int64(size)
		p.stats.Peak = max(p.stats.Peak, p.stats.Live, reserved)
		return nil
	})
	if err != nil {
		return Block{}, err
	}
	return Block{Addr: addr, Size: size, fromPool: true}, nil
}

// checkRoom returns an error if the pool surely cannot grow to hold size more bytes.
func (p *Pool) checkRoom(size int) error {
	if size < fit.Granularity {
		return nil
	}
	t, c := p.dev.Calls()
	reserved, used, err := t.MemPoolUsage(c, p.handle)
	if err != nil {
		return err
	}
	return checkRoom(p.dev, int(max(int64(size)-(reserved-used), 0)))
}

// Free implements [Resource].
func (p *Pool) Free(b Block, after Fence) error {
	if !p.valid() {
		return cudaerr.Wrap(freeOp, errNoResource)
	}
	open := p.dev.Enter(freeOp) == nil
	if open {
		defer p.dev.Leave()
	}
	p.mu.Lock()
	block, ok := p.live[b.Addr]
	if open {
		delete(p.live, b.Addr) // before the driver can give the address out again
	}
	p.mu.Unlock()
	switch {
	case !ok:
		return cudaerr.Wrap(freeOp, errNotLive(b))
	case !open:
		// The device frees it as it closes, but waits only for its own streams.
		return cudaerr.Wrap(freeOp, after.fence.WaitUninterruptibly())
	}

	on, err := p.queueFree(b.Addr, block.allocated, after.fence)
	p.mu.Lock()
	if err != nil {
		p.live[b.Addr] = block // for the device to free
		p.mu.Unlock()
		if errors.Is(err, cudaerr.ErrClosed) {
			err = nil // it has begun to close since Enter
		}
		return cudaerr.Wrap(freeOp, errors.Join(p.dev.IgnoreIfFaulted(err), after.fence.WaitUninterruptibly()))
	}
	if !slices.Contains(p.freeing, on) {
		p.freeing = append(slices.DeleteFunc(p.freeing, func(s *core.Stream) bool { return s.Closed() && s.Tail().Reached() }), on)
	}
	p.stats.Frees++
	p.stats.Live -= int64(block.size)
	p.mu.Unlock()
	return cudaerr.Wrap(freeOp, p.unref())
}

// queueFree queues the free of a block, and returns the stream that it used. If
// only one stream uses the block it is that one, where the driver can reuse the
// memory at once. Otherwise it is freeStream, after waiting for the others.
func (p *Pool) queueFree(addr cu.DevicePtr, allocated core.Mark, after core.Fence) (*core.Stream, error) {
	freeOn := func(s *core.Stream) error {
		s.ForbidReuse() // once s is closed, only destroying it makes the driver count the free as finished
		return s.Enqueue(freeOp, func(t calls.Table, c cu.Context, h cu.Stream) error { return t.MemFreeAsync(c, addr, h) })
	}
	m, single := after.Single()
	if m.Stream() == nil {
		// The allocation itself may not have run yet. If it has, the block is idle, and
		// must not be kept behind its stream's later work.
		if tail := allocated.Stream().Tail(); !allocated.Reached() || tail.Reached() {
			m, after = tail, core.FenceAt(tail)
		}
	}
	if s := m.Stream(); s != nil && single && s.Device() == p.dev && s.CheckNotCapturing(freeOp) == nil && freeOn(s) == nil {
		return s, nil
	}
	for m := range after.Marks() {
		if err := p.freeStream.After(freeOp, m); err != nil {
			return nil, err
		}
	}
	return p.freeStream, freeOn(p.freeStream)
}

// Stats returns the pool's statistics.
func (p *Pool) Stats() Stats {
	if !p.valid() {
		return Stats{}
	}
	var reserved int64
	_ = p.withHandle("read pool", func(t calls.Table, c cu.Context) (err error) { // a closed pool keeps nothing
		reserved, _, err = t.MemPoolUsage(c, p.handle)
		return err
	})
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.statsAt(reserved)
}

func (p *Pool) statsAt(reserved int64) Stats {
	stats := p.stats
	stats.Cached = max(reserved-stats.Live, 0)
	return stats
}

// Trim waits for the work queued so far on the streams that have freed blocks,
// then has the driver release all of the pool that it can.
func (p *Pool) Trim() error { return p.withHandle("trim pool", p.trim) }

// The driver counts a free as finished only when the host has synchronised with
// its stream, or with one that waited for it. Polling an event is not enough.
func (p *Pool) trim(t calls.Table, c cu.Context) error {
	p.mu.Lock()
	streams := slices.Clone(p.freeing)
	p.mu.Unlock()
	for _, s := range streams {
		tail := s.Tail()
		if err := errors.Join(p.freeStream.After(freeOp, tail), tail.WaitUninterruptibly()); err != nil {
			return err
		}
		if s.Tail().Reached() && s.CheckNotCapturing(freeOp) == nil {
			_ = s.Enqueue(freeOp, calls.Table.StreamSynchronize) // it may have closed just now
		}
	}
	if err := p.freeStream.Tail().WaitUninterruptibly(); err != nil { // so that the queue is not held meanwhile
		return err
	}
	if err := p.freeStream.Enqueue(freeOp, calls.Table.StreamSynchronize); err != nil {
		return err
	}
	return t.MemPoolTrimTo(c, p.handle, 0)
}

// freeLatency is how long a free may take to run on a stream with no other work.
const freeLatency = 5 * time.Millisecond

// trimFinished is trim without waiting for other work than frees, which a cache
// above the pool may have queued just now. It releases only the blocks that were
// freed on streams that are otherwise idle.
func (p *Pool) trimFinished(t calls.Table, c cu.Context) error {
	p.mu.Lock()
	streams := slices.Clone(p.freeing)
	p.mu.Unlock()
	briefly, cancel := context.WithTimeout(context.Background(), freeLatency)
	defer cancel()
	for _, s := range streams {
		if tail := s.Tail(); (tail.Done() || tail.Wait(briefly) == nil) && s.CheckNotCapturing(freeOp) == nil {
			_ = s.Enqueue(freeOp, synchronizeIfIdle) // it may have closed just now
		}
	}
	return t.MemPoolTrimTo(c, p.handle, 0)
}

func synchronizeIfIdle(t calls.Table, c cu.Context, h cu.Stream) error {
	if idle, err := t.StreamQuery(c, h); !idle {
		return err
	}
	return t.StreamSynchronize(c, h)
}

// poolAsCache is a Pool as a [core.MemoryCache].
type poolAsCache Pool

func (p *poolAsCache) PendingFrees() (pending []core.Mark) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, s := range p.freeing {
		if tail := s.Tail(); !markReached(tail) {
			pending = append(pending, tail)
		}
	}
	return pending
}

func (p *poolAsCache) ReleaseIdle(bool) {
	// If this fails, the call that needed the memory reports that it has none.
	// A pool that is closed can still have memory, and its handle is valid while the device is open.
	_ = p.dev.Call("trim pool", func(t calls.Table, c cu.Context) error {
		before, _, err := t.MemPoolUsage(c, p.handle)
		if err != nil || before == 0 {
			return err
		}
		if err := (*Pool)(p).trimFinished(t, c); err != nil {
			return err
		}
		after, _, err := t.MemPoolUsage(c, p.handle)
		if after < before {
			p.dev.NoteRelease()
		}
		return err
	})
}
