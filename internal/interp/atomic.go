package interp

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/purecuda/purecuda/internal/interp/alu"
	"github.com/purecuda/purecuda/internal/ptx"
)

// This file has the accesses that PTX calls strong: atomic, volatile, relaxed,
// acquiring and releasing ones. In global memory they are atomic for Go too,
// because the host and other kernels may take part.

func init() {
	decoders["atom"] = (*decoder).atomic
	decoders["red"] = (*decoder).atomic
	decoders["fence"] = (*decoder).fence
	decoders["membar"] = (*decoder).fence
}

// semantics is how an access or a fence orders others.
type semantics struct {
	strong, release, relaxed bool
	blockOnly                bool // its scope is .cta
}

func (d *decoder) semantics() semantics {
	d.mods.Flag("mmio")
	order := d.mods.Take("weak", "volatile", "relaxed", "acquire", "release", "acq_rel", "sc")
	return semantics{
		strong: order != "" && order != "weak", release: order == "release" || order == "acq_rel", relaxed: order == "relaxed",
		blockOnly: d.mods.Take("cta", "cluster", "gpu", "gl", "sys") == "cta",
	}
}

func (d *decoder) fence() action {
	// The interpreter has one proxy, and initialises an mbarrier at once.
	if d.mods.Take("proxy", "mbarrier_init") != "" {
		return d.ignore()
	}
	d.mods.Take("sync_restrict::shared::cta", "sync_restrict::shared::cluster")
	sem := d.semantics()
	return func(w *warp, mask uint32) { w.fence(mask, sem.blockOnly) }
}

// strongAccess is an instruction that may make a strong access to global memory.
type strongAccess struct {
	commuting string    // the operation and its type, if applying several in any order gives the same value
	results   []operand // which would show the order, if anything reads them
}

// noteStrong records the current instruction's access for checkCommuting.
func (d *decoder) noteStrong(s space, access strongAccess) {
	if s == genericSpace || s == globalSpace {
		d.strong = append(d.strong, access)
	}
}

// checkCommuting runs after a function is decoded. A kernel whose only strong
// accesses are one such operation, as a histogram's are, has no need to take turns.
func (d *decoder) checkCommuting() {
	for _, access := range d.strong {
		d.commuting = cmp.Or(d.commuting, access.commuting)
		if access.commuting == "" || access.commuting != d.commuting || slices.ContainsFunc(access.results, func(o operand) bool { return d.everRead[o] }) {
			d.commutes = false
		}
	}
}

// beginStrong comes before a strong access.
func (w *warp) beginStrong(p span) {
	if c := w.cluster; p.space == globalSpace && !w.grid.kernel.commutes {
		c.takeTurn()
		c.activity |= syncedGlobal
		if p.external {
			c.activity |= readExternal
		}
	}
}

func (w *warp) strongLoad(p span, lane int, rows []operand, size int) {
	w.beginStrong(p)
	if p.watched {
		w.observe(p.segment, p.address, len(p.bytes), lane, strongRead)
		w.acquireFrom(p, lane)
	}
	for i, o := range rows {
		w.row(o)[lane] = p.loadAtomic(i*size, size)
	}
	w.polled = w.polled || p.space != localSpace
}

func (w *warp) strongStore(p span, lane int, rows []operand, size int, sem semantics) {
	w.beginStrong(p)
	if p.watched {
		w.page(p.segment, p.address)
	}
	kind := strongSilentWrite
	for i, o := range rows {
		value := w.row(o)[lane]
		if _, differs := p.update(i*size, size, exchangeValue, value, 0); differs {
			kind = strongWrite
			w.cluster.activity |= changed
		}
	}
	if p.watched {
		w.observe(p.segment, p.address, len(p.bytes), lane, kind)
		w.releaseTo(p, lane, sem)
	}
}

var exchangeValue = alu.Reduction("exch", ptx.B64, false)

// word returns the aligned 32 bits around a byte of global memory. They may
// reach beyond the span, but not beyond its allocation, which is aligned at least as well.
func (p span) word(offset int) (word *uint32, shift int) {
	skip := int((p.address + uint64(offset)) % 4)
	return (*uint32)(unsafe.Add(unsafe.Pointer(&p.bytes[offset]), -skip)), 8 * skip
}

// doubleWord returns 64 aligned bits of global memory.
func (p span) doubleWord(offset int) *uint64 { return (*uint64)(unsafe.Pointer(&p.bytes[offset])) }

func (p span) loadAtomic(offset, size int) uint64 {
	switch {
	case p.space != globalSpace:
		return getBytes(p.bytes[offset:], size)
	case size == 8:
		return atomic.LoadUint64(p.doubleWord(offset))
	}
	word, shift := p.word(offset)
	return uint64(atomic.LoadUint32(word)) >> shift & (1<<(8*size) - 1)
}

// update atomically replaces a value by combine(old, b, c). It returns the old value, and whether the new one differs.
func (p span) update(offset, size int, combine alu.Func, b, c uint64) (old uint64, differs bool) {
	for {
		old = p.loadAtomic(offset, size)
		flipped := (combine(old, b, c, 0) ^ old) & (1<<(8*size) - 1)
		switch {
		case flipped == 0:
			return old, false
		case p.space != globalSpace:
			putBytes(p.bytes[offset:], size, old^flipped)
			return old, true
		case size == 8:
			if atomic.CompareAndSwapUint64(p.doubleWord(offset), old, old^flipped) {
				return old, true
			}
		default:
			word, shift := p.word(offset)
			around := atomic.LoadUint32(word)&^uint32((1<<(8*size)-1)<<shift) | uint32(old)<<shift
			if atomic.CompareAndSwapUint32(word, around, around^uint32(flipped)<<shift) {
				return old, true
			}
		}
	}
}

// reduction takes the modifier that names an atomic operation.
func (d *decoder) reduction() string {
	d.mods.Flag("noftz")
	return d.mods.Take("add", "min", "max", "inc", "dec", "and", "or", "xor", "exch", "cas")
}

// combiner is an atomic operation, as it works in shared and in global memory.
type combiner struct{ shared, global alu.Func }

func newCombiner(operation string, t ptx.Type) combiner {
	return combiner{alu.Reduction(operation, t, false), alu.Reduction(operation, t, true)}
}

func (c combiner) in(s space) alu.Func {
	if s == globalSpace {
		return c.global
	}
	return c.shared
}

// atomic decodes atom, and red, which has no result.
func (d *decoder) atomic() action {
	if d.mods.Flag("async") {
		return d.asyncStore()
	}
	sem, space, operation, shape := d.semantics(), d.stateSpace(), d.reduction(), d.shape()
	hasResult, isCAS, wide := d.in.Opcode == "atom", operation == "cas", shape.t == ptx.B128
	n := 2 + int(bit(hasResult)+bit(isCAS))
	operands, result := d.operands(n, n+d.cacheHints()), ptx.Operand(ptx.Name("_"))
	if hasResult {
		result, operands = operands[0], operands[1:]
	}
	a, b := d.address(operands[0], space), d.sources(operands[1], shape.t, shape.count)
	c, kind := b, strongWrite
	if isCAS {
		c, kind = d.sources(operands[2], shape.t, shape.count), swapWrite
	}
	out, combine := d.destinations(result, shape.count), newCombiner(operation, shape.t)
	d.require(combine.global != nil || wide && isCAS)
	d.transfer.kind = fromMemory
	access := strongAccess{results: out}
	if !shape.t.IsFloat() && operation != "exch" && operation != "inc" && operation != "dec" && !isCAS {
		access.commuting = operation + string(shape.t)
	}
	d.noteStrong(space, access)

	return func(w *warp, mask uint32) {
		for lane := range each(mask) {
			p := w.resolve(a, lane, shape.bytes(), true)
			w.beginStrong(p)
			if p.watched {
				w.acquireFrom(p, lane)
				w.observe(p.segment, p.address, len(p.bytes), lane, kind)
				w.releaseTo(p, lane, sem)
			}
			var old [8]uint64
			differs := false
			if wide {
				differs = w.updateWide(p, lane, b, c, isCAS, old[:2])
			}
			for i := 0; i < shape.count && !wide; i++ {
				value, stored := p.update(i*shape.size, shape.size, combine.in(p.space), w.row(b[i])[lane], w.row(c[i])[lane])
				old[i], differs = value, differs || stored
			}
			for i, o := range out {
				w.row(o)[lane] = old[i]
			}
			if differs {
				w.cluster.activity |= changed
			} else if hasResult {
				w.polled = true
			}
		}
	}
}

// wideAtomics makes operations on 128 bits atomic among kernels. Go has none for the host.
var wideAtomics sync.Mutex

// updateWide is exch or cas on 128 bits.
func (w *warp) updateWide(p span, lane int, b, c []operand, compare bool, old []uint64) (differs bool) {
	wideAtomics.Lock()
	defer wideAtomics.Unlock()
	old[0], old[1] = p.loadAtomic(0, 8), p.loadAtomic(8, 8)
	if compare && (old[0] != w.row(b[0])[lane] || old[1] != w.row(b[1])[lane]) {
		return false
	}
	for i, o := range c {
		_, stored := p.update(8*i, 8, exchangeValue, w.row(o)[lane], 0)
		differs = differs || stored
	}
	return differs
}
