package alloc

import (
	"cmp"
	"os"
	"strconv"
	"strings"
	"sync"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/fit"
)

// Cache is a [Resource] that allocates large segments from an upstream resource,
// splits them into blocks, and keeps freed blocks for reuse. Free never waits, and
// an Allocate that finds a free block does not call the driver.
//
// A freed block may still be in use by queued work. If it is device memory and
// only one stream uses it, that stream can reuse it at once. In every other case
// it is reused only after the work has finished.
//
// If upstream is a [Supplier] of device memory and the process sees one GPU, large
// blocks are mapped into a single address range instead of separate segments,
// which wastes less memory. Otherwise a large new segment of device memory may replace
// smaller ones that are idle.
//
// Apart from that, the cache returns memory to upstream only on [Cache.Trim], on
// Close, and when memory runs out. If upstream has no room, Allocate releases what is
// idle and waits for the work that still uses freed blocks, until the request fits. Any
// other call that finds the GPU full also releases the idle memory of its caches.
//
// With PURECUDA_NO_CACHE=1 in the environment, each block is an allocation of its
// own and is never reused, so that compute-sanitizer can see overruns.
type Cache struct {
	dev          *core.Device
	upstream     Resource
	hook         *core.Hook
	isDefault    bool         // it is the device's default
	disabled     bool         // by noCacheVariable
	userUpstream bool         // upstream runs a user's code
	marker       bufferMarker // nil on a real GPU

	shards [shardCount]cacheShard

	growMu    sync.Mutex // held while growing, so that concurrent misses do not each add a segment
	releaseMu sync.Mutex // held while releasing, so that memory on its way to upstream can be waited for

	// reclaimTurn is a mutex that is granted in order, and can be waited for under a
	// context. The request that holds it is waiting for memory.
	reclaimTurn chan struct{}

	// mu is taken before any shard's lock, and never held across a call to the driver
	// or upstream.
	mu          sync.Mutex
	closed      bool
	abandoned   bool   // the device is closing, and frees all the memory
	exclusive   bool   // only the holder of reclaimTurn may use the heap, or grow it
	arena       *arena // nil until a large block needs it
	onHost      bool   // the latest segment is pinned or managed memory
	heap        heap
	segments    map[*segment]struct{}
	lastSegment uint64
	counts      blockCounts

	reserved, peak, failures int64
}

// NewCache returns a cache over upstream for the streams of dev. The caller
// closes it, or leaves that to the device.
func NewCache(dev *driver.Device, upstream Resource) (*Cache, error) {
	const op = "create cache"
	d := bridge.CoreDevice(dev)
	if err := d.Enter(op); err != nil {
		return nil, err
	}
	defer d.Leave()
	if upstream == nil {
		return nil, cudaerr.Wrap(op, errNoResource)
	}
	disabled, err := cachingDisabled()
	if err != nil {
		return nil, cudaerr.Wrap(op, err)
	}
	c := &Cache{
		dev: d, upstream: upstream, disabled: disabled, userUpstream: runsUserCode(upstream),
		reclaimTurn: make(chan struct{}, 1), segments: map[*segment]struct{}{},
	}
	for i := range c.shards {
		c.shards[i].closed = disabled
	}
	c.marker, _ = d.Driver().(bufferMarker)
	c.heap.perStream = map[*core.Stream]*freeList{}
	c.hook = d.OnClose(core.Caches, c.abandon)
	d.AddCache((*reclaimable)(c))
	return c, nil
}

const noCacheVariable = "PURECUDA_NO_CACHE"

func cachingDisabled() (bool, error) {
	value := os.Getenv(noCacheVariable)
	disabled, err := strconv.ParseBool(cmp.Or(strings.TrimSpace(value), "0"))
	if err != nil {
		return false, cudaerr.Invalid("%s is %q; set it to 1 or 0", noCacheVariable, value)
	}
	return disabled, nil
}

var defaultCache = core.NewPerDevice(func(d *core.Device) (*Cache, error) {
	supplier, err := NewSupplier(bridge.PublicDevice(d), DeviceMemory)
	if err != nil {
		return nil, err
	}
	c, err := NewCache(bridge.PublicDevice(d), supplier)
	if err != nil {
		return nil, err
	}
	c.isDefault = true
	if err := d.Enter("create cache"); err != nil {
		return nil, err
	}
	defer d.Leave()
	for i := range c.shards {
		d.AddList(&c.shards[i].ObjectList)
	}
	return c, nil
})

// DefaultCache returns the cache of device memory that [Make] uses on the
// streams of dev unless told otherwise. Only the device closes it.
func DefaultCache(dev *driver.Device) (*Cache, error) {
	const op = "get default cache"
	d := bridge.CoreDevice(dev)
	if err := d.Check(op); err != nil {
		return nil, err
	}
	c, err := defaultCache.Get(d)
	return c, cudaerr.Wrap(op, err)
}

func (c *Cache) valid() bool { return c != nil && c.dev != nil }

// Allocate implements [Resource].
func (c *Cache) Allocate(s *driver.Stream, size int) (Block, error) {
	return c.allocateBlock(newRequest(s, size))
}

func (c *Cache) allocateBlock(r request) (Block, error) {
	if !c.valid() {
		return Block{}, cudaerr.Wrap(allocateOp, errNoResource)
	}
	if err := r.checkOn(c.dev); err != nil {
		return Block{}, err
	}
	p, err := c.allocate(r)
	if err != nil {
		return Block{}, cudaerr.Wrap(allocateOp, err)
	}
	b := p.Tag.segment.part(p.Offset, r.size)
	b.cached, b.serial = p, p.Tag.serial
	return b, nil
}

// allocate is Allocate without the checks of its arguments.
func (c *Cache) allocate(r request) (p *cacheBlock, err error) {
	cs := &c.shards[shardOf(r.stream)]
	cs.Lock()
	p = cs.take(r.stream, r.size)
	cs.Unlock()
	if p == nil {
		if p, err = c.allocateSlow(r); err != nil {
			return nil, err
		}
	}
	c.markBounds(p)
	return p, nil
}

// Free implements [Resource].
func (c *Cache) Free(b Block, after Fence) error {
	if !c.valid() {
		return cudaerr.Wrap(freeOp, errNoResource)
	}
	if p := b.cached; p == nil || p.Tag.serial != b.serial || p.Tag.segment.cache != c {
		return cudaerr.Wrap(freeOp, errNotLive(b))
	}
	return cudaerr.Wrap(freeOp, c.free(b.cached, after.fence))
}

func (c *Cache) free(p *cacheBlock, after core.Fence) error {
	cs := &c.shards[p.Tag.shardFor(after)]
	if home := &c.shards[p.Tag.shard]; home != cs && p.Tag.size > fit.Small {
		home.Lock()
		home.forgetOversized(p)
		home.Unlock()
	}
	cs.Lock()
	cs.forgetOversized(p)
	p.Tag.markFreed(after)
	closed, full := cs.closed, cs.count >= shardCapacity
	if closed {
		cs.counts.countFree(p)
	} else {
		cs.put(p)
	}
	cs.Unlock()
	switch {
	case closed:
		return c.freeUncached(p)
	case full:
		c.mu.Lock()
		defer c.mu.Unlock()
		cs.drain(0, &c.heap)
	}
	return nil
}

// freeUncached frees a block of a cache that is closed or disabled, and releases
// its segment if that was the last block.
func (c *Cache) freeUncached(p *cacheBlock) error {
	c.mu.Lock()
	if !c.closed {
		c.heap.add(p) // a later call releases it if its work has not finished
		c.mu.Unlock()
		c.poll()
		return c.releaseIdle()
	}
	c.mu.Unlock()
	if err := p.Tag.fence.WaitUninterruptibly(); err != nil {
		return err // the device frees it when it closes
	}
	p.Tag.fence = core.Fence{}
	c.mu.Lock()
	detached := c.detach(nil, c.heap.idle.Add(p))
	c.mu.Unlock()
	return c.release(detached)
}

// Stats returns the cache's statistics. Block sizes are rounded up to 256 bytes.
func (c *Cache) Stats() Stats {
	if !c.valid() {
		return Stats{}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	s := Stats{Peak: c.peak, Failures: c.failures}
	c.counts.addTo(&s)
	for i := range c.shards {
		cs := &c.shards[i]
		cs.Lock()
		defer cs.Unlock() // hold them all, or a block that moves between shards could count twice
		cs.counts.addTo(&s)
	}
	if s.Cached = max(c.reserved-s.Live, 0); c.abandoned {
		s.Live, s.Cached = 0, 0
	}
	return s
}
