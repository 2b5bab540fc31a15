package staging

import (
	"container/list"
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/isolate"
)

const (
	// SlotSize is the most that one copy by the GPU moves. Each copy has a fixed
	// cost of about 2 µs, which at this size is 3% of the bus.
	SlotSize = 4 << 20

	// A transfer may take a slot only while fewer than this many are busy. Which limit
	// applies depends on the slot:
	maxSlots           = 16 // the transfer's first; this is also the size of the ring
	extraSlotLimit     = 12 // an additional one, or one for a reader or writer
	blockedStreamLimit = 8  // one whose copy will wait, indefinitely, behind other work on its stream
)

// ring is a context's pool of pinned staging memory. It grows one slot at a time.
type ring struct {
	owner  *core.Device
	pinned atomic.Int64 // bytes

	mu       sync.Mutex
	busy     int       // slots that are held by a transfer or in flight
	free     []*slot   // the most recently used last, as it may still be in cache
	inFlight []*slot   // released while a queued GPU copy still uses them
	waiters  list.List // of chan *slot: transfers that have no slot, in order of arrival
}

// slot is one staging buffer. Its memory is allocated when it is first taken.
type slot struct {
	mem  []byte
	addr cu.DevicePtr
	mark core.Mark // just after the last GPU copy that uses it
}

var rings = core.NewPerDevice(func(owner *core.Device) (*ring, error) { return &ring{owner: owner}, nil })

// PinnedBytes returns how much memory the ring of d's context has pinned.
func PinnedBytes(d *core.Device) int64 {
	r, _ := rings.Get(d.ContextOwner()) // making an empty ring cannot fail
	return r.pinned.Load()
}

// tryAcquire takes a slot if fewer than limit are busy and nobody is waiting, or returns nil.
func (r *ring) tryAcquire(ctx context.Context, limit int) (*slot, error) {
	r.mu.Lock()
	s := r.takeLocked(limit)
	r.mu.Unlock()
	return r.pin(ctx, s)
}

// acquireForIO takes a slot for a reader or writer, which may hold it indefinitely. It
// therefore leaves the last slots to other transfers, and returns ErrRingBusy instead of
// waiting.
func (r *ring) acquireForIO(ctx context.Context) (*slot, error) {
	s, err := r.tryAcquire(ctx, extraSlotLimit)
	if s == nil && err == nil {
		err = ErrRingBusy
	}
	return s, err
}

// acquire takes a slot, waiting in first-come order if all are busy.
func (r *ring) acquire(ctx context.Context) (*slot, error) {
	r.mu.Lock()
	if s := r.takeLocked(maxSlots); s != nil {
		r.mu.Unlock()
		return r.pin(ctx, s)
	}
	ready := make(chan *slot, 1)
	place := r.waiters.PushBack(ready)
	for _, s := range r.inFlight {
		go r.recycleWhenDone(s)
	}
	r.inFlight = nil
	r.mu.Unlock()

	select {
	case s := <-ready:
		return r.pin(ctx, s)
	case <-ctx.Done():
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	select {
	case s := <-ready:
		r.recycle(s)
	default:
		r.waiters.Remove(place)
	}
	return nil, ctx.Err()
}

func (r *ring) takeLocked(limit int) *slot {
	if r.waiters.Len() > 0 {
		return nil
	}
	// Reclaim the slots whose copies have finished. Polling the driver costs a
	// microsecond, so it is done only when the alternative is to grow or refuse.
	r.inFlight = slices.DeleteFunc(r.inFlight, func(s *slot) bool {
		scarce := len(r.free) == 0 || r.busy >= limit
		done := s.mark.Reached()
		if !done && scarce {
			done, _ = s.mark.Poll() // the transfer's next driver call reports any fault
		}
		if done {
			r.recycle(s)
		}
		return done
	})
	if r.busy >= limit {
		return nil
	}
	r.busy++
	n := len(r.free)
	if n == 0 {
		return new(slot)
	}
	s := r.free[n-1]
	r.free = r.free[:n-1]
	return s
}

// pin gives a new slot its memory, which lasts as long as the context. If it fails,
// the slot goes back to the ring.
func (r *ring) pin(ctx context.Context, s *slot) (*slot, error) {
	if s == nil || s.mem != nil {
		return s, nil
	}
	var claimed atomic.Bool // by allocate, which then disposes of s
	pinned, err := isolate.CallContext(ctx, func() (*slot, error) {
		if claimed.Swap(true) {
			return nil, ctx.Err()
		}
		return r.allocate(s)
	}, r.release)
	if !claimed.Swap(true) {
		r.release(s)
	}
	return pinned, err
}

func (r *ring) allocate(s *slot) (*slot, error) {
	err := r.owner.Call("pin staging memory", func(t calls.Table, c cu.Context) error {
		mem, err := core.RetryOutOfMemory(r.owner, func() ([]byte, error) { // the GPU needs page tables for it
			return t.MemHostAlloc(c, SlotSize, calls.HostPortable|calls.HostDeviceMap)
		})
		if err != nil {
			return err
		}
		free := r.owner.OnClose(core.Suppliers, func() error { return t.MemFreeHost(c, mem) })
		if s.addr, err = t.MemHostGetDevicePointer(c, mem); err != nil {
			_ = free.Run() // report the first error
			return err
		}
		s.mem = mem
		r.pinned.Add(SlotSize)
		return nil
	})
	if err != nil {
		r.release(s)
		return nil, err
	}
	return s, nil
}

// release returns a slot to the ring. It is reused once the stream has passed its mark.
func (r *ring) release(s *slot) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case s.mark.Reached():
		r.recycle(s)
	case r.waiters.Len() > 0:
		go r.recycleWhenDone(s)
	default:
		r.inFlight = append(r.inFlight, s)
	}
}

// recycleWhenDone waits for an in-flight slot on behalf of the waiters, and then
// recycles it. If the wait fails the GPU may still be using the slot, so a new one
// replaces it.
func (r *ring) recycleWhenDone(s *slot) {
	if s.mark.WaitUninterruptibly() != nil {
		s = new(slot)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.recycle(s)
}

// recycle gives an unused slot to the first waiter, or puts it on the free list. The
// caller holds mu.
func (r *ring) recycle(s *slot) {
	s.mark = core.Mark{}
	if r.waiters.Len() > 0 {
		r.waiters.Remove(r.waiters.Front()).(chan *slot) <- s
		return
	}
	r.busy--
	if s.mem != nil {
		r.free = append(r.free, s)
	}
}
