package alloc

import (
	"errors"
	"sync"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
)

// This file ends a Pool without destroying the driver's. While other pools are in use,
// cuMemPoolDestroy can read freed host memory and crash the process (driver 580). That
// is likely if frees are still queued, and rare but possible if none is. So a closed
// pool is only emptied, and its handle serves the next one. Handles are destroyed
// with the context, when nothing else is running.

const closePoolOp = "close pool"

// Close refuses further allocation, and does not wait. Blocks that are live stay
// valid, and the pool's memory goes back when the last of them has been freed.
func (p *Pool) Close() error {
	if !p.valid() {
		return cudaerr.Wrap(closePoolOp, errNoResource)
	}
	p.mu.Lock()
	p.closed = true
	p.refs++
	p.mu.Unlock()
	return cudaerr.Wrap(closePoolOp, p.unref())
}

// unref drops a reference, and empties a closed pool with the last.
func (p *Pool) unref() error {
	p.mu.Lock()
	p.refs--
	last := p.closed && p.refs == 0 && !p.emptied
	p.emptied = p.emptied || last
	p.mu.Unlock()
	switch {
	case !last:
		return nil
	case len((*poolAsCache)(p).PendingFrees()) == 0:
		return p.emptyWith(p.trimFinished)
	}
	p.dev.InBackground(func() { _ = p.emptyWith(p.trim) }) // nobody is left to take an error
	return nil
}

func (p *Pool) emptyWith(trim func(calls.Table, cu.Context) error) error {
	err := p.dev.Call(closePoolOp, trim)
	if errors.Is(err, cudaerr.ErrClosed) {
		return nil // the device releases the pool, once its streams have finished
	}
	return errors.Join(p.dev.IgnoreIfFaulted(err), p.hook.Run())
}

// release runs once, and finds live blocks only if the device is closing.
func (p *Pool) release() error {
	p.dev.RemoveCache((*poolAsCache)(p))
	t, c := p.dev.Calls()
	errs := []error{p.freeStream.Close()}
	p.mu.Lock()
	defer p.mu.Unlock()
	for addr := range p.live {
		errs = append(errs, t.MemFree(c, addr))
	}
	p.closed, p.emptied, p.stats.Live = true, true, 0
	errs = append(errs, t.MemPoolTrimTo(c, p.handle, 0))
	p.idle.put(p.handle, p.threshold)
	return errors.Join(errs...)
}

// idlePools is the driver's pools of one context that no Pool has, by release threshold.
type idlePools struct {
	mu      sync.Mutex
	handles map[int64][]cu.MemoryPool
}

var contextIdlePools = core.NewPerDevice(func(owner *core.Device) (*idlePools, error) {
	idle := &idlePools{handles: map[int64][]cu.MemoryPool{}}
	return idle, owner.Call(createPoolOp, func(t calls.Table, c cu.Context) error {
		owner.OnClose(core.Suppliers, func() error { return idle.destroy(t, c) })
		return nil
	})
})

// take returns an idle pool, or else a new one.
func (idle *idlePools) take(d *core.Device, threshold int64) (cu.MemoryPool, error) {
	idle.mu.Lock()
	if handles := idle.handles[threshold]; len(handles) > 0 {
		defer idle.mu.Unlock()
		idle.handles[threshold] = handles[1:]
		return handles[0], nil
	}
	idle.mu.Unlock()
	t, c := d.Calls()
	return core.RetryOutOfMemory(d, func() (cu.MemoryPool, error) { return t.MemPoolCreate(c, d.GPU(), uint64(threshold)) })
}

func (idle *idlePools) put(handle cu.MemoryPool, threshold int64) {
	idle.mu.Lock()
	defer idle.mu.Unlock()
	idle.handles[threshold] = append(idle.handles[threshold], handle)
}

func (idle *idlePools) destroy(t calls.Table, c cu.Context) error {
	idle.mu.Lock()
	defer idle.mu.Unlock()
	var errs []error
	for _, handles := range idle.handles {
		for _, handle := range handles {
			errs = append(errs, t.MemPoolDestroy(c, handle))
		}
	}
	return errors.Join(errs...)
}
