package main

import "slices"

// funcFits reports whether a call made for newer is also right for older.
func funcFits(older, newer *Func) bool {
	return comparison{}.signature(older.Signature, newer.Signature)
}

// typeFits reports whether newer has the size of older, and all its members.
func typeFits(older, newer *Type) bool { return comparison{}.fits(older, newer, false) }

// typeExtends is like typeFits, but lets the type grow at its end. That is
// harmless inside a union with room to spare, and funcFits rejects it elsewhere.
func typeExtends(older, newer *Type) bool { return comparison{}.fits(older, newer, true) }

// A comparison remembers the structs it has entered, which may point to themselves.
type comparison map[*Type]bool

func (c comparison) signature(older, newer Signature) bool {
	return c.fits(older.Result, newer.Result, false) &&
		slices.EqualFunc(older.Params, newer.Params, func(o, n Param) bool { return c.fits(o.Type, n.Type, false) })
}

func (c comparison) fits(older, newer *Type, mayGrow bool) bool {
	older, newer = older.Resolved(), newer.Resolved()
	if older.Kind != newer.Kind || older.Size > newer.Size || older.Size < newer.Size && !mayGrow {
		return false
	}
	switch older.Kind {
	case Scalar:
		return older.Name == newer.Name
	case Pointer, Array, Defined:
		return c.fits(older.Elem, newer.Elem, false)
	case Callback:
		return c.signature(older.Signature, newer.Signature)
	case Struct, Union:
		return c.members(older, newer)
	}
	return true
}

// members reports whether each of older's members is still in its place.
func (c comparison) members(older, newer *Type) bool {
	if c[older] {
		return true
	}
	c[older] = true

	now := slices.Collect(newer.Members())
	for o := range older.Members() {
		if !slices.ContainsFunc(now, func(n *Field) bool {
			return o.C == n.C && o.Offset == n.Offset && c.fits(o.Type, n.Type, n.Overlaid)
		}) {
			return false
		}
	}
	return true
}
