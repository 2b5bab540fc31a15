package alloc

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/core"
)

// OutOfMemoryError describes the memory in use, in bytes, when the driver, a
// [Limit] or a [Budget] refused an allocation. It matches [driver.ErrOutOfMemory];
// get it with errors.As.
type OutOfMemoryError struct {
	Requested int64
	Live      int64 // in blocks that have not been freed
	Cached    int64 // free, but in blocks too small to serve, or beyond the limit
	Free      int64 // left under the limit, or on the GPU as [driver.Device.MemoryInfo] says
	Limited   bool  // a Limit or Budget refused, and not the driver
}

func (e *OutOfMemoryError) Error() string {
	where := "on the GPU"
	if e.Limited {
		where = "under the limit"
	}
	return fmt.Sprintf("out of memory: requested %s, with %s live, %s cached and %s free %s",
		formatBytes(e.Requested), formatBytes(e.Live), formatBytes(e.Cached), formatBytes(e.Free), where)
}

// Unwrap returns [driver.ErrOutOfMemory].
func (e *OutOfMemoryError) Unwrap() error { return driver.ErrOutOfMemory }

func formatBytes(n int64) string {
	if n < 1<<10 {
		return fmt.Sprintf("%d B", n)
	}
	size, units := float64(n)/(1<<10), "KMGTPE"
	for size >= 1<<10 {
		size, units = size/(1<<10), units[1:]
	}
	return fmt.Sprintf("%.1f %ciB", size, units[0])
}

func outOfMemory(err error) bool { return errors.Is(err, driver.ErrOutOfMemory) }

// limitError returns the error of a Limit or Budget within err, or nil.
func limitError(err error) *OutOfMemoryError {
	var e *OutOfMemoryError
	if errors.As(err, &e) && e.Limited {
		return e
	}
	return nil
}

// explainOutOfMemory replaces an out-of-memory error by one with the caller's
// statistics. It returns other errors unchanged.
func explainOutOfMemory(d *core.Device, err error, size int, stats Stats) error {
	if !outOfMemory(err) {
		return err
	}
	e := &OutOfMemoryError{Requested: int64(size), Live: stats.Live, Cached: stats.Cached}
	if refusal := limitError(err); refusal != nil {
		e.Free, e.Limited = refusal.Free, true
		return e
	}
	e.Free, _, _ = bridge.PublicDevice(d).MemoryInfo() // if this fails too, the first error matters more
	return e
}

// explainGPUFull adds the default cache's statistics to an out-of-memory error that
// has none. It returns other errors unchanged.
func explainGPUFull(d *core.Device, err error, size int) error {
	if e := (*OutOfMemoryError)(nil); !outOfMemory(err) || errors.As(err, &e) {
		return err
	}
	cache, _ := defaultCache.Get(d) // a nil one has zero statistics
	return explainOutOfMemory(d, err, size, cache.Stats())
}

// retryWithCaches is for an allocation that has failed with err. If the GPU is
// full, it has the GPU's caches release their memory as the work that uses it
// finishes, and tries again whenever they have released some. It leaves out skip,
// a cache that has done all that by itself.
func retryWithCaches(ctx context.Context, d *core.Device, skip core.MemoryCache, err error, allocate func() error) error {
	gpuFull := func() bool { return outOfMemory(err) && limitError(err) == nil }
	if !gpuFull() {
		return err
	}
	caches := slices.DeleteFunc(d.Caches(), func(c core.MemoryCache) bool { return c == skip })
	// What one cache releases may become a pending free of the one below it, so
	// there is a second round.
	for range min(len(caches), 2) {
		var pending []core.Mark
		for _, c := range caches {
			pending = append(pending, c.PendingFrees()...)
		}
		for {
			if releaseIdleOf(d, caches) {
				err = allocate()
			}
			if !gpuFull() {
				return err
			}
			if len(pending) == 0 {
				break
			}
			var waitErr error
			if pending, waitErr = waitForAny(ctx, pending); waitErr != nil {
				return waitErr
			}
		}
	}
	return err
}

// releaseIdleOf has the caches release their idle memory, and reports whether any
// memory of d's GPU was released meanwhile.
func releaseIdleOf(d *core.Device, caches []core.MemoryCache) bool {
	before := d.Releases()
	for _, c := range caches {
		c.ReleaseIdle(false)
	}
	return d.Releases() != before
}
