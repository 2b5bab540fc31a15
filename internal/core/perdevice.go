package core

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/purecuda/purecuda/internal/isolate"
)

// PerDevice is a value of which every Device has its own, made on first use. The
// packages above core keep their state in them, such as the default cache.
type PerDevice[T any] struct {
	index  int // in every device's valueTable
	create func(*Device) (*T, error)
}

var perDeviceCount atomic.Int32

// NewPerDevice declares such a value, and is meant for package-level variables.
// Whatever create acquires, it must leave to an [Object] or a [Hook] to release.
func NewPerDevice[T any](create func(*Device) (*T, error)) PerDevice[T] {
	return PerDevice[T]{int(perDeviceCount.Add(1) - 1), create}
}

// Get returns d's value, and creates it if it does not exist yet. If that fails,
// the next call tries again.
func (p PerDevice[T]) Get(d *Device) (*T, error) {
	if v, ok := d.values.load(p.index).(*T); ok {
		return v, nil
	}
	return p.createOnce(d)
}

// Peek returns d's value, or nil if it does not exist yet. It is small enough to be inlined.
func (p PerDevice[T]) Peek(d *Device) *T {
	v, _ := d.values.load(p.index).(*T)
	return v
}

// GetContext is Get that returns when ctx ends. Creating the value then goes on.
func (p PerDevice[T]) GetContext(ctx context.Context, d *Device) (*T, error) {
	if v, ok := d.values.load(p.index).(*T); ok {
		return v, nil
	}
	return isolate.CallContext(ctx, func() (*T, error) { return p.createOnce(d) }, nil)
}

func (p PerDevice[T]) createOnce(d *Device) (*T, error) {
	creating := d.values.creationLock(p.index)
	creating.Lock()
	defer creating.Unlock()
	if v, ok := d.values.load(p.index).(*T); ok {
		return v, nil
	}
	v, err := p.create(d)
	if err != nil {
		return nil, err
	}
	d.values.store(p.index, v)
	return v, nil
}

// valueTable holds one device's PerDevice values. Storing one replaces the whole
// slice, so that reading needs no lock.
type valueTable struct {
	values atomic.Pointer[[]any]

	mu       sync.Mutex          // held to store a value, and guards creating
	creating map[int]*sync.Mutex // one for each value, because creating one may get another
}

// load returns the value at an index, or nil if there is none yet.
func (t *valueTable) load(index int) any {
	if values := t.values.Load(); values != nil && uint(index) < uint(len(*values)) {
		return (*values)[index]
	}
	return nil
}

func (t *valueTable) store(index int, value any) {
	t.mu.Lock()
	defer t.mu.Unlock()
	values := make([]any, perDeviceCount.Load())
	if old := t.values.Load(); old != nil {
		copy(values, *old)
	}
	values[index] = value
	t.values.Store(&values)
}

func (t *valueTable) creationLock(index int) *sync.Mutex {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.creating == nil {
		t.creating = map[int]*sync.Mutex{}
	}
	if t.creating[index] == nil {
		t.creating[index] = new(sync.Mutex)
	}
	return t.creating[index]
}
