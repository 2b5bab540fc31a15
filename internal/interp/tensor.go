package interp

import (
	"encoding/binary"
	"iter"
	"math"
	"slices"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/interp/alu"
	"github.com/purecuda/purecuda/internal/ptx"
)

// tensorTypes is indexed by the driver's data types.
var tensorTypes = [...]ptx.Type{
	ptx.U8, ptx.U16, ptx.U32, ptx.S32, ptx.U64, ptx.S64, ptx.F16, ptx.F32, ptx.F64, ptx.BF16, ptx.F32, ptx.F32, ptx.F32,
}

const (
	flushingType  = 10 // float32 whose reductions flush subnormal numbers
	firstTF32Type = 11
	boxAlignment  = 128 // in shared memory
)

// box is the part of a tensor that one copy moves.
type box struct {
	calls.Tiling
	corner  [5]int64
	counts  [5]int // elements along each dimension
	element int    // bytes
	buffer  *segment
}

// openBox reads a tensor map and the coordinates of a box in it.
func (b *bulkCopy) openBox(w *warp, lane int, tensorMap *address) *box {
	const mapSize, mapAlignment = 128, 64
	p := w.resolveRange(tensorMap, lane, mapSize, mapAlignment, false)
	tiling, ok := w.grid.Device.Tiling([mapSize]byte(w.fetch(nil, p, lane, w.stamp(lane))))
	switch {
	case !ok || int(tiling.DataType) >= len(tensorTypes):
		w.mistake(lane, cu.ErrorIllegalInstruction, "the bytes at offset %d of %v are not a tensor map", p.address-p.base, p.segment)
	case tiling.Rank != len(b.corner):
		w.mistake(lane, cu.ErrorIllegalInstruction, "the copy has %d coordinates, and its tensor %d dimensions", len(b.corner), tiling.Rank)
	case tiling.Interleave != 0:
		panic(&Error{Code: cu.ErrorNotSupported, Message: w.describe(lane, "interleaved tensors are not supported")})
	}
	x := &box{Tiling: tiling, element: tensorTypes[tiling.DataType].Size(), buffer: w.cluster.globalSegment(uint64(tiling.Base))}
	for i, o := range b.corner {
		x.corner[i] = int64(int32(w.row(o)[lane]))
		x.counts[i] = int((x.Box[i] + x.ElementStrides[i] - 1) / x.ElementStrides[i])
	}
	if x.corner[0]*int64(x.element)%bulkAlignment != 0 {
		w.mistake(lane, cu.ErrorIllegalInstruction, "the box starts at element %d of a row, which is not at a multiple of %d bytes", x.corner[0], bulkAlignment)
	}
	return x
}

func (x *box) size() int {
	size := x.element
	for _, n := range x.counts[:x.Rank] {
		size *= n
	}
	return size
}

// run is consecutive bytes of a box that lie inside the tensor.
type run struct {
	offset  int // in the box
	address uint64
	size    int
}

// runs yields the parts of the box that lie inside the tensor, if its rows are length elements long.
func (x *box) runs(length int64) iter.Seq[run] {
	return func(yield func(run) bool) {
		rowSize, step := x.counts[0]*x.element, int64(x.ElementStrides[0])
		for row := range x.size() / rowSize {
			address, inside, rest := uint64(x.Base), true, row
			for i := 1; i < x.Rank; i++ {
				at := x.corner[i] + int64(rest%x.counts[i])*int64(x.ElementStrides[i])
				address, inside, rest = address+uint64(at)*x.Strides[i-1], inside && uint64(at) < x.Dims[i], rest/x.counts[i]
			}
			for i := int64(0); inside && i < int64(x.counts[0]); {
				at, n := x.corner[0]+i*step, int64(1)
				if at >= 0 && at < length {
					if step == 1 {
						n = min(length-at, int64(x.counts[0])-i)
					}
					if !yield(run{row*rowSize + int(i)*x.element, address + uint64(at)*uint64(x.element), int(n) * x.element}) {
						return
					}
				}
				i += n
			}
		}
	}
}

// memory checks a run against the buffer that the tensor starts in.
func (x *box) memory(w *warp, lane int, r run) span {
	switch {
	case x.buffer == nil:
		w.mistake(lane, cu.ErrorIllegalAddress, "the tensor is at %#x, where there is no memory that the kernel can reach", uint64(x.Base))
	case !x.buffer.holds(r.address, r.size):
		w.mistake(lane, cu.ErrorIllegalAddress, "out of bounds: bulk copy of %d bytes at offset %d of %v", r.size, int64(r.address-x.buffer.base), x.buffer)
	}
	return span{x.buffer, r.address, x.buffer.data[r.address-x.buffer.base:][:r.size]}
}

// swizzled returns where in shared memory the 16 bytes at an offset of the box lie.
// A swizzle exchanges them within 32, 64 or 128 bytes, by bits 7 to 9 of their address.
func (x *box) swizzled(start uint64, offset int) uint64 {
	if x.Swizzle == 0 {
		return start + uint64(offset)
	}
	// A row takes up the whole width of the swizzle, even if it is shorter.
	rowSize := x.counts[0] * x.element
	address := start + uint64(offset/rowSize*(bulkAlignment<<x.Swizzle)+offset%rowSize)
	return address ^ address>>7&(1<<x.Swizzle-1)<<4
}

var roundToTF32, _ = alu.Decode(ptx.NewInstruction("cvt.rn.tf32.f32"))

func (b *bulkCopy) loadTensor(w *warp, lane int) {
	x := b.openBox(w, lane, b.from)
	data := make([]byte, x.size())
	for i := 0; x.OOBFill != 0 && i < len(data); i += 2 {
		binary.LittleEndian.PutUint16(data[i:], alu.OutOfBoundsNaN)
	}
	for r := range x.runs(int64(x.Dims[0])) {
		loaded := w.fetch(data[r.offset:r.offset], x.memory(w, lane, r), lane, w.stamp(lane))
		for i := 0; x.DataType >= firstTF32Type && i < len(loaded); i += 4 {
			putBytes(loaded[i:], 4, roundToTF32.Eval(getBytes(loaded[i:], 4), 0, 0, 0))
		}
	}
	b.signal(w, lane, data, boxAlignment, x)
}

func (b *bulkCopy) storeTensor(w *warp, lane int) {
	x := b.openBox(w, lane, b.to)
	if slices.Min(x.corner[:]) < 0 {
		w.mistake(lane, cu.ErrorIllegalInstruction, "a bulk store cannot have the negative coordinates %v", x.corner[:x.Rank])
	}
	store := bulkCopy{element: x.element}
	if t := tensorTypes[x.DataType]; b.operation != "" {
		if !slices.Contains(tensorReductions[b.operation], t) {
			w.mistake(lane, cu.ErrorIllegalInstruction, "a bulk reduction cannot apply .%s to a tensor of .%s", b.operation, t)
		}
		store.combine = newBulkCombiner(b.operation, t, x.DataType == flushingType)
	}

	whole, piece := w.resolveRange(b.from, lane, x.size(), boxAlignment, false), math.MaxInt
	if x.Swizzle != 0 {
		piece = bulkAlignment
	}
	data := make([]byte, 0, x.size())
	for len(data) < cap(data) {
		p := w.resolveAt(b.from, lane, x.swizzled(whole.address, len(data)), min(piece, cap(data)), bulkAlignment, false)
		data = w.fetch(data, p, lane, w.track(p, lane, bulkReads))
	}
	// A GPU clips a store only to whole pieces of 16 bytes.
	for r := range x.runs(int64(roundUp(x.Dims[0], uint64(bulkAlignment/x.element)))) {
		p := x.memory(w, lane, r)
		store.write(w, lane, p, data[r.offset:], w.track(p, lane, bulkWrites))
	}
}

// tensorReductions has the types of tensor that each operation works on.
var tensorReductions = map[string][]ptx.Type{
	"add": {ptx.S32, ptx.U32, ptx.U64, ptx.F16, ptx.BF16, ptx.F32, ptx.F64},
	"min": {ptx.S32, ptx.U32, ptx.S64, ptx.U64, ptx.F16, ptx.BF16},
	"max": {ptx.S32, ptx.U32, ptx.S64, ptx.U64, ptx.F16, ptx.BF16},
	"inc": {ptx.U32},
	"dec": {ptx.U32},
	"and": {ptx.S32, ptx.U32, ptx.U64},
	"or":  {ptx.S32, ptx.U32, ptx.U64},
	"xor": {ptx.S32, ptx.U32, ptx.U64},
}
