package interp

import (
	"math/bits"

	"github.com/purecuda/purecuda/internal/interp/alu"
	"github.com/purecuda/purecuda/internal/ptx"
)

func init() { decoders["mov"] = (*decoder).move }

// arithmetic decodes an instruction that package alu computes.
func (d *decoder) arithmetic() action {
	op, ok := alu.Decode(d.in)
	d.require(ok)
	operands := d.operands(1+len(op.Sources), 1+len(op.Sources))
	zero := d.constant(0)
	in, n := [4]operand{zero, zero, zero, zero}, 0
	for i, t := range op.Sources {
		if t != alu.Folded {
			in[n] = d.source(operands[1+i], t)
			n++
		}
	}
	if op.CarryIn {
		in[3] = d.carry()
	}
	d.transfer = transferOf(d.in, in)

	_, isPair := operands[0].(ptx.Pair)
	if isPair || op.CarryOut {
		d.require(op.Second != nil)
		first, second := d.pair(operands[0])
		if op.CarryOut {
			second = d.carry()
		}
		return twoResults(op, first, second, in)
	}
	out := d.destination(operands[0])
	if op.Warp == nil {
		return func(w *warp, mask uint32) {
			evaluate(op.Eval, mask, w.row(out), w.row(in[0]), w.row(in[1]), w.row(in[2]), w.row(in[3]))
		}
	}
	return func(w *warp, mask uint32) {
		const fewLanes = 6 // below this, a call for each lane is faster
		a, b, c := w.row(in[0]), w.row(in[1]), w.row(in[2])
		switch {
		case mask == w.live: // what other lanes hold does not matter
			op.Warp(w.row(out), a, b, c)
		case bits.OnesCount32(mask) < fewLanes:
			evaluate(op.Eval, mask, w.row(out), a, b, c, c)
		default:
			op.Warp(&w.cluster.scratch[0], a, b, c)
			assign(w.row(out), mask, &w.cluster.scratch[0])
		}
	}
}

//go:norace
func evaluate(eval alu.Func, mask uint32, out, a, b, c, d *lanes) {
	for ; mask != 0; mask &= mask - 1 {
		i := lowest(mask)
		out[i] = eval(a[i], b[i], c[i], d[i])
	}
}

func twoResults(op alu.Op, first, second operand, in [4]operand) action {
	return func(w *warp, mask uint32) {
		a, b, c, d := w.row(in[0]), w.row(in[1]), w.row(in[2]), w.row(in[3])
		p, q := w.row(first), w.row(second)
		for i := range each(mask) {
			p[i], q[i] = op.Eval(a[i], b[i], c[i], d[i]), op.Second(a[i], b[i], c[i], d[i])
		}
	}
}

// vectorLength takes a modifier such as .v4, and returns 1 if there is none.
func (d *decoder) vectorLength() int {
	if v := d.mods.Take("v2", "v4", "v8"); v != "" {
		return int(v[1] - '0')
	}
	return 1
}

// width returns how many values an operand is made of.
func (d *decoder) width(o ptx.Operand) int {
	switch o := o.(type) {
	case ptx.Vector:
		return len(o)
	case ptx.Name:
		return max(len(d.register(o)), 1)
	}
	return 1
}

// move decodes mov, which can also copy vectors, and pack or unpack them.
func (d *decoder) move() action {
	operands, n, t := d.operands(2, 2), d.vectorLength(), d.mods.Type()
	outs, ins := d.width(operands[0]), d.width(operands[1])
	if n > 1 {
		outs, ins = n, n
	}
	if outs == 1 && ins == 1 {
		return d.arithmetic()
	}
	total := t.Size() * n
	d.require(outs > 0 && ins > 0 && total > 0 && total <= 32 && total%outs == 0 && total%ins == 0 && total <= 8*min(outs, ins))
	inSize, outSize := total/ins, total/outs
	if n == 1 {
		t = map[int]ptx.Type{1: ptx.B8, 2: ptx.B16, 4: ptx.B32, 8: ptx.B64}[inSize]
	}
	from, to := d.sources(operands[1], t, ins), d.destinations(operands[0], outs)
	return func(w *warp, mask uint32) {
		var bytes [32]byte
		for lane := range each(mask) {
			w.pack(bytes[:], lane, from, inSize)
			w.unpack(bytes[:], lane, to, outSize)
		}
	}
}
