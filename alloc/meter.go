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
	return m.counterOrZero().allocate(s, size)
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
type Limit struct{ counter counter }

// NewLimit returns a limit on upstream.
func NewLimit(upstream Resource, bytes int64) (*Limit, error) {
	const op = "create limit"
	switch {
	case upstream == nil:
		return nil, cudaerr.Wrap(op, errNoResource)
	case bytes < 0:
		return nil, cudaerr.Wrap(op, cudaerr.Invalid("the limit of %d bytes is negative", bytes))
	}
	return &Limit{counter{upstream: upstream, limit: bytes}}, nil
}

func (l *Limit) counterOrZero() *counter { return (*Meter)(l).counterOrZero() }

// Allocate implements [Resource].
func (l *Limit) Allocate(s *driver.Stream, size int) (Block, error) {
	return l.counterOrZero().allocate(s, size)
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

func (c *counter) allocate(s *driver.Stream, size int) (Block, error) {
	if c.upstream == nil {
		return Block{}, cudaerr.Wrap(allocateOp, errNoResource)
	}
	if err := checkRequest(s, size); err != nil {
		return Block{}, err
	}
	if refusal := c.reserve(int64(size)); refusal != nil {
		refusal.Cached = cachedBytes(c.upstream)
		return Block{}, cudaerr.Wrap(allocateOp, refusal)
	}
	b, err := allocateFrom(c.upstream, s, size)

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.limit != unlimited {
		c.reserved -= int64(size)
	}
	if err != nil {
		c.stats.Failures++
		return Block{}, cudaerr.Wrap(allocateOp, err)
	}
	c.stats.Allocations++
	c.stats.Live += int64(b.Size)
	c.stats.Peak = max(c.stats.Peak, c.stats.Live)
	return b, nil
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

func (c *counter) free(b Block, after Fence) error {
	if c.upstream == nil {
		return cudaerr.Wrap(freeOp, errNoResource)
	}
	err := c.upstream.Free(b, after)
	if !errors.Is(err, driver.ErrInvalid) {
		c.mu.Lock()
		c.stats.Frees++
		c.stats.Live -= int64(b.Size)
		c.mu.Unlock()
	}
	return cudaerr.Wrap(freeOp, err)
}

func (c *counter) read() Stats {
	c.mu.Lock()
	stats := c.stats
	c.mu.Unlock()
	stats.Cached = cachedBytes(c.upstream)
	return stats
}
