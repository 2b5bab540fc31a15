package alloc

import (
	"errors"
	"math"
	"sync"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/cudaerr"
)

// Meter is a [Resource] that counts what passes through it to another. It needs
// no closing.
type Meter struct{ counter counter }

// NewMeter returns a meter on upstream.
func NewMeter(upstream Resource) (*Meter, error) {
	if upstream == nil {
		return nil, cudaerr.Wrap("create meter", errNoResource)
	}
	return &Meter{counter{upstream: upstream, limit: unlimited}}, nil
}

// counterOrZero returns, for a nil Meter, a counter whose calls all fail.
func (m *Meter) counterOrZero() *counter {
	if m == nil {
		return new(counter)
	}
	return &m.counter
}

// Allocate implements [Resource].
func (m *Meter) Allocate(s *driver.Stream, size int) (Block, error) {
	return m.counterOrZero().allocate(newRequest(s, size))
}

// Free implements [Resource].
func (m *Meter) Free(b Block, after Fence) error { return m.counterOrZero().free(b, after) }

// Stats returns the meter's statistics.
func (m *Meter) Stats() Stats { return m.counterOrZero().read() }

// Limit is a [Resource] that refuses to have more than so many bytes live, with
// the error that a full GPU gives. It needs no closing.
//
// Above a [Cache] it limits the buffers that are open. Below one it limits what
// the cache takes from the driver, and the cache trims itself to stay within it.
// To count closed buffers that queued work still uses, or to wait for room, use a
// [Budget].
type Limit struct{ counter counter }

// NewLimit returns a limit on upstream.
func NewLimit(upstream Resource, bytes int64) (*Limit, error) {
	if err := checkLimit(upstream, bytes); err != nil {
		return nil, cudaerr.Wrap("create limit", err)
	}
	return &Limit{counter{upstream: upstream, limit: bytes}}, nil
}

func checkLimit(upstream Resource, bytes int64) error {
	switch {
	case upstream == nil:
		return errNoResource
	case bytes < 0:
		return cudaerr.Invalid("the limit of %d bytes is negative", bytes)
	}
	return nil
}

func (l *Limit) counterOrZero() *counter { return (*Meter)(l).counterOrZero() }

// Allocate implements [Resource].
func (l *Limit) Allocate(s *driver.Stream, size int) (Block, error) {
	return l.counterOrZero().allocate(newRequest(s, size))
}

// Free implements [Resource].
func (l *Limit) Free(b Block, after Fence) error { return l.counterOrZero().free(b, after) }

// Stats returns the limit's statistics.
func (l *Limit) Stats() Stats { return l.counterOrZero().read() }

const unlimited = math.MaxInt64

// counter is what Meter, Limit and Debug share. It passes calls upstream and keeps
// the statistics.
type counter struct {
	upstream Resource
	limit    int64

	mu       sync.Mutex
	stats    Stats
	reserved int64 // bytes being allocated now
}

func (c *counter) allocate(r request) (b Block, err error) {
	if c.upstream == nil {
		return Block{}, cudaerr.Wrap(allocateOp, errNoResource)
	}
	if err := r.check(); err != nil {
		return Block{}, err
	}
	if refusal := c.reserve(int64(r.size)); refusal != nil {
		refusal.Cached = cachedBytes(c.upstream)
		return Block{}, cudaerr.Wrap(allocateOp, refusal)
	}
	defer func() { // also if upstream panics
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.limit != unlimited {
			c.reserved -= int64(r.size)
		}
		switch {
		case b.Size > 0:
			c.stats.Allocations++
			c.stats.Live += int64(b.Size)
			c.stats.Peak = max(c.stats.Peak, c.stats.Live)
		case !errors.Is(err, errWouldBlock):
			c.stats.Failures++
		}
	}()
	b, err = allocateFrom(c.upstream, r)
	return b, cudaerr.Wrap(allocateOp, err)
}

// reserve sets size bytes aside under the limit, or says why it cannot.
func (c *counter) reserve(size int64) *OutOfMemoryError {
	if c.limit == unlimited {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if room := max(c.limit-c.stats.Live-c.reserved, 0); size > room {
		c.stats.Failures++
		return &OutOfMemoryError{Requested: size, Live: c.stats.Live, Free: room, Limited: true}
	}
	c.reserved += size
	return nil
}

func (c *counter) free(b Block, after Fence) (err error) {
	if c.upstream == nil {
		return cudaerr.Wrap(freeOp, errNoResource)
	}
	defer func() { // also if upstream panics
		if !errors.Is(err, driver.ErrInvalid) {
			c.mu.Lock()
			c.stats.Frees++
			c.stats.Live -= int64(b.Size)
			c.mu.Unlock()
		}
	}()
	return cudaerr.Wrap(freeOp, c.upstream.Free(b, after))
}

func (c *counter) read() Stats {
	c.mu.Lock()
	stats := c.stats
	c.mu.Unlock()
	stats.Cached = cachedBytes(c.upstream)
	return stats
}
