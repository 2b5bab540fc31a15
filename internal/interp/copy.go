package interp

import (
	"bytes"
	"slices"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/ptx"
)

// This file has the asynchronous copies. Each moves its data at once, but its
// accesses are recorded as in flight, which no thread follows. A wait restamps
// them as the waiting thread's own. A copy that completes on an mbarrier is
// recorded as the work of that mbarrier, which only its waiters follow.

func init() { decoders["cp"] = (*decoder).copy }

// flight is a range of memory that a copy may still be accessing.
type flight struct {
	segment *segment
	address uint64
	size    int
	issued  record
	group   int
	adopted *view // if an mbarrier has taken it over, what its waiters learn
}

// copyQueue is a thread's copies of one kind, oldest first.
type copyQueue struct {
	flights []flight
	groups  int // committed
}

// copyQueues has a queue for cp.async, and two for bulk copies, which finish reading before they finish writing.
type copyQueues [3]copyQueue

const (
	smallCopies = iota
	bulkReads
	bulkWrites
)

func (w *warp) queue(lane, kind int) *copyQueue {
	if w.copies == nil {
		w.copies = new([warpSize]copyQueues)
	}
	return &w.copies[lane][kind]
}

// track returns the stamp of an access that stays in flight until the thread waits for its group.
func (w *warp) track(p span, lane, kind int) record {
	issued := w.stamp(lane)
	issued.time = inFlight
	if q := w.queue(lane, kind); p.watched {
		q.flights = append(q.flights, flight{segment: p.segment, address: p.address, size: len(p.bytes), issued: issued, group: q.groups})
	}
	return issued
}

// land ends the flights of all but the thread's newest groups.
func (w *warp) land(lane, kind, newest int) {
	q := w.queue(lane, kind)
	n := 0
	for ; n < len(q.flights) && q.flights[n].group < q.groups-newest; n++ {
		if f := &q.flights[n]; f.adopted != nil {
			w.acquire(1<<lane, f.adopted)
		} else {
			w.restamp(f.segment, f.address, f.size, f.issued, w.stamp(lane))
		}
	}
	q.flights = slices.Delete(q.flights, 0, n)
}

// fetch appends the bytes that a copy reads to buffer.
func (w *warp) fetch(buffer []byte, p span, lane int, stamp record) []byte {
	if !p.watched {
		return append(buffer, p.bytes...)
	}
	stamp.kind = asyncRead
	for address, size := range pieces(p.address, len(p.bytes)) {
		w.observeAs(p.segment, address, size, lane, stamp)
		buffer = append(buffer, p.bytes[address-p.address:][:size]...)
	}
	return buffer
}

// deliver writes the bytes of a copy.
func (w *warp) deliver(p span, lane int, data []byte, stamp record) {
	w.cluster.activity |= changed
	if !p.watched {
		copy(p.bytes, data)
		return
	}
	for address, size := range pieces(p.address, len(p.bytes)) {
		to, from := p.bytes[address-p.address:][:size], data[address-p.address:][:size]
		w.page(p.segment, address)
		if stamp.kind = asyncWrite; bytes.Equal(to, from) {
			stamp.kind = asyncSilentWrite
		}
		w.observeAs(p.segment, address, size, lane, stamp)
		copy(to, from)
	}
}

// deliverReduced combines the bytes of a copy, atomically, with the elements of size bytes that are there.
func (w *warp) deliverReduced(p span, lane int, data []byte, stamp record, combine combiner, size int) {
	w.beginStrong(p)
	w.cluster.activity |= changed
	stamp.kind = strongWrite
	for address, n := range pieces(p.address, len(p.bytes)) {
		if p.watched {
			w.observeAs(p.segment, address, n, lane, stamp)
		}
		for i := int(address - p.address); n > 0; i, n = i+size, n-size {
			p.update(i, size, combine.in(p.space), getBytes(data[i:], size), 0)
		}
	}
}

func (d *decoder) copy() action {
	d.require(d.mods.Flag("async"))
	bulk := d.mods.Flag("bulk")
	switch d.mods.Take("commit_group", "wait_group", "wait_all", "mbarrier", "prefetch") {
	case "commit_group":
		return groupAction(bulk, true, func(w *warp, lane, kind int) { w.queue(lane, kind).groups++ })
	case "wait_group":
		newest := int(min(max(d.immediate(d.operands(1, 1)[0]), 0), 1<<30))
		return groupAction(bulk, !d.mods.Flag("read"), func(w *warp, lane, kind int) { w.land(lane, kind, newest) })
	case "wait_all":
		return groupAction(bulk, true, func(w *warp, lane, kind int) {
			w.queue(lane, kind).groups++
			w.land(lane, kind, 0)
		})
	case "mbarrier":
		return d.arriveAfterCopies()
	case "prefetch":
		return d.ignore()
	}
	if bulk {
		return d.bulkCopy()
	}
	return d.smallCopy()
}

// groupAction returns an action that does something to each thread's queues.
func groupAction(bulk, writes bool, do func(w *warp, lane, kind int)) action {
	kinds := []int{smallCopies}
	if bulk {
		kinds = []int{bulkReads, bulkWrites}[:1+bit(writes)]
	}
	return func(w *warp, mask uint32) {
		if w.grid.NoRaceChecks {
			return
		}
		for lane := range each(mask) {
			for _, kind := range kinds {
				do(w, lane, kind)
			}
		}
	}
}

// smallCopy decodes "cp.async [to], [from], size, valid", where valid is
// optional, and is either how many bytes to read or a predicate to read none.
func (d *decoder) smallCopy() action {
	hints := d.cacheHints()
	toSpace, fromSpace := d.stateSpace(), d.stateSpace()
	d.require(toSpace == sharedSpace && fromSpace == globalSpace)
	operands := d.operands(3+hints, 4+hints)
	to, from, size := d.address(operands[0], sharedSpace), d.address(operands[1], globalSpace), int(d.immediate(operands[2]))
	d.require(size == 4 || size == 8 || size == 16)
	valid := d.constant(uint64(size))
	if len(operands) == 4+hints {
		valid = d.source(operands[3], ptx.U32)
		name, _ := operands[3].(ptx.Name)
		_, isNot := operands[3].(ptx.Not)
		if v, ignore := d.scope.variable(string(name)), valid; isNot || v != nil && v.Type == ptx.Pred {
			valid = d.computed(func(w *warp, lane int) uint64 { return ^w.row(ignore)[lane] & 1 * uint64(size) })
		}
	}
	return func(w *warp, mask uint32) {
		source := w.cursor(from)
		for lane := range each(mask) {
			var data [16]byte
			switch n := uint32(w.row(valid)[lane]); {
			case n > uint32(size):
				w.mistake(lane, cu.ErrorIllegalInstruction, "a copy of %d bytes is told to read %d", size, n)
			case n > 0:
				w.fetch(data[:0], w.resolveAt(from, lane, source.at(lane), int(n), size, false), lane, w.stamp(lane))
			}
			p := w.resolve(to, lane, size, true)
			w.deliver(p, lane, data[:size], w.track(p, lane, smallCopies))
		}
	}
}

// arriveAfterCopies decodes cp.async.mbarrier.arrive.
func (d *decoder) arriveAfterCopies() action {
	d.require(d.mods.Flag("arrive") && d.mods.Type() == ptx.B64)
	arrivals := int64(bit(d.mods.Flag("noinc"))) // otherwise it also adds one to those pending
	a := d.address(d.operands(1, 1)[0], d.stateSpace())
	return func(w *warp, mask uint32) {
		for lane := range each(mask) {
			m, q := w.mbarrier(a, lane), w.queue(lane, smallCopies)
			stamp, learnt := m.adopt(w)
			earlier := (*view)(nil)
			for _, f := range q.flights {
				if f.adopted == nil {
					w.restamp(f.segment, f.address, f.size, f.issued, stamp)
				}
				earlier = join(earlier, f.adopted)
			}
			m.gathering, learnt = join(m.gathering, earlier), join(learnt, earlier)
			// One flight for each group is enough to tell a later wait what it learns.
			q.flights = slices.CompactFunc(q.flights, func(a, b flight) bool { return a.group == b.group })
			for i := range q.flights {
				q.flights[i].adopted = learnt
			}
			m.advance(w, lane, arrivals, 0)
		}
	}
}

// asyncStore decodes st.async and red.async, which write to the shared memory of a block in the cluster.
func (d *decoder) asyncStore() action {
	d.semantics()
	d.require(d.mods.Flag("mbarrier::complete_tx::bytes"))
	space, operation, shape, operands := d.stateSpace(), d.reduction(), d.shape(), d.operands(3, 3)
	to, rows, barrier := d.address(operands[0], space), d.sources(operands[1], shape.t, shape.count), d.address(operands[2], space)
	combine := newCombiner(operation, shape.t)
	d.require((combine.shared != nil) == (d.in.Opcode == "red"))
	return func(w *warp, mask uint32) {
		for lane := range each(mask) {
			var data [maxAccess]byte
			w.pack(data[:], lane, rows, shape.size)
			m, p := w.mbarrier(barrier, lane), w.resolve(to, lane, shape.bytes(), true)
			if stamp, _ := m.adopt(w); combine.shared != nil {
				w.deliverReduced(p, lane, data[:], stamp, combine, shape.size)
			} else {
				w.deliver(p, lane, data[:], stamp)
			}
			m.advance(w, lane, 0, int64(shape.bytes()))
		}
	}
}
