package interp

import (
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/ptx"
)

// bulkCopy is a decoded cp.async.bulk or cp.reduce.async.bulk, with or without a tensor.
type bulkCopy struct {
	to, from *address
	barrier  *address // nil if the copy completes in a group

	size    operand // without a tensor
	corner  []operand
	targets operand // the mask of a multicast

	multicast bool
	operation string // of a reduction
	combine   combiner
	element   int // bytes
}

func (d *decoder) bulkCopy() action {
	reduces, tensor, rank := d.mods.Flag("reduce"), d.mods.Flag("tensor"), 0
	if tensor {
		dimensions := d.mods.Take("1d", "2d", "3d", "4d", "5d")
		d.require(dimensions != "")
		rank = int(dimensions[0] - '0')
		d.mods.Flag("tile")
	}
	b := &bulkCopy{multicast: d.mods.Flag("multicast::cluster"), operation: d.reduction()}
	to, from := d.stateSpace(), d.stateSpace()
	signals := d.mods.Take("mbarrier::complete_tx::bytes", "bulk_group") != "bulk_group"
	d.require(reduces == (b.operation != "") && to != genericSpace && from != genericSpace && signals == (to != globalSpace))
	if reduces && !tensor {
		t := d.mods.Type()
		b.combine, b.element = newBulkCombiner(b.operation, t, false), t.Size()
		d.require(b.combine.global != nil && b.element <= 8)
	}
	if reduces {
		d.noteStrong(to, strongAccess{})
	}
	hints := d.cacheHints()
	d.require(d.mods.Done())
	n := 2 + int(bit(!tensor)+bit(signals)+bit(b.multicast))
	operands := d.operands(n, n+hints)

	if tensor {
		// The tensor's operand is the generic address of its map, with the coordinates.
		var withCorner ptx.Address
		if signals {
			withCorner, _ = operands[1].(ptx.Address)
			from = genericSpace
		} else {
			withCorner, _ = operands[0].(ptx.Address)
			to = genericSpace
		}
		d.require(len(withCorner.Rest) == 1)
		b.corner = d.sources(withCorner.Rest[0], ptx.S32, rank)
	}
	b.to, b.from, operands = d.address(operands[0], to), d.address(operands[1], from), operands[2:]
	if !tensor {
		b.size, operands = d.source(operands[0], ptx.U32), operands[1:]
	}
	if signals {
		b.barrier, operands = d.address(operands[0], clusterSpace), operands[1:]
	}
	if b.multicast {
		b.targets = d.source(operands[0], ptx.B16)
	}

	run := b.copyBytes
	if tensor && signals {
		run = b.loadTensor
	} else if tensor {
		run = b.storeTensor
	}
	return func(w *warp, mask uint32) {
		for lane := range each(mask) {
			run(w, lane)
		}
	}
}

// newBulkCombiner is newCombiner, but unlike an atomic a bulk reduction keeps subnormal numbers unless told to flush.
func newBulkCombiner(operation string, t ptx.Type, flush bool) combiner {
	c := newCombiner(operation, t)
	if t == ptx.F32 && !flush {
		c.global = c.shared
	}
	return c
}

const bulkAlignment = 16

func (w *warp) resolveRange(a *address, lane, size, align int, write bool) span {
	c := w.cursor(a)
	return w.resolveAt(a, lane, c.at(lane), size, align, write)
}

func (b *bulkCopy) copyBytes(w *warp, lane int) {
	size := int(min(uint32(w.row(b.size)[lane]), 1<<30))
	if size%bulkAlignment != 0 {
		w.mistake(lane, cu.ErrorIllegalInstruction, "a bulk copy of %d bytes, which is not a multiple of %d", size, bulkAlignment)
	}
	if size == 0 {
		return
	}
	from := w.resolveRange(b.from, lane, size, bulkAlignment, false)
	if b.barrier != nil {
		b.signal(w, lane, w.fetch(nil, from, lane, w.stamp(lane)), bulkAlignment, nil)
		return
	}
	data := w.fetch(nil, from, lane, w.track(from, lane, bulkReads))
	to := w.resolveRange(b.to, lane, size, bulkAlignment, true)
	b.write(w, lane, to, data, w.track(to, lane, bulkWrites))
}

func (b *bulkCopy) write(w *warp, lane int, to span, data []byte, stamp record) {
	if b.combine.global != nil {
		w.deliverReduced(to, lane, data, stamp, b.combine, b.element)
	} else {
		w.deliver(to, lane, data, stamp)
	}
}

// signal writes data to the shared memory of each block that the copy is for,
// and counts it on that block's mbarrier. A box says where each piece goes; nil keeps them in order.
func (b *bulkCopy) signal(w *warp, lane int, data []byte, align int, box *box) {
	to, barrier := w.cursor(b.to), w.cursor(b.barrier)
	send := func(target, mbarrier uint64) {
		m := w.mbarrierAt(b.barrier, lane, mbarrier)
		stamp, _ := m.adopt(w)
		if box == nil || box.Swizzle == 0 {
			b.write(w, lane, w.resolveAt(b.to, lane, target, len(data), align, true), data, stamp)
		} else {
			w.resolveAt(b.to, lane, target, len(data), align, true)
			for offset := 0; offset < len(data); offset += bulkAlignment {
				p := w.resolveAt(b.to, lane, box.swizzled(target, offset), bulkAlignment, bulkAlignment, true)
				w.deliver(p, lane, data[offset:], stamp)
			}
		}
		m.advance(w, lane, 0, int64(len(data)))
	}
	if !b.multicast {
		send(to.at(lane), barrier.at(lane))
		return
	}
	for rank := range each(uint32(uint16(w.row(b.targets)[lane]))) {
		send(to.at(lane)&^rankBits|uint64(rank)<<rankShift, barrier.at(lane)&^rankBits|uint64(rank)<<rankShift)
	}
}
