package alloc

import (
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/core"
)

// fillNew sets every byte of a new block. For device memory it queues that on s.
// Memory that the CPU can reach is filled before it returns.
func fillNew(op string, s *core.Stream, b Block, value byte) error {
	if b.Kind == DeviceMemory {
		return queueFill(op, s, b.Addr, b.Size, value)
	}
	// A device that closes meanwhile would take the memory away.
	return s.Device().Call(op, func(t calls.Table, _ cu.Context) error {
		if b.Kind == ManagedMemory {
			// On some systems the CPU faults on managed memory while any kernel runs.
			concurrent, err := t.DeviceGetAttribute(s.Device().GPU(), cu.DeviceAttributeConcurrentManagedAccess)
			if err != nil {
				return err
			}
			if concurrent == 0 {
				if err := queueFill(op, s, b.Addr, b.Size, value); err != nil {
					return err
				}
				return s.Tail().WaitUninterruptibly()
			}
		}
		if value == 0 {
			clear(b.Host)
			return nil
		}
		for i := range b.Host {
			b.Host[i] = value
		}
		return nil
	})
}

func queueFill(op string, s *core.Stream, addr cu.DevicePtr, size int, value byte, uses ...*core.Object) error {
	return s.Enqueue(op, func(t calls.Table, c cu.Context, h cu.Stream) error {
		return t.MemsetAsync(c, addr, uint32(value), 1, size, h)
	}, uses...)
}
