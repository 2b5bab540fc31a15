package opt

// These tests try the rules about arithmetic on far more operands than whole
// programs can. The tests of package compiler hold ir.Evaluate to what Go does.

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/internal/compiler/ir"
	"github.com/purecuda/purecuda/internal/testutil"
)

var integerOps = []ir.Op{
	ir.Add, ir.Sub, ir.Mul, ir.DivS, ir.DivU, ir.RemS, ir.RemU, ir.And, ir.Or, ir.Xor,
	ir.Shl, ir.ShrS, ir.ShrU, ir.MinS, ir.MinU, ir.MaxS, ir.MaxU,
}

var comparisons = []ir.Op{ir.Eq, ir.Ne, ir.LtS, ir.LeS, ir.LtU, ir.LeU}

type sampler struct{ *rand.Rand }

func newSampler(t *testing.T) sampler {
	if testutil.RaceEnabled() {
		t.Skip("the optimiser has one goroutine, and is slow under the race detector")
	}
	return sampler{rand.New(rand.NewPCG(1, 2))}
}

func (s sampler) op(list []ir.Op) ir.Op { return list[s.IntN(len(list))] }

func (s sampler) integerType() ir.Type { return []ir.Type{ir.I32, ir.I64}[s.IntN(2)] }

// number returns a number of a type that is small, near a power of two, or neither.
func (s sampler) number(t ir.Type) int64 {
	n := s.Int64N(7) - 3
	switch s.IntN(4) {
	case 0:
		n += int64(1-2*s.IntN(2)) << s.IntN(t.Bits())
	case 1:
		n += int64(1-2*s.IntN(2)) << []int{7, 8, 15, 16, 31, 32, 63}[s.IntN(7)]
	case 2:
		n = int64(s.Uint64()) >> s.IntN(64)
	}
	if t == ir.I32 {
		return int64(int32(n))
	}
	return n
}

// member returns a number, and an interval that holds it.
func (s sampler) member(t ir.Type) (*ir.Value, interval) {
	a, b, c := s.number(t), s.number(t), s.number(t)
	if s.IntN(2) == 0 {
		c = a
	}
	return &ir.Value{Type: t, Int: a}, interval{min(a, b, c), max(a, b, c)}
}

func (r interval) has(n int64) bool { return r.lo <= n && n <= r.hi }

func isShift(op ir.Op) bool { return ir.Shl <= op && op <= ir.ShrU }

func TestIntervalsHoldResults(t *testing.T) {
	s := newSampler(t)
	for range 500_000 {
		op, typ := s.op(integerOps), s.integerType()
		x, xRange := s.member(typ)
		y, yRange := s.member(typ)
		if isShift(op) {
			y, yRange = s.member(ir.I32)
		}
		v := &ir.Value{Op: op, Type: typ, Args: []*ir.Value{x, y}}
		if result, ok := ir.Evaluate(op, typ, x, y); ok && !resultRange(v, xRange, yRange).has(result) {
			t.Fatalf("%v.%v of %d in %v and %d in %v is %d, not in %v", op, typ, x.Int, xRange, y.Int, yRange, result, resultRange(v, xRange, yRange))
		}
	}
}

func TestRefiningKeepsOperands(t *testing.T) {
	s := newSampler(t)
	for range 200_000 {
		op, typ := s.op(comparisons), s.integerType()
		x, xRange := s.member(typ)
		y, yRange := s.member(typ)
		if holds, _ := ir.Evaluate(op, ir.Bool, x, y); holds == 1 {
			if a, b := refine(op, xRange, yRange); !a.has(x.Int) || !b.has(y.Int) {
				t.Fatalf("%v of %d in %v and %d in %v gives %v and %v", op, x.Int, xRange, y.Int, yRange, a, b)
			}
		}
	}
}

// A computation is a function of one block, and the numbers that its inputs are.
type computation struct {
	*ir.Builder
	inputs map[*ir.Value]int64
}

func newComputation() computation {
	f := ir.NewFunc(nil)
	return computation{f.At(f.Blocks[0], nil), map[*ir.Value]int64{}}
}

// input returns an input that is n, and is known to be in r.
func (c computation) input(n *ir.Value, r interval) *ir.Value {
	v := c.Leaf(ir.Input, n.Type, &ir.InputInfo{Name: n.String(), Min: r.lo, Max: r.hi})
	c.inputs[v] = n.Int
	return v
}

// evaluate returns v as a constant, or nil if it is unspecified.
func (c computation) evaluate(v *ir.Value) *ir.Value {
	e := evaluator{c.Func, map[*ir.Value]*ir.Value{}}
	for input, n := range c.inputs {
		e.known[input] = c.Const(input.Type, n)
	}
	return e.evaluate(v)
}

// grow adds a random operation on values, without simplifying it.
func (c computation) grow(s sampler, values []*ir.Value) *ir.Value {
	pick := func(t ir.Type) *ir.Value {
		for range 4 * s.IntN(3) {
			if v := values[max(s.IntN(len(values)), s.IntN(len(values)))]; v.Type == t {
				return v
			}
		}
		return c.Const(t, s.number(t))
	}
	add := func(op ir.Op, t ir.Type, args ...*ir.Value) *ir.Value {
		v := c.NewValue(op, t, nil, args...)
		c.Block.Append(v)
		return v
	}
	switch op, t := s.op(integerOps), s.integerType(); s.IntN(10) {
	case 0:
		return add(ir.Select, t, add(s.op(comparisons), ir.Bool, pick(t), pick(t)), pick(t), pick(t))
	case 1:
		return add(s.op([]ir.Op{ir.ExtS, ir.ExtU}), ir.I64, pick(ir.I32))
	case 2:
		return add(s.op([]ir.Op{ir.Ext8, ir.Ext16}), ir.I32, pick(ir.I32))
	case 3:
		return add(ir.Trunc, ir.I32, pick(ir.I64))
	case 4, 5:
		return add(s.op(integerOps[:3]), t, pick(t), pick(t))
	default:
		if isShift(op) {
			return add(op, t, pick(t), pick(ir.I32))
		}
		return add(op, t, pick(t), pick(t))
	}
}

// TestPassesKeepResults runs the passes that rewrite arithmetic on random
// computations, in which each comparison that is true is also assumed.
func TestPassesKeepResults(t *testing.T) {
	s := newSampler(t)
	for round := range 5000 {
		c := newComputation()
		values := []*ir.Value{c.input(s.member(ir.I64)), c.input(s.member(ir.I64)), c.input(s.member(ir.I32))}
		var want []int64
		for range 10 {
			v := c.grow(s, values)
			result := c.evaluate(v)
			if result == nil {
				continue
			}
			if other := values[s.IntN(len(values))]; other.Type == v.Type {
				if cond := c.Compare(s.op(comparisons), v, other); c.evaluate(cond).Is(1) {
					c.Emit(ir.Assume, ir.Void, 0, nil, cond)
				}
			}
			values, want = append(values, v), append(want, result.Int)
		}
		results := c.Emit(ir.Print, ir.Void, 0, nil, values[3:]...)
		before := c.String()

		o := &optimizer{f: c.Func, options: Options{Verify: true}}
		o.clean("building")
		o.run("prove", prove)
		o.run("narrow", narrow)
		o.run("divide", expandDivisions)
		for i, v := range results.Args {
			if got := c.evaluate(v); got == nil || got.Int != want[i] {
				require.Failf(t, "a result changed", "round %d: result %d is %v, not %d\n%s\n%v", round, i, got, want[i], before, c.Func)
			}
		}
	}
}
