package interp

import (
	"fmt"
	"slices"

	"github.com/purecuda/purecuda/driver/cu"
)

// This file finds races: two accesses to the same byte that nothing orders, of
// which one writes and one is not strong. There are two exceptions.
//
// A write that stores what the memory already holds is silent, and counts as a
// read that does not race with the write before it. So threads may all store
// the same value, and each may read it back.
//
// A compare-and-swap does not race with a plain read, because that is how the
// usual loop around it gets its first guess.
//
// The busiest functions are kept from Go's race detector, which would slow them
// tenfold. They touch only the shadow, and not the memory that it should watch.

// accessKind says what an access does. Those up to asyncRead are checked as
// reads, and those from strongWrite on do not race with each other.
type accessKind uint8

const (
	plainRead accessKind = iota
	strongRead
	silentWrite
	strongSilentWrite
	asyncRead
	plainWrite
	asyncWrite
	asyncSilentWrite // an asynchronous copy of what the memory already holds
	strongWrite
	swapWrite
)

func (k accessKind) String() string {
	return [...]string{
		"read", "atomic or volatile read", "write", "volatile write", "asynchronous copy's read", "write",
		"asynchronous copy", "asynchronous copy", "atomic or volatile write", "compare-and-swap",
	}[k]
}

func (k accessKind) isStrongRead() bool { return k == strongRead || k == strongSilentWrite }

// observe checks an access that lies within one page against the earlier ones, and records it.
//
//go:norace
func (w *warp) observe(s *segment, address uint64, size, lane int, kind accessKind) {
	access := w.stamp(lane)
	access.kind = kind
	w.observeAs(s, address, size, lane, access)
}

// stamp returns the record of an access that the thread makes now.
//
//go:norace
func (w *warp) stamp(lane int) record {
	return record{w.block.id, w.cluster.now, w.at.site, details{thread: uint16(w.thread(lane))}}
}

// observeRead is observe for a plain read, with a short cut for the usual case:
// one cell, which has not been written since the block's last barrier.
//
//go:norace
func (w *warp) observeRead(s *segment, address uint64, size, lane int) {
	p := w.page(s, address)
	if cell := int(address % pageSize >> p.cellBits); size == 1<<p.cellBits && len(p.planes[firstStrong]) == 0 {
		if writes := p.planes[lastWrite]; cell >= len(writes) || writes[cell].block == 0 || w.block.follows(&writes[cell]) {
			w.remember(p, firstRead, cell, lane, w.stamp(lane))
			return
		}
	}
	w.observe(s, address, size, lane, plainRead)
}

// observeAs is observe for an access that is recorded as if another had made it, or at another time.
//
//go:norace
func (w *warp) observeAs(s *segment, address uint64, size, lane int, access record) {
	p := w.page(s, address)
	first, end := p.cells(address, size)
	for cell := first; cell < end; cell++ {
		var earlier *record
		if access.kind <= asyncRead {
			earlier = w.checkRead(p, cell, lane, access.kind)
		} else {
			earlier = w.checkWrite(p, cell, lane, access.kind)
		}
		if earlier != nil {
			w.reportRace(s, address+uint64(cell-first)<<p.cellBits, lane, access.kind, *earlier)
		}
		switch {
		case access.kind <= asyncRead:
			w.remember(p, firstRead, cell, lane, access)
		case access.kind >= strongWrite:
			w.remember(p, firstStrong, cell, lane, access)
		default:
			// Of blocks that race the lowest stays, so that the report does not depend on their order.
			if last := &p.plane(lastWrite)[cell]; earlier != last || access.block <= last.block {
				*last = access
			}
		}
	}
}

// unordered returns a cell's record in a plane if it is not ordered before the thread, or else nil.
//
//go:norace
func (w *warp) unordered(p *page, plane, cell, lane int) *record {
	if records := p.planes[plane]; cell < len(records) && records[cell].block != 0 && !w.follows(lane, &records[cell]) {
		return &records[cell]
	}
	return nil
}

// checkRead returns a write that a read or a silent write races with, or nil.
//
//go:norace
func (w *warp) checkRead(p *page, cell, lane int, kind accessKind) *record {
	if r := w.unordered(p, lastWrite, cell, lane); r != nil {
		switch {
		case r.kind != plainWrite:
			return r
		case kind == silentWrite || kind == strongSilentWrite:
			r.repeated, w.repeated, w.block.repeated = true, true, true
		case !r.repeated || !w.mayHaveRepeated(r):
			return r
		}
	}
	if len(p.planes[firstStrong]) == 0 || kind.isStrongRead() {
		return nil
	}
	for plane := firstStrong; plane <= secondStrong; plane++ {
		if r := w.unordered(p, plane, cell, lane); r != nil && r.kind != swapWrite {
			return r
		}
	}
	return nil
}

// mayHaveRepeated reports whether a thread of the warp, or one that it follows,
// may be among those that stored the same value as the write r.
func (w *warp) mayHaveRepeated(r *record) bool {
	return w.repeated || r.block != w.block.id && w.block.repeated || w.views != nil
}

// checkWrite returns an access that a write races with, or nil. Of several it returns that of the lowest block.
//
//go:norace
func (w *warp) checkWrite(p *page, cell, lane int, kind accessKind) (earlier *record) {
	last := secondStrong
	if kind >= strongWrite {
		last = secondRead
	}
	for plane := lastWrite; plane <= last; plane++ {
		switch r := w.unordered(p, plane, cell, lane); {
		case r == nil:
		case kind == asyncSilentWrite && plane == lastWrite:
		case kind >= strongWrite && r.kind.isStrongRead():
		case kind == swapWrite && r.kind == plainRead:
		case earlier == nil || r.block < earlier.block:
			earlier = r
		}
	}
	return earlier
}

// remember records an access in one of a pair of planes. It replaces an access
// that it follows. Otherwise it keeps those that are likeliest to race with a
// later one: of two blocks rather than of one.
//
//go:norace
func (w *warp) remember(p *page, plane, cell, lane int, access record) {
	first := &p.plane(plane)[cell]
	if first.block == 0 || w.follows(lane, first) {
		*first = access
		return
	}
	switch second := &p.plane(plane + 1)[cell]; {
	case access.block < first.block || access.time == inFlight:
		*first, *second = access, *first
	case second.block == 0 || second.block == first.block,
		access.block != first.block && access.block < second.block,
		w.follows(lane, second):
		*second = access
	}
}

// restamp replaces the records of an asynchronous access, which were made as
// issued, now that something has waited for it.
func (w *warp) restamp(s *segment, address uint64, size int, issued, done record) {
	for address, size := range pieces(address, size) {
		p := w.page(s, address)
		first, end := p.cells(address, size)
		for _, plane := range p.planes {
			for cell := first; cell < min(end, len(plane)); cell++ {
				if r := &plane[cell]; r.time == inFlight && r.block == issued.block && r.thread == issued.thread && r.site == issued.site {
					r.block, r.thread, r.time = done.block, done.thread, done.time
				}
			}
		}
	}
}

// pieces yields the parts of a range that lie in one page each.
func pieces(address uint64, size int) func(yield func(address uint64, size int) bool) {
	return func(yield func(uint64, int) bool) {
		for size > 0 {
			n := min(size, int(pageSize-address%pageSize))
			if !yield(address, n) {
				return
			}
			address, size = address+uint64(n), size-n
		}
	}
}

// raceReport is the race that a launch reports. Blocks run in parallel and find
// races in any order, so it keeps the one that ranks lowest, not the first.
type raceReport struct {
	rank   [6]uint64
	report *Error
}

func (w *warp) reportRace(s *segment, address uint64, lane int, kind accessKind, earlier record) {
	c, g := w.cluster, w.grid
	later := w.stamp(lane)
	later.kind = kind
	rank := [6]uint64{uint64(c.blocks[0].id)}
	if earlier.block-c.blocks[0].id < uint32(len(c.blocks)) {
		// Within a cluster the order is fixed, and the first race is the most telling.
		if c.raced {
			return
		}
		c.raced = true
	} else {
		if earlier.block > later.block {
			earlier, later = later, earlier
		}
		rank = [6]uint64{uint64(later.block), uint64(earlier.block), address, uint64(later.site), uint64(earlier.site), threadKey(uint32(later.thread), earlier.thread)}
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.race.report != nil && slices.Compare(rank[:], g.race.rank[:]) >= 0 {
		return
	}
	where := fmt.Sprintf("offset %d of %v", address-s.base, s)
	what := fmt.Sprintf("race in %v memory: nothing orders this %v at %s and the %v by %s", s.space, later.kind, where, earlier.kind, g.author(earlier))
	if earlier.time == inFlight || earlier.thread >= firstAgent {
		what = fmt.Sprintf("%v at %s before a wait for the asynchronous copy by %s", later.kind, where, g.author(earlier))
	}
	g.race = raceReport{rank, &Error{cu.ErrorLaunchFailed, true, fmt.Sprintf("kernel %s, %s: %s", g.kernel.name, g.author(later), what)}}
}

// author says who made an access, and where.
func (g *grid) author(r record) string {
	if r.thread >= firstAgent {
		return g.kernel.position(g.kernel.sites[r.site])
	}
	return g.locate(r.block, int(r.thread), r.site)
}
