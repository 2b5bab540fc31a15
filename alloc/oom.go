package alloc

import (
	"errors"
	"fmt"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/core"
)

// OutOfMemoryError describes the memory in use, in bytes, when the driver or a
// [Limit] refused an allocation. It matches [driver.ErrOutOfMemory]; get it with
// errors.As.
type OutOfMemoryError struct {
	Requested int64
	Live      int64 // in blocks that have not been freed
	Cached    int64 // free, but in blocks too small to serve, or beyond the limit
	Free      int64 // left on the GPU, or under the limit
	Limited   bool  // a Limit refused, and not the driver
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

// limitError returns the error of a Limit within err, or nil.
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

// retryAfterTrim runs an allocation of size bytes that does not come from d's
// default cache. If the driver has no room, it trims that cache and tries once more.
func retryAfterTrim(d *core.Device, size int, allocate func() error) error {
	err := allocate()
	if !outOfMemory(err) || limitError(err) != nil {
		return err
	}
	cache, cacheErr := defaultCache.Get(d)
	if cacheErr != nil {
		return err
	}
	if cache.Stats().Cached > 0 && cache.Trim() == nil {
		err = allocate()
	}
	if e := (*OutOfMemoryError)(nil); errors.As(err, &e) {
		return err
	}
	return explainOutOfMemory(d, err, size, cache.Stats())
}
