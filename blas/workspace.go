package blas

import (
	"cmp"
	"sync"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/core"
)

// withWorkspace calls enqueue, which queues work on s, with size bytes that nothing else
// uses until that work has run. If owner is not nil, the work must declare that it uses it.
func withWorkspace(s *core.Stream, size int, enqueue func(addr cu.DevicePtr, owner *core.Object) error) error {
	public := bridge.PublicStream(s)
	switch {
	case size == 0:
		return enqueue(0, nil)

	case s.Capturing(): // the graph must keep the workspace, so it is a buffer
		buf, err := alloc.Make[byte](public, size, alloc.Temporary())
		if err != nil {
			return err
		}
		return cmp.Or(enqueue(buf.Addr(), core.SpanOf(buf).Object()), buf.Close())

	case size <= slotSize:
		all, err := workspaceSlots.Get(s.Device().ContextOwner())
		if err != nil {
			return err
		}
		if slot := &all[s.ID()%slotCount]; slot.tryLock(s) {
			defer slot.unlock(s)
			return enqueue(slot.addr, nil)
		}
	}

	// This takes a bare block, because a buffer would cost a Go allocation.
	cache, err := alloc.DefaultCache(bridge.PublicDevice(s.Device()))
	if err != nil {
		return err
	}
	block, err := cache.Allocate(public, size)
	if err != nil {
		return err
	}
	err = enqueue(block.Addr, nil)
	return cmp.Or(err, cache.Free(block, alloc.FenceOn(public)))
}

// Most workspaces are small and belong to short products, where the time to get one from the
// cache shows. So a context keeps a few, and a stream uses the same one again and again.
const (
	slotCount = 16
	slotSize  = 128 << 10
)

// A slot is one of those workspaces.
type slot struct {
	addr cu.DevicePtr

	mu      sync.Mutex // held while work that uses it is being queued
	lastUse core.Mark
}

var workspaceSlots = core.NewPerDevice(func(owner *core.Device) (*[slotCount]slot, error) {
	slots := new([slotCount]slot)
	return slots, owner.Call("allocate workspace", func(t calls.Table, c cu.Context) error {
		base, err := core.RetryOutOfMemory(owner, func() (cu.DevicePtr, error) { return t.MemAlloc(c, slotCount*slotSize) })
		if err != nil {
			return err
		}
		owner.OnClose(core.Suppliers, func() error { return t.MemFree(c, base) })
		for i := range slots {
			slots[i].addr = base + cu.DevicePtr(i*slotSize)
		}
		return nil
	})
})

// tryLock takes the slot for work on s, unless another goroutine has it or another stream's work
// may still use it. It never waits, so streams that share a slot stay independent.
func (w *slot) tryLock(s *core.Stream) bool {
	if !w.mu.TryLock() {
		return false
	}
	if w.lastUse.Stream() == s || w.lastUse.Reached() {
		return true
	}
	w.mu.Unlock()
	return false
}

func (w *slot) unlock(s *core.Stream) {
	w.lastUse = s.Tail()
	w.mu.Unlock()
}
