package opt

// Predication: a short conditional becomes straight code, with selects in place of
// phis and guards on its loads, stores and checks. Its checks can then be merged
// with their neighbours', and its loads can overlap theirs.

import (
	"slices"

	"github.com/purecuda/purecuda/internal/compiler/ir"
)

const (
	maxSpeculatedCost = 6  // of arithmetic that may be wasted
	maxGuardedCost    = 24 // of both arms, if they have a check
)

func predicate(f *ir.Func) (changed bool) {
	f.Order()
	for _, b := range slices.Backward(f.Blocks) {
		for b.Cond != nil && !b.Cold && (joinConditions(f, b) || flattenArms(f, b)) {
			changed = true
		}
	}
	return changed
}

// conditionFor returns the condition under which from goes to s.
func conditionFor(b *ir.Builder, from, s *ir.Block) *ir.Value {
	if from.Succs[0] == s {
		return from.Cond
	}
	return b.Not(from.Cond)
}

// joinConditions makes one branch of the two that && or || gives.
func joinConditions(f *ir.Func, head *ir.Block) bool {
	for side, second := range head.Succs {
		common := head.Succs[1-side]
		at := slices.Index(second.Succs, common)
		if at < 0 || second.Cond == nil || len(second.Preds) > 1 || len(second.Phis) > 0 ||
			!every(second.Values, speculable) || cost(second.Values)+differences(common, head, second) > maxSpeculatedCost {
			continue
		}
		b, other := f.At(head, second.Pos), second.Succs[1-at]
		head.Append(second.Values...)
		second.Values = nil
		reached := conditionFor(b, head, second)
		cond := b.Binary(ir.And, reached, conditionFor(b, second, other))
		toCommon, toOther := selectArgs(b, reached, common.PhiArgs(second), common.PhiArgs(head)), other.PhiArgs(second)
		disconnect(head, second)
		head.AddSucc(other, toOther...)
		head.AddSucc(common, toCommon...)
		head.Cond = cond
		return true
	}
	return false
}

// differences counts the phis of join that get different values from a and b.
func differences(join, a, b *ir.Block) (n int) {
	for _, phi := range join.Phis {
		if phi.Args[join.PredIndex(a)] != phi.Args[join.PredIndex(b)] {
			n++
		}
	}
	return n
}

func selectArgs(b *ir.Builder, cond *ir.Value, yes, no []*ir.Value) []*ir.Value {
	for i := range yes {
		yes[i] = b.Select(cond, yes[i], no[i])
	}
	return yes
}

func disconnect(blocks ...*ir.Block) {
	for _, b := range blocks {
		for len(b.Succs) > 0 {
			b.RemoveSucc(b.Succs[0])
		}
	}
}

func guardable(v *ir.Value) bool {
	return speculable(v) || v.Op == ir.Load || v.Op == ir.Store || v.Op == ir.Check
}

// flattenArms removes an if, with or without an else, whose arms are single blocks.
func flattenArms(f *ir.Func, head *ir.Block) bool {
	var ends, targets [2]*ir.Block // the last block of each side, and where it goes
	var values []*ir.Value
	for side, s := range head.Succs {
		ends[side], targets[side] = head, s
		if len(s.Preds) == 1 && len(s.Phis) == 0 && len(s.Succs) == 1 {
			ends[side], targets[side] = s, s.Succs[0]
			values = append(values, s.Values...)
		}
	}
	join := targets[0]
	if join != targets[1] || !every(values, guardable) {
		return false
	}
	total := cost(values) + differences(join, ends[0], ends[1])
	cheap := every(values, speculable) && total <= maxSpeculatedCost
	checked := slices.ContainsFunc(values, func(v *ir.Value) bool { return v.Op == ir.Check })
	last := len(join.Succs)+len(join.Values) == 0 // there is nothing to overlap with
	if !cheap && (!checked || last || total > maxGuardedCost) {
		return false
	}

	b := f.At(head, head.Pos)
	cond, args := head.Cond, [2][]*ir.Value{join.PhiArgs(ends[0]), join.PhiArgs(ends[1])}
	for _, arm := range ends {
		if arm != head {
			taken := conditionFor(b, head, arm)
			for _, v := range arm.Values {
				guard(b, v, taken)
				head.Append(v)
			}
			arm.Values = nil
			disconnect(arm)
		}
	}
	disconnect(head)
	head.AddSucc(join, selectArgs(b, cond, args[0], args[1])...)
	return true
}

// guard makes v do nothing unless cond.
func guard(b *ir.Builder, v, cond *ir.Value) {
	switch {
	case v.Op == ir.Check:
		v.Args[0] = b.Binary(ir.Or, b.Not(cond), v.Args[0])
	case v.Guard() != nil:
		v.Args[len(v.Args)-1] = b.Binary(ir.And, cond, v.Guard())
	case v.Op == ir.Load || v.Op == ir.Store:
		v.Args = append(v.Args, cond)
	}
}
