package frontend

// This file translates indexing and slicing.

import (
	"go/types"

	"golang.org/x/tools/go/ssa"

	"github.com/purecuda/purecuda/internal/compiler/ir"
)

// element returns the address of element i of an array.
func (t *translator) element(array, i *ir.Value, elem types.Type) *ir.Value {
	return t.Binary(ir.PtrAdd, array, t.WithConst(ir.Mul, i, sizes.Sizeof(elem)))
}

// sequence describes a slice, a string, or the array that a pointer points to.
func (f *frame) sequence(v ssa.Value) (address, length, capacity *ir.Value) {
	if isPointer(v.Type()) {
		n := f.int(elementOf(v.Type()).Underlying().(*types.Array).Len())
		return f.dereference(v), n, n
	}
	s := f.get(v)
	return s[0], s[1], s[len(s)-1]
}

// bounded returns an index as an I64, having checked that "index op limit" holds.
func (f *frame) bounded(index ssa.Value, op ir.Op, limit *ir.Value, site boundsSite) *ir.Value {
	i := f.widen(f.scalar(index), index.Type())
	f.check(f.Compare(op, i, limit), site.describe(basicScalar(index.Type()).signed), i, limit)
	return i
}

func (f *frame) checkedIndex(index ssa.Value, length *ir.Value) *ir.Value {
	return f.bounded(index, ir.LtU, length, siteIndex)
}

func (f *frame) index(in *ssa.Index) value {
	if isString(in.X.Type()) {
		s := f.get(in.X)
		return f.load(f.element(s[0], f.checkedIndex(in.Index, s[1]), in.Type()), in.Type())
	}
	length := in.X.Type().Underlying().(*types.Array).Len()
	i := f.checkedIndex(in.Index, f.int(length))
	if home := f.homes[in.X]; home != nil {
		return f.load(f.element(home, i, in.Type()), in.Type())
	}
	if _, isZero := in.X.(*ssa.Const); isZero || i.Uint() >= uint64(length) {
		return f.zero(in.Type())
	}
	n := countScalars(in.Type())
	return f.get(in.X)[i.Int*n:][:n]
}

// slice translates x[low:high:max], checking the bounds in the order that Go does.
func (f *frame) slice(in *ssa.Slice) value {
	address, high, limit := f.sequence(in.X)
	_, ofSlice := in.X.Type().Underlying().(*types.Slice)
	highSite, maxSite, lowSite := siteHighLength, siteMaxLength, siteLow
	if ofSlice {
		highSite, maxSite = siteHighCapacity, siteMaxCapacity
	}
	if in.Max != nil {
		limit = f.bounded(in.Max, ir.LeU, limit, maxSite)
		highSite, lowSite = siteHighOfThree, siteLowOfThree
	}
	if in.High != nil {
		high = f.bounded(in.High, ir.LeU, limit, highSite)
	}
	low := f.int(0)
	if in.Low != nil {
		low = f.bounded(in.Low, ir.LeU, high, lowSite)
	}
	s := value{f.element(address, low, elementOf(in.Type())), f.Binary(ir.Sub, high, low), f.Binary(ir.Sub, limit, low)}
	return s[:countScalars(in.Type())]
}

// makeSlice allows make with a constant capacity, which can be a local array.
func (f *frame) makeSlice(in *ssa.MakeSlice) value {
	capacity := f.widen(f.scalar(in.Cap), in.Cap.Type())
	if !capacity.IsConst() || capacity.Int < 0 {
		f.refuse("slice a local array, use kernel.DynamicShared, or pass a slice to work in",
			"make with a size that is not constant needs the heap, which a kernel does not have")
	}
	length := f.widen(f.scalar(in.Len), in.Len.Type())
	f.check(f.Compare(ir.LeU, length, capacity), siteMake)
	return value{f.newVariable("makeslice", types.NewArray(elementOf(in.Type()), capacity.Int)), length, capacity}
}
