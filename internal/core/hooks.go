package core

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"sync"
)

// Stage is when a hook runs. All come after the device's streams have finished
// and its objects have been released.
type Stage int

// The stages, in order. Within a stage, the newest hook runs first.
const (
	Caches    Stage = iota // give cached memory back to its supplier
	Suppliers              // give memory and pools back to the driver
	stages
)

// Hook is a clean-up function that runs once: when Run is called, or else when its
// device is closed.
type Hook struct {
	dev   *Device
	stage Stage
	id    uint64
	once  sync.Once
	fn    func() error
}

// OnClose adds a hook. The caller is between Enter and Leave.
func (d *Device) OnClose(stage Stage, fn func() error) *Hook {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.lastHook++
	h := &Hook{dev: d, stage: stage, id: d.lastHook, fn: fn}
	if d.hooks[stage] == nil {
		d.hooks[stage] = map[*Hook]struct{}{}
	}
	d.hooks[stage][h] = struct{}{}
	return h
}

// Run runs the hook if nobody has, and returns once it has finished.
func (h *Hook) Run() (err error) {
	h.once.Do(func() {
		err = h.dev.IgnoreIfFaulted(h.fn())
		h.dev.mu.Lock()
		delete(h.dev.hooks[h.stage], h)
		h.dev.mu.Unlock()
	})
	return err
}

func (d *Device) runHooks() error {
	var errs []error
	for stage := range stages {
		d.mu.Lock()
		hooks := slices.SortedFunc(maps.Keys(d.hooks[stage]), func(a, b *Hook) int { return cmp.Compare(b.id, a.id) })
		d.mu.Unlock()
		for _, h := range hooks {
			errs = append(errs, h.Run())
		}
	}
	return errors.Join(errs...)
}

// InBackground runs the rest of a clean-up that has to wait for the GPU on a goroutine
// of its own.
func (d *Device) InBackground(cleanUp func()) {
	d.background.Add(1)
	go func() {
		defer d.background.Add(-1)
		cleanUp()
	}()
}
