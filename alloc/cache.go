package alloc

import (
	"sync"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/fit"
)

// Cache is a [Resource] that takes large segments from another, cuts blocks from
// them, and keeps what is freed for reuse. Free never waits, and an Allocate that
// finds a free block does not call the driver.
//
// Device memory that one stream is still using is reused at once on that stream.
// Other streams get it when that work has finished, and so does everyone if
// several streams were using it or the CPU can reach it.
//
// Directly over a [Supplier] of device memory, in a process that sees one GPU, it
// maps large blocks into one range of addresses instead, which wastes less.
//
// Memory goes back only on [Cache.Trim], on Close, and when the upstream resource
// is out of memory. Allocate then waits for the work that holds up freed blocks,
// trims, and tries once more.
type Cache struct {
	dev      *core.Device
	upstream Resource
	hook     *core.Hook
	builtIn  bool // it is the device's default

	lanes [core.Shards]lane

	growing sync.Mutex // keeps goroutines that miss together from each adding a segment

	// mu is taken before any lane's lock, and never held across a call to the driver
	// or upstream.
	mu       sync.Mutex
	closed   bool
	gone     bool   // all its memory has gone back, or will with the device
	arena    *arena // nil until a large block needs it
	onHost   bool   // the CPU could reach the latest segment
	heap     heap
	segments map[*segment]struct{}
	lastAge  uint64
	tally    tally

	reserved, peak, failures int64
}

// NewCache returns a cache over upstream for the streams of dev. The caller
// closes it, or leaves that to the device.
func NewCache(dev *driver.Device, upstream Resource) (*Cache, error) {
	const op = "create cache"
	d := (*core.Device)(dev)
	if err := d.Enter(op); err != nil {
		return nil, err
	}
	defer d.Leave()
	if upstream == nil {
		return nil, core.Wrap(op, errNoResource)
	}
	c := &Cache{dev: d, upstream: upstream, segments: map[*segment]struct{}{}}
	c.heap.ordered = map[*core.Stream]*pieceList{}
	for i := range c.lanes {
		c.lanes[i].mu = d.ShardLock(uint8(i))
	}
	c.hook = d.OnClose(core.Caches, c.abandon)
	return c, nil
}

var defaultCache = core.NewSlot(func(d *core.Device) (*Cache, error) {
	supplier, err := NewSupplier((*driver.Device)(d), DeviceMemory)
	if err != nil {
		return nil, err
	}
	c, err := NewCache((*driver.Device)(d), supplier)
	if err == nil {
		c.builtIn = true
	}
	return c, err
})

// DefaultCache returns the cache of device memory that [Make] uses on the
// streams of dev unless told otherwise. Only the device closes it.
func DefaultCache(dev *driver.Device) (*Cache, error) {
	const op = "get default cache"
	d := (*core.Device)(dev)
	if err := d.Check(op); err != nil {
		return nil, err
	}
	c, err := defaultCache.Get(d)
	return c, core.Wrap(op, err)
}

func (c *Cache) valid() bool { return c != nil && c.dev != nil }

// Allocate implements [Resource].
func (c *Cache) Allocate(s *driver.Stream, size int) (Block, error) {
	if !c.valid() {
		return Block{}, core.Wrap(allocateOp, errNoResource)
	}
	if err := checkRequestOn(c.dev, s, size); err != nil {
		return Block{}, err
	}
	p, err := c.lend((*core.Stream)(s), size)
	if err != nil {
		return Block{}, core.Wrap(allocateOp, err)
	}
	b := p.Tag.segment.part(p.Offset, size)
	b.piece, b.serial = p, p.Tag.serial
	return b, nil
}

// lend is Allocate once the arguments have been checked.
func (c *Cache) lend(s *core.Stream, size int) (p *piece, err error) {
	l := &c.lanes[s.Shard()]
	l.mu.Lock()
	p = l.take(s, fit.Round(size))
	l.mu.Unlock()
	if p == nil {
		if p, err = c.miss(s, size); err != nil {
			return nil, err
		}
	}
	p.Tag.lane = s.Shard()
	return p, nil
}

// Free implements [Resource].
func (c *Cache) Free(b Block, after Fence) error {
	if !c.valid() {
		return core.Wrap(freeOp, errNoResource)
	}
	if p := b.piece; p == nil || p.Tag.serial != b.serial || p.Tag.segment.cache != c {
		return core.Wrap(freeOp, errNotLive(b))
	}
	return core.Wrap(freeOp, c.takeBack(b.piece, after.fence))
}

func (c *Cache) takeBack(p *piece, after core.Fence) error {
	l := &c.lanes[p.Tag.laneAfter(after)]
	p.Tag.comeBack(after)
	l.mu.Lock()
	closed, full := l.closed, l.held >= laneRoom
	if closed {
		l.tally.takeBack(p)
	} else {
		l.put(p)
	}
	l.mu.Unlock()
	switch {
	case closed:
		return c.takeBackLate(p)
	case full:
		c.mu.Lock()
		defer c.mu.Unlock()
		l.drain(0, &c.heap)
	}
	return nil
}

// takeBackLate is for a piece that has outlived its cache.
func (c *Cache) takeBackLate(p *piece) error {
	if err := p.Tag.fence.Settle(); err != nil {
		return err // the device frees it when it closes
	}
	p.Tag.fence = core.Fence{}
	c.mu.Lock()
	spare := c.detach(nil, c.heap.idle.Add(p))
	c.mu.Unlock()
	return c.release(spare)
}

// Stats returns the cache's figures. It counts a block as a multiple of 256 bytes.
func (c *Cache) Stats() Stats {
	if !c.valid() {
		return Stats{}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	s := Stats{Peak: c.peak, Failures: c.failures}
	c.tally.addTo(&s)
	for i := range c.lanes {
		l := &c.lanes[i]
		l.mu.Lock()
		defer l.mu.Unlock() // all at once, or a piece that changed lanes would count twice
		l.tally.addTo(&s)
	}
	if s.Cached = c.reserved - s.Live; c.gone {
		s.Live, s.Cached = 0, 0
	}
	return s
}
