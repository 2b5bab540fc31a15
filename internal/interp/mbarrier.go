package interp

import (
	"fmt"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/ptx"
)

func init() { decoders["mbarrier"] = (*decoder).mbarrier }

// mbarrier is the state of a barrier in shared memory. Its 8 bytes there are opaque, so they are not used.
type mbarrier struct {
	phase             uint32
	expected, pending int64 // arrivals
	bytes             int64 // that copies still have to bring; negative if they came before they were expected

	gathering, complete *view
	block               uint32
	agent               uint16 // the thread that its copies are recorded as
	waitedFor           bool   // a wait for the current phase has failed
}

const maxArrivals = 1<<20 - 1

// mbarrierAt returns the mbarrier at an address, which must have been initialised.
func (w *warp) mbarrierAt(a *address, lane int, generic uint64) *mbarrier {
	p := w.mbarrierMemory(a, lane, generic)
	m := w.cluster.mbarriers[p.address]
	if m == nil {
		w.mistake(lane, cu.ErrorLaunchFailed, "the mbarrier at offset %d of %v has not been initialised", p.address-p.base, p.segment)
	}
	return m
}

func (w *warp) mbarrierMemory(a *address, lane int, generic uint64) span {
	p := w.resolveAt(a, lane, generic, 8, 8, true)
	if p.space != sharedSpace {
		w.mistake(lane, cu.ErrorInvalidAddressSpace, "an mbarrier has to be in shared memory, and this one is in %v memory", p.space)
	}
	return p
}

func (w *warp) mbarrier(a *address, lane int) *mbarrier {
	c := w.cursor(a)
	return w.mbarrierAt(a, lane, c.at(lane))
}

// advance changes the counts, and starts the next phase if nothing is left to wait for.
func (m *mbarrier) advance(w *warp, lane int, arrivals, bytes int64) {
	if arrivals > m.pending {
		w.mistake(lane, cu.ErrorLaunchFailed, "%d arrivals at an mbarrier whose phase has %d left, and waits for %d bytes", arrivals, m.pending, m.bytes)
	}
	w.cluster.activity |= changed
	m.pending, m.bytes = m.pending-arrivals, m.bytes-bytes
	if m.pending == 0 && m.bytes == 0 {
		m.phase, m.pending, m.complete, m.waitedFor = m.phase+1, m.expected, m.gathering, false
	}
}

// adopt returns the stamp of a copy that whoever waits for the current phase follows.
func (m *mbarrier) adopt(w *warp) (stamp record, learnt *view) {
	stamp = record{m.block, w.cluster.now, w.at.site, details{thread: m.agent}}
	if !w.grid.NoRaceChecks {
		learnt = (&view{time: w.cluster.tick()}).root(threadKey(m.block, m.agent), 0, w.grid.depth)
		m.gathering = join(m.gathering, learnt)
	}
	return stamp, learnt
}

// describeMbarrier says what an mbarrier that threads wait for is missing, if there is one.
func (c *cluster) describeMbarrier() string {
	var first *mbarrier
	for _, m := range c.mbarriers {
		if m.waitedFor && (first == nil || threadKey(m.block, m.agent) < threadKey(first.block, first.agent)) {
			first = m
		}
	}
	if first == nil {
		return ""
	}
	return fmt.Sprintf("; phase %d of an mbarrier still waits for %d arrivals and %d bytes", first.phase, first.pending, first.bytes)
}

func (d *decoder) mbarrier() action {
	operation := d.mods.Take("init", "inval", "arrive", "arrive_drop", "test_wait", "try_wait", "pending_count", "expect_tx", "complete_tx")
	sem, space := d.semantics(), d.stateSpace()
	d.require(d.mods.Type() == ptx.B64)
	switch operation {
	case "init":
		return d.initMbarrier(space)
	case "arrive", "arrive_drop":
		return d.arriveAtMbarrier(space, sem, operation == "arrive_drop")
	case "test_wait", "try_wait":
		return d.testMbarrier(space)
	case "pending_count":
		operands := d.operands(2, 2)
		return d.perLane(operands[0], d.source(operands[1], ptx.B64), func(_ *warp, _ int, state uint64) uint64 { return state >> 32 })
	case "inval":
		a := d.address(d.operands(1, 1)[0], space)
		return func(w *warp, mask uint32) {
			c := w.cursor(a)
			for lane := range each(mask) {
				delete(w.cluster.mbarriers, w.mbarrierMemory(a, lane, c.at(lane)).address)
			}
		}
	}
	d.require(operation != "")
	operands, sign := d.operands(2, 2), map[string]int64{"expect_tx": -1, "complete_tx": 1}[operation]
	a, bytes := d.address(operands[0], space), d.source(operands[1], ptx.U32)
	return func(w *warp, mask uint32) {
		for lane := range each(mask) {
			w.mbarrier(a, lane).advance(w, lane, 0, sign*int64(uint32(w.row(bytes)[lane])))
		}
	}
}

func (d *decoder) initMbarrier(space space) action {
	operands := d.operands(2, 2)
	a, counts := d.address(operands[0], space), d.source(operands[1], ptx.U32)
	return func(w *warp, mask uint32) {
		c, at := w.cluster, w.cursor(a)
		if c.mbarriers == nil {
			c.mbarriers = map[uint64]*mbarrier{}
		}
		for lane := range each(mask) {
			p, count := w.mbarrierMemory(a, lane, at.at(lane)), int64(uint32(w.row(counts)[lane]))
			if count < 1 || count > maxArrivals {
				w.mistake(lane, cu.ErrorIllegalInstruction, "an mbarrier for %d arrivals, where 1 to %d are possible", count, maxArrivals)
			}
			c.agents++
			c.mbarriers[p.address] = &mbarrier{expected: count, pending: count, block: w.block.id, agent: firstAgent + c.agents%firstAgent}
		}
		c.activity |= changed
	}
}

func (d *decoder) arriveAtMbarrier(space space, sem semantics, drop bool) action {
	expects, operands := d.mods.Flag("expect_tx"), d.operands(2, 3)
	d.mods.Flag("noComplete")
	a, count, bytes := d.address(operands[1], space), d.constant(1), d.constant(0)
	if len(operands) == 3 && expects {
		bytes = d.source(operands[2], ptx.U32)
	} else if len(operands) == 3 {
		count = d.source(operands[2], ptx.U32)
	}
	state := d.destination(operands[0])
	return func(w *warp, mask uint32) {
		var released uint32
		for lane := range each(mask) {
			m, n := w.mbarrier(a, lane), int64(uint32(w.row(count)[lane]))
			m.bytes += int64(uint32(w.row(bytes)[lane]))
			// Threads that arrive at one mbarrier together share the cost of a release.
			if !sem.relaxed && released>>lane&1 == 0 {
				same := holding(w.row(a.base), uint32(w.row(a.base)[lane])) & mask
				m.gathering, released = join(m.gathering, w.release(same)), released|same
			}
			w.row(state)[lane] = uint64(m.pending)<<32 | uint64(m.phase)
			if drop {
				m.expected -= n
			}
			m.advance(w, lane, n, 0)
		}
	}
}

func (d *decoder) testMbarrier(space space) action {
	parity, operands := d.mods.Flag("parity"), d.operands(3, 4)
	a, state := d.address(operands[1], space), d.source(operands[2], ptx.B64)
	result, compared := d.destination(operands[0]), uint32(1<<32-1)
	if parity {
		compared = 1
	}
	return func(w *warp, mask uint32) {
		for lane := range each(mask) {
			m := w.mbarrier(a, lane)
			ended := (uint32(w.row(state)[lane])^m.phase)&compared != 0
			if w.row(result)[lane] = bit(ended); ended {
				w.acquire(1<<lane, m.complete)
			} else {
				w.polled, m.waitedFor = true, true
			}
		}
	}
}
