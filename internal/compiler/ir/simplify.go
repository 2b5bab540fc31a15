package ir

// This file holds the algebraic rules that a Builder applies to each new value.
// They hold for all arguments, with wrapping arithmetic. Several move a constant
// addend outward, where it can become the offset of an address.

import "math/bits"

// simplify returns a simpler value equal to v, or nil.
func (b *Builder) simplify(v *Value) *Value {
	if v.Op == Load {
		return b.foldLoad(v)
	}
	if !v.Op.IsArithmetic() {
		return nil
	}
	if c := b.Fold(v.Op, v.Type, v.Args...); c != nil {
		return c
	}
	x, y := v.Args[0], v.Args[len(v.Args)-1]
	switch v.Op {
	case Add, PtrAdd:
		return b.simplifyAdd(v.Op, x, y)
	case Sub:
		return b.simplifySub(x, y)
	case Mul:
		return b.simplifyMul(x, y)
	case DivS, DivU, RemS, RemU:
		return b.simplifyDivide(v.Op, x, y)
	case And, Or, Xor:
		return b.simplifyLogic(v.Op, x, y)
	case Shl, ShrS, ShrU:
		return b.simplifyShift(v.Op, x, y)
	case MinS, MinU, MaxS, MaxU:
		if x == y {
			return x
		}
	case Not:
		if x.Op == Not {
			return x.Args[0]
		}
		if x.Op.IsCompare() {
			return b.Compare(Negate(x.Op, x.Args[0], x.Args[1]))
		}
	case Eq, Ne, LtS, LeS, LtU, LeU:
		return b.simplifyCompare(v.Op, x, y)
	case Select:
		return b.simplifySelect(x, v.Args[1], y)
	case Trunc:
		return b.simplifyTrunc(x)
	case Ext8, Ext16:
		if x.Op == v.Op || x.Op == Ext8 {
			return x
		}
		if x.Op == And && (x.Args[1].Is(0xffff) || v.Op == Ext8 && x.Args[1].Is(0xff)) {
			return b.Op(v.Op, I32, x.Args[0])
		}
	case Bitcast:
		if x.Type == v.Type {
			return x
		}
		if x.Op == Bitcast {
			return b.Op(Bitcast, v.Type, x.Args[0])
		}
	case FNeg:
		if x.Op == FNeg {
			return x.Args[0]
		}
	case FDiv:
		return b.simplifyFloatDivide(x, y)
	case FConvert:
		return b.simplifyConvert(v.Type, x)
	}
	return nil
}

// Negate returns the comparison that is true when "x op y" is false.
func Negate(op Op, x, y *Value) (Op, *Value, *Value) {
	switch op {
	case Eq:
		return Ne, x, y
	case Ne:
		return Eq, x, y
	case LtS:
		return LeS, y, x
	case LeS:
		return LtS, y, x
	case LtU:
		return LeU, y, x
	}
	return LtU, y, x
}

func (b *Builder) simplifyAdd(op Op, x, y *Value) *Value {
	xBase, xOffset := x.SplitOffset()
	yBase, yOffset := y.SplitOffset()
	switch {
	case y.Is(0):
		return x
	case y.IsConst() && xBase != x:
		return b.WithConst(op, xBase, xOffset+y.Int)
	case xBase != x || yBase != y:
		return b.WithConst(op, b.Binary(op, xBase, yBase), xOffset+yOffset)
	case op == Add && x.Op == Sub && x.Args[1] == y:
		return x.Args[0]
	case op == Add && y.Op == Sub && y.Args[1] == x:
		return y.Args[0]
	}
	return nil
}

func (b *Builder) simplifySub(x, y *Value) *Value {
	xBase, xOffset := x.SplitOffset()
	yBase, yOffset := y.SplitOffset()
	switch {
	case x == y:
		return b.Const(x.Type, 0)
	case y.IsConst():
		return b.WithConst(Add, x, -y.Int)
	case x.IsConst() && x.Int != 0:
		return b.WithConst(Add, b.Binary(Sub, b.Const(x.Type, 0), yBase), x.Int-yOffset)
	case xBase != x || yBase != y:
		return b.WithConst(Add, b.Binary(Sub, xBase, yBase), xOffset-yOffset)
	case x.Op == Add && x.Args[0] == y:
		return x.Args[1]
	case x.Op == Add && x.Args[1] == y:
		return x.Args[0]
	case x.Op == Mul && y.Op == Mul: // the length of a row, (i+1)*n - i*n
		for i := range 2 {
			for j := range 2 {
				p, pOffset := x.Args[i].SplitOffset()
				q, qOffset := y.Args[j].SplitOffset()
				if p == q && x.Args[1-i] == y.Args[1-j] {
					return b.WithConst(Mul, x.Args[1-i], pOffset-qOffset)
				}
			}
		}
	}
	return nil
}

func (b *Builder) simplifyMul(x, y *Value) *Value {
	if !y.IsConst() {
		return nil
	}
	base, offset := x.SplitOffset()
	switch {
	case y.Int == 0:
		return y
	case y.Int == 1:
		return x
	case base != x:
		return b.WithConst(Add, b.Binary(Mul, base, y), offset*y.Int)
	case x.Op == Mul && x.Args[1].IsConst():
		return b.WithConst(Mul, x.Args[0], x.Args[1].Int*y.Int)
	}
	return nil
}

func (b *Builder) simplifyDivide(op Op, x, y *Value) *Value {
	if !y.IsConst() || bits.OnesCount64(y.Uint()) != 1 {
		return nil
	}
	switch {
	case op == DivU || op == DivS && y.Int == 1:
		return b.WithConst(ShrU, x, int64(bits.TrailingZeros64(y.Uint())))
	case op == RemU || op == RemS && y.Int == 1:
		return b.WithConst(And, x, y.Int-1)
	}
	return nil
}

func (b *Builder) simplifyLogic(op Op, x, y *Value) *Value {
	ones := int64(-1)
	if x.Type == Bool {
		ones = 1
	}
	switch {
	case x == y && op == Xor:
		return b.Const(x.Type, 0)
	case x == y, y.Is(0) && op != And, y.Is(ones) && op == And:
		return x
	case y.Is(0), y.Is(ones) && op == Or:
		return y
	case y.Is(ones) && x.Type == Bool:
		return b.Not(x)
	case y.IsConst() && x.Op == op && x.Args[1].IsConst():
		return b.Binary(op, x.Args[0], b.Binary(op, x.Args[1], y))
	case op == And && y.IsConst() && x.Op == Add && x.Args[1].IsConst() && bits.TrailingZeros64(x.Args[1].Uint()) >= bits.Len64(y.Uint()):
		return b.Binary(And, x.Args[0], y)
	case op == And && x.Op == Select && x.Args[1].IsConst() && x.Args[2].IsConst() && y.IsConst():
		return b.Select(x.Args[0], b.Binary(And, x.Args[1], y), b.Binary(And, x.Args[2], y))
	}
	return nil
}

func (b *Builder) simplifyShift(op Op, x, count *Value) *Value {
	width := uint64(x.Type.Bits())
	switch {
	case count.Is(0) || x.Is(0):
		return x
	case !count.IsConst():
		return nil
	case count.Uint() >= width && op == ShrS:
		return b.WithConst(ShrS, x, int64(width-1))
	case count.Uint() >= width:
		return b.Const(x.Type, 0)
	case op == Shl:
		return b.WithConst(Mul, x, 1<<count.Uint())
	}
	return nil
}

func (b *Builder) simplifyCompare(op Op, x, y *Value) *Value {
	switch {
	case x == y:
		return b.ConstBool(op == Eq || op == LeS || op == LeU)
	case op == LtU && y.Is(0):
		return b.ConstBool(false)
	case op == LeU && x.Is(0):
		return b.ConstBool(true)
	case op != Eq && op != Ne || !y.IsConst():
		return nil
	case x.Op == Select && x.Args[1].IsConst() && x.Args[2].IsConst():
		return b.Select(x.Args[0], b.Compare(op, x.Args[1], y), b.Compare(op, x.Args[2], y))
	case x.Type == Ptr || x.Type == Opaque:
		if root := x.Root().Op; y.Is(0) && (root == Alloc || root == Symbol || root == Closure || root == Interface) {
			return b.ConstBool(op == Ne)
		}
	}
	return nil
}

func (b *Builder) simplifySelect(cond, x, y *Value) *Value {
	switch {
	case cond.Is(1) || x == y:
		return x
	case cond.Is(0):
		return y
	case cond.Op == Not:
		return b.Select(cond.Args[0], y, x)
	case x.Type == Bool && y.Is(0):
		return b.Binary(And, cond, x)
	case x.Type == Bool && x.Is(1):
		return b.Binary(Or, cond, y)
	case x.Type == Bool: // PTX cannot select between predicates
		return b.Binary(Or, b.Binary(And, cond, x), b.Binary(And, b.Not(cond), y))
	case x.Op == Load && x.Guard() == cond && y.Is(0):
		return x
	}
	return nil
}

func (b *Builder) simplifyTrunc(x *Value) *Value {
	switch x.Op {
	case ExtS, ExtU:
		return x.Args[0]
	case MulWideS, MulWideU:
		return b.Binary(Mul, x.Args[0], x.Args[1])
	case Add, Mul, And:
		if x.Args[1].IsConst() {
			return b.WithConst(x.Op, b.Op(Trunc, I32, x.Args[0]), x.Args[1].Int)
		}
	}
	return nil
}

// simplifyFloatDivide multiplies instead of dividing by a power of two, which is exact.
func (b *Builder) simplifyFloatDivide(x, y *Value) *Value {
	if !y.IsConst() {
		return nil
	}
	if d := y.Float(); d >= 0x1p-100 && d <= 0x1p100 && b.ConstFloat(F64, d).Int<<12 == 0 {
		return b.Binary(FMul, x, b.ConstFloat(x.Type, 1/d))
	}
	return nil
}

// simplifyConvert keeps float32(math.Sqrt(float64(x))) and its like in float32,
// where the result is the same.
func (b *Builder) simplifyConvert(to Type, x *Value) *Value {
	if x.Type == to {
		return x
	}
	if to != F32 {
		return nil
	}
	switch x.Op {
	case FConvert:
		return x.Args[0]
	case FSqrt, FAbs, FNeg, FFloor, FCeil, FTrunc, FRoundEven:
		if x.Args[0].Op == FConvert {
			return b.Op(x.Op, F32, x.Args[0].Args[0])
		}
	}
	return nil
}
