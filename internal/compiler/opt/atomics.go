package opt

// This pass finishes the operations of sync/atomic.
//
// They are sequentially consistent, which takes a fence at each. But a thread can
// tell the order of atomic operations only by using the result of one. Where none
// in a state space has its result used, as in a histogram, they are relaxed.
//
// A loop that uses a result may be waiting for a thread that has panicked, so it
// looks at the panic record. That is slow, since the record may be in the host's
// memory, so it does so only each time that its count of iterations has doubled.

import "github.com/purecuda/purecuda/internal/compiler/ir"

func finishAtomics(f *ir.Func) (changed bool) {
	uses := f.UseCounts()
	observes := func(v *ir.Value) bool { return v.Op == ir.Atomic && uses[v.ID] > 0 }
	var observed ir.Space
	for v := range f.All {
		if observes(v) {
			observed |= v.Aux.(ir.AtomicInfo).Space
		}
	}
	for v := range f.All {
		if info, ok := v.Aux.(ir.AtomicInfo); ok {
			info.Relaxed = info.Space&observed == 0
			v.Aux = info
		}
	}
	if observed == 0 {
		return false
	}
	loops, _ := findLoops(f)
	for _, l := range loops {
		if l.contains(observes) {
			pollForPanic(f, l)
			changed = true
		}
	}
	return changed
}

func pollForPanic(f *ir.Func, l *loop) {
	const first = 4096
	b := f.At(l.latch, l.header.Pos)
	count := f.NewPhi(l.header, ir.I32, b.Pos, b.Const(ir.I32, 0), b.Const(ir.I32, 0))
	next := b.WithConst(ir.Add, count, 1)
	count.Args[l.header.PredIndex(l.latch)] = next
	due := b.Compare(ir.Eq, b.Binary(ir.And, next, b.WithConst(ir.Or, count, first-1)), b.Const(ir.I32, 0))
	rest, poll := f.SplitBlock(l.latch, len(l.latch.Values)), f.NewBlock()
	b.Branch(due, poll, rest)
	b.Block = poll
	b.Branch(b.Emit(ir.Panicked, ir.Bool, 0, nil), f.NewBlock(), rest)
}
