package core

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/purecuda/purecuda/driver/cu"
)

// MemoryCache is something that keeps freed GPU memory for reuse, and can return
// it to the driver when another call runs out.
type MemoryCache interface {
	MemoryUser

	// ReleaseIdle releases the memory that no queued work uses, without waiting for
	// any, and calls [Device.NoteRelease] if there was some. If nested is set, the
	// caller may have been called by a user's resource, so no user's code may run.
	ReleaseIdle(nested bool)

	// PendingFrees returns the work that keeps the rest of its memory from being idle.
	PendingFrees() []Mark
}

// cacheList lists the caches of all the Devices in one context.
type cacheList struct {
	mu       sync.Mutex
	caches   []MemoryCache // oldest first
	releases atomic.Uint64
}

// AddCache lists a cache of the memory of d's GPU, until RemoveCache.
func (d *Device) AddCache(c MemoryCache) {
	l := &d.primary.caches
	l.mu.Lock()
	defer l.mu.Unlock()
	l.caches = append(l.caches, c)
}

// RemoveCache undoes AddCache.
func (d *Device) RemoveCache(c MemoryCache) {
	l := &d.primary.caches
	l.mu.Lock()
	defer l.mu.Unlock()
	l.caches = slices.DeleteFunc(l.caches, func(other MemoryCache) bool { return other == c })
}

// Caches returns the caches of d's GPU, newest first. A cache is newer than one
// that it takes memory from, so releasing in this order reaches the driver.
func (d *Device) Caches() []MemoryCache {
	l := &d.primary.caches
	l.mu.Lock()
	defer l.mu.Unlock()
	caches := slices.Clone(l.caches)
	slices.Reverse(caches)
	return caches
}

// NoteRelease records that a cache has released memory.
func (d *Device) NoteRelease() { d.primary.caches.releases.Add(1) }

// Releases counts the calls of NoteRelease on d's GPU.
func (d *Device) Releases() uint64 { return d.primary.caches.releases.Load() }

// maxRetries bounds the attempts of a call that can never fit, while other
// goroutines keep refilling the caches.
const maxRetries = 8

// RetryOutOfMemory runs fn. If the driver has no memory for it, it releases the
// idle memory of every cache on d's GPU, and runs fn again. It never waits for
// queued work.
//
// A failed fn must have had no effect. The caller holds no stream's lock.
func (d *Device) RetryOutOfMemory(fn func() error) error { return d.retry(false, fn) }

// RetryOutOfMemoryNested is RetryOutOfMemory for a resource's Allocate, which a
// user's resource may have called while holding a lock of its own.
func (d *Device) RetryOutOfMemoryNested(fn func() error) error { return d.retry(true, fn) }

// RetryOutOfMemory is [Device.RetryOutOfMemory] for a call that has a result.
func RetryOutOfMemory[T any](d *Device, fn func() (T, error)) (result T, err error) {
	err = d.retry(false, func() (err error) {
		result, err = fn()
		return err
	})
	return result, err
}

func (d *Device) retry(nested bool, fn func() error) error {
	for retries := 0; ; retries++ {
		before := d.Releases() // what another goroutine releases meanwhile serves too
		err := fn()
		if err == nil || retries == maxRetries || !errors.Is(err, cu.ErrorOutOfMemory) {
			return err
		}
		for _, c := range d.Caches() {
			c.ReleaseIdle(nested)
		}
		if d.Releases() == before {
			return err
		}
	}
}
