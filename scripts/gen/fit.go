package main

import "slices"

// comparisons returns the tests of whether a newer declaration can stand for an older one.
//
// typeFits wants the same size, and every member in its old place. typeExtends also lets the type
// grow at its end, which is harmless inside a union with room to spare. funcFits wants a call made
// for the newer function to be right for the older, so it rejects such growth anywhere else.
func comparisons(lib *Library) (typeFits, typeExtends func(older, newer *Type) bool, funcFits func(older, newer *Func) bool) {
	start := func() comparison { return comparison{lib, map[*Type]bool{}} }
	return func(older, newer *Type) bool { return start().fits(older, newer, false) },
		func(older, newer *Type) bool { return start().fits(older, newer, true) },
		func(older, newer *Func) bool { return start().signature(older.Signature, newer.Signature) }
}

// A comparison is one such test in progress.
type comparison struct {
	lib     *Library
	entered map[*Type]bool // structs, which may point to themselves
}

// selfDescribing reports whether t is a struct that tells the library which form of it this is.
func (c comparison) selfDescribing(t *Type) bool {
	return t.Kind == Struct && c.lib.SizeField != "" && t.Fields[0].C == c.lib.SizeField
}

func (c comparison) signature(older, newer Signature) bool {
	return c.fits(older.Result, newer.Result, false) &&
		slices.EqualFunc(older.Params, newer.Params, func(o, n Param) bool { return c.fits(o.Type, n.Type, false) })
}

func (c comparison) fits(older, newer *Type, mayGrow bool) bool {
	older, newer = older.Resolved(), newer.Resolved()
	if c.selfDescribing(older) && c.selfDescribing(newer) {
		return true
	}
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
	if c.entered[older] {
		return true
	}
	c.entered[older] = true

	now := slices.Collect(newer.Members())
	for o := range older.Members() {
		later, _ := renamed(c.lib.RenamedFields, o.C)
		if !slices.ContainsFunc(now, func(n *Field) bool {
			return (n.C == o.C || n.C == later) && o.Offset == n.Offset && c.fits(o.Type, n.Type, n.Overlaid)
		}) {
			return false
		}
	}
	return true
}
