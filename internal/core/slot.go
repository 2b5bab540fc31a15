package core

import (
	"sync"
	"sync/atomic"
)

const maxSlots = 12

var slotsTaken atomic.Int32

type slot struct {
	mu    sync.Mutex
	value atomic.Value
}

// Slot is a place in every Device for a value that a higher package makes on
// first use, such as the default cache.
type Slot[T any] struct {
	index  int32
	create func(*Device) (*T, error)
}

// NewSlot reserves a slot, and is for package-level variables. What create
// makes is released through the device's ledger or hooks.
func NewSlot[T any](create func(*Device) (*T, error)) Slot[T] {
	return Slot[T]{slotsTaken.Add(1) - 1, create}
}

// Get returns d's value, making it if need be. A failure is not remembered.
func (s Slot[T]) Get(d *Device) (*T, error) {
	if v, ok := d.slots[s.index].value.Load().(*T); ok {
		return v, nil
	}
	return s.fill(d)
}

func (s Slot[T]) fill(d *Device) (*T, error) {
	place := &d.slots[s.index]
	place.mu.Lock()
	defer place.mu.Unlock()
	if v, ok := place.value.Load().(*T); ok {
		return v, nil
	}
	v, err := s.create(d)
	if err != nil {
		return nil, err
	}
	place.value.Store(v)
	return v, nil
}
