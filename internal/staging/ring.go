package staging

import (
	"context"
	"slices"
	"sync"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/core"
)

const (
	// SlotSize is the most that one copy by the GPU moves. Each copy has a fixed
	// cost of about 2 µs, which at this size is 3% of the bus.
	SlotSize = 4 << 20

	// slots bounds the ring. A transfer may take a slot while fewer than these are busy:
	slots      = 16 // its only one
	spareLimit = 12 // a further one
	blindLimit = 8  // one that will queue behind other work, for who knows how long
)

// ring is a context's pinned memory, which grows a slot at a time.
type ring struct {
	keeper *core.Device

	mu      sync.Mutex
	busy    int          // slots that are taken or cooling
	free    []*slot      // the most recently used last, as it may still be in cache
	cooling []*slot      // given back before their stream was done with them
	queue   []chan *slot // transfers that have no slot, in order of arrival
}

// slot is a piece of the ring. It is pinned when first taken.
type slot struct {
	mem  []byte
	addr cu.DevicePtr
	mark core.Mark // after its stream's last use of it
}

var rings = core.NewSlot(func(keeper *core.Device) (*ring, error) { return &ring{keeper: keeper}, nil })

// try takes a slot if fewer than limit are busy and nobody is waiting, or returns nil.
func (r *ring) try(limit int) (*slot, error) {
	r.mu.Lock()
	s := r.take(limit)
	r.mu.Unlock()
	return r.pin(s)
}

// lend takes a slot for a reader or writer, which may keep it for any time. So
// it is never one of the last, and never waited for.
func (r *ring) lend() (*slot, error) {
	s, err := r.try(spareLimit)
	if s == nil && err == nil {
		err = ErrCrowded
	}
	return s, err
}

// wait takes a slot in turn.
func (r *ring) wait(ctx context.Context) (*slot, error) {
	r.mu.Lock()
	if s := r.take(slots); s != nil {
		r.mu.Unlock()
		return r.pin(s)
	}
	turn := make(chan *slot, 1)
	r.queue = append(r.queue, turn)
	for _, s := range r.cooling {
		go r.watch(s)
	}
	r.cooling = nil
	r.mu.Unlock()

	select {
	case s := <-turn:
		return r.pin(s)
	case <-ctx.Done():
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if i := slices.Index(r.queue, turn); i >= 0 {
		r.queue = slices.Delete(r.queue, i, i+1)
	} else {
		r.handOn(<-turn)
	}
	return nil, ctx.Err()
}

func (r *ring) take(limit int) *slot {
	if len(r.queue) > 0 {
		return nil
	}
	// Asking the driver costs a microsecond, which is better than growing or refusing.
	r.cooling = slices.DeleteFunc(r.cooling, func(s *slot) bool {
		short := len(r.free) == 0 || r.busy >= limit
		cool := s.mark.Reached()
		if !cool && short {
			cool, _ = s.mark.Poll() // the transfer meets a fault by itself
		}
		if cool {
			r.handOn(s)
		}
		return cool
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

// pin gives a new slot its memory, which lasts as long as the context.
func (r *ring) pin(s *slot) (*slot, error) {
	if s == nil || s.mem != nil {
		return s, nil
	}
	err := r.keeper.Call("pin staging memory", func(t calls.Table, c cu.Context) error {
		mem, err := t.MemHostAlloc(c, SlotSize, calls.HostPortable|calls.HostDeviceMap)
		if err != nil {
			return err
		}
		free := r.keeper.OnClose(core.Supplies, func() error { return t.MemFreeHost(c, mem) })
		if s.addr, err = t.MemHostGetDevicePointer(c, mem); err != nil {
			_ = free.Run() // the first error says more
			return err
		}
		s.mem = mem
		return nil
	})
	if err != nil {
		r.give(s)
		return nil, err
	}
	return s, nil
}

// give returns a slot, to be used again once its mark has been passed.
func (r *ring) give(s *slot) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case s.mark.Reached():
		r.handOn(s)
	case len(r.queue) > 0:
		go r.watch(s)
	default:
		r.cooling = append(r.cooling, s)
	}
}

// watch cools a slot that somebody is waiting for. If the driver cannot say
// when it is safe, a new one takes its place.
func (r *ring) watch(s *slot) {
	if s.mark.Settle() != nil {
		s = new(slot)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.handOn(s)
}

// handOn passes a slot that nothing uses to the first in the queue, or frees it.
func (r *ring) handOn(s *slot) {
	s.mark = core.Mark{}
	if len(r.queue) > 0 {
		r.queue[0] <- s
		r.queue = r.queue[1:]
		return
	}
	r.busy--
	if s.mem != nil {
		r.free = append(r.free, s)
	}
}
