package core

import (
	"context"
	"slices"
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

// GetContext is Get that returns when ctx ends. Creating the value then goes on.
func (p PerDevice[T]) GetContext(ctx context.Context, d *Device) (*T, error) {
	if v, ok := d.values.load(p.index).(*T); ok {
		return v, nil
	}
	return isolate.CallContext(ctx, func() (*T, error) { return p.createOnce(d) }, nil)
}

// load returns the value at an index, or nil if there is none yet.
func (t *valueTable) load(index int) any {
	if cells := t.cells.Load(); cells != nil && index < len(*cells) {
		return (*cells)[index].value.Load()
	}
	return nil
}

func (p PerDevice[T]) createOnce(d *Device) (*T, error) {
	cell := d.values.cell(p.index)
	cell.creating.Lock()
	defer cell.creating.Unlock()
	if v, ok := cell.value.Load().(*T); ok {
		return v, nil
	}
	v, err := p.create(d)
	if err != nil {
		return nil, err
	}
	cell.value.Store(v)
	return v, nil
}

// valueTable holds one device's PerDevice values. It grows by replacing its
// slice, so that reading needs no lock.
type valueTable struct {
	growing sync.Mutex
	cells   atomic.Pointer[[]*valueCell]
}

// valueCell has a lock of its own, because creating one value may get another.
type valueCell struct {
	creating sync.Mutex
	value    atomic.Value
}

// cell returns the cell at an index, and grows the table to reach it.
func (t *valueTable) cell(index int) *valueCell {
	t.growing.Lock()
	defer t.growing.Unlock()
	var cells []*valueCell
	if old := t.cells.Load(); old != nil {
		cells = slices.Clip(*old)
	}
	for len(cells) <= index {
		cells = append(cells, new(valueCell))
	}
	t.cells.Store(&cells)
	return cells[index]
}
