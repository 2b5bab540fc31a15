package interp

import (
	"math"
	"math/bits"
	"sync"
	"sync/atomic"
)

// This file stores the latest accesses to each piece of memory, for race.go.

// record is an access. It is in two structs because the compiler keeps only those of up to four fields in registers.
type record struct {
	block uint32 // 0 if there has been none
	time  uint32
	site  uint32
	details
}

type details struct {
	thread uint16
	kind   accessKind
	// repeated marks a write whose value another thread has stored too, in no order.
	repeated bool
}

// inFlight is the time of an asynchronous access that nothing has waited for yet.
const inFlight = math.MaxUint32

// The records that a page keeps for each cell. Of reads, and of strong writes,
// any number may be unordered without a race, and two of each are kept. So a race
// can be missed, but only by a thread that has synchronised with both.
const (
	lastWrite = iota
	firstRead
	secondRead
	firstStrong
	secondStrong
	planes
)

const (
	pageBits, pageSize = 10, 1 << pageBits
)

// page is the shadow of pageSize bytes. It is divided into cells as large as
// the smallest access so far. Each plane is empty until it is needed.
type page struct {
	mu       sync.Mutex // for global memory
	number   uint64
	used     bool          // since the last sweep
	total    *atomic.Int64 // of the records that the launch has room for; nil in shared memory
	cellBits uint8
	planes   [planes][]record
}

func (p *page) reset() {
	p.cellBits = pageBits
	for i := range p.planes {
		p.planes[i] = p.planes[i][:0]
	}
}

// cells returns the range of cells that an access covers, after making them small enough.
//
//go:norace
func (p *page) cells(address uint64, size int) (first, end int) {
	offset := int(address % pageSize)
	if (offset|size)&(1<<p.cellBits-1) != 0 {
		p.split(uint8(min(bits.TrailingZeros(uint(offset|size)), 4)))
	}
	return offset >> p.cellBits, (offset + size) >> p.cellBits
}

func (p *page) split(cellBits uint8) {
	shift := p.cellBits - cellBits
	p.cellBits = cellBits
	for i, plane := range p.planes {
		if len(plane) > 0 {
			plane = p.grow(plane)
			for cell := len(plane) - 1; cell > 0; cell-- {
				plane[cell] = plane[cell>>shift]
			}
			p.planes[i] = plane
		}
	}
}

//go:norace
func (p *page) plane(i int) []record {
	if len(p.planes[i]) == 0 {
		p.fillPlane(i)
	}
	return p.planes[i]
}

func (p *page) fillPlane(i int) {
	p.planes[i] = p.grow(p.planes[i])
	clear(p.planes[i])
}

// grow lengthens a plane to one record for each cell.
func (p *page) grow(plane []record) []record {
	cells := pageSize >> p.cellBits
	if cells <= cap(plane) {
		return plane[:cells]
	}
	if p.total != nil {
		p.total.Add(int64(cells - cap(plane)))
	}
	return append(make([]record, 0, cells), plane...)[:cells]
}

// globalShadow is the shadow of the global memory that a launch has used lately.
// It stops growing at maxRecords, so a race is missed if the kernel touches more
// memory than they cover between the two accesses.
type globalShadow struct {
	records atomic.Int64
	shards  [shadowShards]struct {
		mu       sync.Mutex
		byNumber map[uint64]*page
		pages    []*page
		hand     int // where the sweep for a page to reuse goes on
	}
}

const (
	shadowShards = 16
	maxRecords   = 1 << 23 // 128 MiB
	pageOverhead = 16      // what a page itself counts, in records
	leastPages   = 64      // in each shard, whatever the others have taken
)

// sparePages passes pages from one launch to the next.
var sparePages = sync.Pool{New: func() any { return new(page) }}

// lock returns the page of that number, locked.
func (s *globalShadow) lock(number uint64) *page {
	shard := &s.shards[number*0x9E3779B97F4A7C15>>32%shadowShards]
	shard.mu.Lock()
	defer shard.mu.Unlock()
	p := shard.byNumber[number]
	switch {
	case p != nil:
		p.mu.Lock()
		return p
	case s.records.Load() < maxRecords || len(shard.pages) < leastPages:
		p = sparePages.Get().(*page)
		p.mu.Lock()
		p.total = &s.records
		room := pageOverhead
		for _, plane := range p.planes {
			room += cap(plane)
		}
		s.records.Add(int64(room))
		shard.pages = append(shard.pages, p)
	default:
		for { // take one that has not been used for a whole sweep
			p, shard.hand = shard.pages[shard.hand], (shard.hand+1)%len(shard.pages)
			if p.mu.Lock(); !p.used {
				break
			}
			p.used = false
			p.mu.Unlock()
		}
		delete(shard.byNumber, p.number)
	}
	if shard.byNumber == nil {
		shard.byNumber = map[uint64]*page{}
	}
	shard.byNumber[number], p.number = p, number
	p.reset()
	return p
}

// recycle gives up the pages once the launch has ended. Under Go's race detector
// it does not, because their locks would order launches that nothing else does.
func (s *globalShadow) recycle() {
	for i := 0; i < shadowShards && !raceDetector; i++ {
		for _, p := range s.shards[i].pages {
			p.total = nil
			sparePages.Put(p)
		}
	}
}

// page returns the shadow of an address. One of global memory stays locked until
// the instruction ends or needs another.
//
//go:norace
func (w *warp) page(s *segment, address uint64) *page {
	c, number := w.cluster, address>>pageBits
	if s.pages != nil {
		slot := &s.pages[number-s.base>>pageBits]
		if *slot == nil {
			*slot = &page{cellBits: pageBits}
		}
		return *slot
	}
	if c.locked == nil || c.locked.number != number {
		c.lockPage(number)
	}
	return c.locked
}

func (c *cluster) lockPage(number uint64) {
	if c.locked != nil {
		c.unlockPage()
	}
	slot := &c.recent[number*0x9E3779B97F4A7C15>>32%uint64(len(c.recent))]
	p := *slot
	if p != nil {
		if p.mu.Lock(); p.number != number {
			p.mu.Unlock()
			p = nil
		}
	}
	if p == nil {
		p = c.grid.shadow.lock(number)
	}
	p.used, *slot, c.locked = true, p, p
}

func (c *cluster) unlockPage() {
	c.locked.mu.Unlock()
	c.locked = nil
}
