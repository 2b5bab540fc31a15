package alu

import (
	"math"

	"github.com/purecuda/purecuda/internal/ptx"
)

var comparisonOps = map[string]decoder{
	"setp":  setPredicate,
	"set":   setValue,
	"slct":  selectBySign,
	"testp": testProperty,
	"selp": func(m *Modifiers, _ *ptx.Instruction) Op {
		t := m.Type()
		return typed(t, func(a, b, c, _ uint64) uint64 { return b ^ (a^b)&-(c&1) }, t, t, ptx.Pred)
	},
}

// A relation is the set of outcomes for which a comparison is true.
type relation uint8

const (
	less relation = 1 << iota
	equal
	greater
	unordered
)

var relations = map[string]relation{
	"eq": equal, "ne": less | greater, "lt": less, "le": less | equal, "gt": greater, "ge": greater | equal,
	"lo": less, "ls": less | equal, "hi": greater, "hs": greater | equal,
	"equ": unordered | equal, "neu": unordered | less | greater, "ltu": unordered | less, "leu": unordered | less | equal,
	"gtu": unordered | greater, "geu": unordered | greater | equal, "num": less | equal | greater, "nan": unordered,
}

func (r relation) holds(isLess, isEqual, isGreater bool) uint64 {
	outcome := relation(bit(isLess) | bit(isEqual)<<1 | bit(isGreater)<<2)
	if outcome == 0 {
		outcome = unordered
	}
	return bit(r&outcome != 0)
}

func takeRelation(m *Modifiers) relation {
	return relations[m.TakeFunc(func(s string) bool { return relations[s] != 0 })]
}

var booleanOps = map[string]func(a, b uint64) uint64{
	"and": func(a, b uint64) uint64 { return a & b & 1 },
	"or":  func(a, b uint64) uint64 { return (a | b) & 1 },
	"xor": func(a, b uint64) uint64 { return (a ^ b) & 1 },
}

// comparison returns a function that gives 1 or 0 for two values of type t, or nil.
func comparison(m *Modifiers, t ptx.Type) Func {
	r := takeRelation(m)
	if r == 0 {
		return nil
	}
	if format, ok := formatOf(t); ok {
		f := floating{format: format, ftz: m.Flag("ftz")}
		return func(a, b, _, _ uint64) uint64 {
			x, y := f.read(a), f.read(b)
			return r.holds(x < y, x == y, x > y)
		}
	}
	n, ok := integerOf(t)
	if !ok {
		return nil
	}
	order := newIntegerOrder(n, r)
	return func(a, b, _, _ uint64) uint64 { return order.compare(a, b) }
}

// integerOrder compares integers of any type as unsigned 64-bit ones.
type integerOrder struct{ unused, flip, relation uint64 }

func newIntegerOrder(n integer, r relation) integerOrder {
	return integerOrder{uint64(64 - n.width), bit(n.signed) << 63, uint64(r)}
}

func (o integerOrder) compare(a, b uint64) uint64 {
	x, y := a<<(o.unused&63)^o.flip, b<<(o.unused&63)^o.flip
	return o.relation >> (bit(x >= y) + bit(x > y)) & 1
}

//go:norace
func (o integerOrder) compareLanes(d, a, b, _ *Lanes) {
	for i := range d {
		d[i] = o.compare(a[i], b[i])
	}
}

// condition decodes what set and setp share, as setp has it. For a pair of
// halves, Second compares the upper ones.
func condition(m *Modifiers, t ptx.Type) Op {
	first := comparison(m, t)
	if first == nil {
		return Op{}
	}
	second := func(a, b, _, _ uint64) uint64 { return first(a, b, 0, 0) ^ 1 }
	if isPair(t) {
		second = func(a, b, _, _ uint64) uint64 { return first(a>>16, b>>16, 0, 0) }
	}
	op := Op{Result: ptx.Pred, Sources: []ptx.Type{t, t}, Eval: first, Second: second}
	if combine := booleanOps[m.Take("and", "or", "xor")]; combine != nil {
		op.Sources = append(op.Sources, ptx.Pred)
		op.Eval = func(a, b, c, _ uint64) uint64 { return combine(first(a, b, 0, 0), c) }
		op.Second = func(a, b, c, _ uint64) uint64 { return combine(second(a, b, 0, 0), c) }
	}
	return op
}

func setPredicate(m *Modifiers, in *ptx.Instruction) Op {
	t := m.Type()
	op := condition(m, t)
	if n, ok := integerOf(t); ok && len(op.Sources) == 2 {
		op.Warp = newIntegerOrder(n, takeRelation(NewModifiers(in))).compareLanes
	}
	return op
}

func setValue(m *Modifiers, _ *ptx.Instruction) Op {
	result, t := m.Type(), m.Type()
	test := condition(m, t)
	if test.Eval == nil {
		return Op{}
	}
	truth := uint64(math.MaxUint64)
	if f, ok := formatOf(result); ok {
		truth = f.one()
	}
	if isPair(t) {
		return typed(result, func(a, b, c, _ uint64) uint64 {
			return truth & 0xFFFF * (test.Eval(a, b, c, 0) | test.Second(a, b, c, 0)<<16)
		}, test.Sources...)
	}
	return typed(result, func(a, b, c, _ uint64) uint64 { return truth * test.Eval(a, b, c, 0) }, test.Sources...)
}

func selectBySign(m *Modifiers, _ *ptx.Instruction) Op {
	t, by := m.Type(), m.Type()
	f := floating{format: binary32, ftz: m.Flag("ftz")}
	return typed(t, func(a, b, c, _ uint64) uint64 {
		if by == ptx.F32 && f.read(c) >= 0 || by != ptx.F32 && int32(c) >= 0 {
			return a
		}
		return b
	}, t, t, by)
}

func testProperty(m *Modifiers, _ *ptx.Instruction) Op {
	t := m.Type()
	f, ok := formatOf(t)
	if !ok {
		return Op{}
	}
	// Each property is a range of magnitudes. Zero counts as normal.
	leastNormal, infinity := uint64(1)<<f.fraction, f.largest()+1
	ranges := map[string][2]uint64{
		"finite": {0, infinity - 1}, "infinite": {infinity, infinity}, "number": {0, infinity},
		"notanumber": {infinity + 1, f.nan()}, "normal": {leastNormal, infinity - 1}, "subnormal": {1, leastNormal - 1},
	}
	property := m.TakeFunc(func(s string) bool { return ranges[s][1] != 0 })
	within := ranges[property]
	return typed(ptx.Pred, func(a, _, _, _ uint64) uint64 {
		x := f.magnitude(a)
		return bit(within[0] <= x && x <= within[1] || x == 0 && property == "normal")
	}, t)
}
