package opt

// Check merging. The assembler moves no load across a branch, so a branch at every
// check makes a thread wait for its loads one by one. This tests a run of checks
// together, where the first of them is. If all hold, the code goes on without them.
// If not, it goes to a copy that still has them, and which therefore makes the
// stores that Go would make, and then reports the check that Go would report.

import (
	"slices"

	"github.com/purecuda/purecuda/internal/compiler/ir"
)

const (
	maxMergedChecks = 32
	maxMergedValues = 600
)

func mergeChecks(f *ir.Func) (changed bool) {
	ranges := analyzeRanges(f, f.Dominators())
	isLength := func(v *ir.Value) bool { return ranges.look(v, 0, 0).within(naturals) }
	for _, b := range slices.Clone(f.Blocks) {
		for i := 0; i < len(b.Values) && !b.Cold; i++ {
			if b.Values[i].Op != ir.Check {
				continue
			}
			if checks, early, end := gatherChecks(b.Values[i:]); len(checks) > 1 {
				b, i, changed = mergeRun(f, b, i, end, checks, early, isLength), -1, true
			}
		}
	}
	return changed
}

// gatherChecks finds the checks among values that can be tested before any of
// these values runs. It returns them, the values that their conditions need, and
// the number of values up to and including the last check.
func gatherChecks(values []*ir.Value) (checks []*ir.Value, early map[*ir.Value]bool, end int) {
	movable := map[*ir.Value]bool{} // has an entry for each of the values seen
	available := func(v *ir.Value) bool {
		can, seen := movable[v]
		return can || !seen
	}
	early = map[*ir.Value]bool{}
	var need func(*ir.Value)
	need = func(v *ir.Value) {
		if movable[v] && !early[v] {
			early[v] = true
			for _, a := range v.Args {
				need(a)
			}
		}
	}
	for i, v := range values {
		// Threads that have parted cannot meet at a barrier.
		if v.IsConvergent() || i == maxMergedValues || len(checks) == maxMergedChecks || alwaysFails(v) {
			break
		}
		movable[v] = speculable(v) && every(v.Args, available)
		if v.Op == ir.Check && available(v.Args[0]) {
			checks, end = append(checks, v), i+1
			need(v.Args[0])
		}
	}
	return checks, early, end
}

// mergeRun merges checks that lie among n values of b from first on, and returns
// the block in which the code goes on.
func mergeRun(f *ir.Func, b *ir.Block, first, n int, checks []*ir.Value, early map[*ir.Value]bool, isLength func(*ir.Value) bool) *ir.Block {
	rest, cold := f.SplitBlock(b, first), f.NewBlock()
	cold.Cold = true
	twins := &regionCopy{values: map[*ir.Value]*ir.Value{}}
	for _, v := range rest.Values[:n] {
		if early[v] {
			b.Append(v)
			continue
		}
		twin := f.Clone(v)
		twins.all(twin.Args)
		twins.values[v] = twin
		if v.Op == ir.Check {
			twin.Args[0] = testAgain(f.At(cold, v.Pos), twin.Args[0], 2)
		}
		cold.Append(twin)
	}
	cold.Values[len(cold.Values)-1].Args[0] = f.ConstBool(false) // one has failed, and it is none of the others
	rest.Values = slices.DeleteFunc(rest.Values, func(v *ir.Value) bool { return early[v] || slices.Contains(checks, v) })

	at := f.At(b, checks[0].Pos)
	all := f.ConstBool(true)
	for _, check := range checks {
		if !isBetween(check.Args[0], checks, isLength) {
			all = at.Binary(ir.And, all, check.Args[0])
		}
	}
	at.Branch(all, rest, cold)
	return rest
}

// testAgain computes a condition afresh. Otherwise the assembler would keep the
// outcome of each check for the copy's sake, and spend the hot path's time on that.
func testAgain(b *ir.Builder, cond *ir.Value, depth int) *ir.Value {
	switch {
	case cond.Op.IsCompare():
		return b.Compare(cond.Op, cond.Args[0], b.Op(ir.Conceal, cond.Args[1].Type, cond.Args[1]))
	case depth > 0 && (cond.Op == ir.And || cond.Op == ir.Or):
		return b.Binary(cond.Op, testAgain(b, cond.Args[0], depth-1), testAgain(b, cond.Args[1], depth-1))
	}
	return cond
}

// isBetween reports whether cond tests an index that is between two others, which
// checks test against the same length, and so holds if they do.
func isBetween(cond *ir.Value, checks []*ir.Value, isLength func(*ir.Value) bool) bool {
	const near = 1 << 20 // so that the indices between the two cannot wrap
	if cond.Op != ir.LtU || !isLength(cond.Args[1]) {
		return false
	}
	base, offset := splitSmallOffset(cond.Args[0])
	below, above := false, false
	for _, check := range checks {
		if other := check.Args[0]; other.Op == ir.LtU && other.Args[1] == cond.Args[1] {
			if b, o := splitSmallOffset(other.Args[0]); b == base {
				below = below || o < offset && offset-o < near
				above = above || o > offset && o-offset < near
			}
		}
	}
	return below && above
}
